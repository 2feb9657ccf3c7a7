"""From a TARGET (a PID, a port or a folder) to a process."""

from __future__ import annotations

import os

from ..errors import Failure, Kind
from ..server.shared.text import cut
from . import checks, roles
from .process import LINUX, Process, Table


class Followed(str):
    """The note that a supervisor's PID led to its worker."""


class NotYet(Failure):
    """A reload may be under way: it is worth looking again."""

    def __init__(self, message: str) -> None:
        super().__init__(Kind.ATTACH, message)


def one(target: str, exact: bool) -> tuple[Process, list[str]]:
    """The one process that holds the target's state, and what to tell the user about the choice."""
    named = _named(target, Table())
    tops = [process for process in named if not set(roles.supervisors(process)) & set(named)]
    found = (
        tops if exact else list(dict.fromkeys(leaf for top in tops for leaf in roles.leaves(top)))
    )
    if len(found) > 1:
        lines = "".join(f"\n  {process.pid}  {describe(process)}" for process in found)
        raise Failure(
            Kind.USAGE, f"{target} has {len(found)} processes. Give the PID of one:{lines}"
        )
    down = [top for top in tops if not exact and not roles.leaves(top)]
    if down:
        raise NotYet(
            f"process {down[0].pid} ({describe(down[0])}) is a supervisor, and has no worker. "
            "See the app's log for why it does not start; --exact reaches the supervisor itself."
        )
    if target.isdigit() and found != named:
        note = (
            f"{target} is a supervisor; using its worker {found[0].pid} (--exact turns this off)."
        )
        return found[0], [Followed(note)]
    return found[0], []


def family(target: str, exact: bool) -> list[Process]:
    """Every process that the target may mean, with the workers of each."""
    named = _named(target, Table())
    workers = [] if exact else [leaf for process in named for leaf in roles.leaves(process)]
    return list(dict.fromkeys(named + workers))


def describe(process: Process, width: int = 150) -> str:
    """Its command; for a worker, which may have a meaningless one, its supervisor's."""
    command = ([process, *roles.supervisors(process)])[-1].command or ["?"]
    text = " ".join(" ".join([os.path.basename(command[0]), *command[1:]]).split())
    return cut(text, width)


def pythons(table: Table) -> list[Process]:
    """The user's Python processes, but for this one."""
    mine = (one for one in table.everyone if checks.is_mine(one) and one.pid != os.getpid())
    return [process for process in mine if process.python and not process.is_gone()]


def _named(target: str, table: Table) -> list[Process]:
    if target.isdigit():
        return [by_pid(int(target), table)]
    if target.startswith(":") and "/" not in target:
        return _by_port(int(target[1:]), table)
    return _by_folder(target, table)


def by_pid(pid: int, table: Table) -> Process:
    process = table.get(pid)
    if pid == os.getpid():
        raise Failure(Kind.USAGE, f"{pid} is attach-repl's own process. Give the app's PID.")
    if process is None:
        raise Failure(Kind.ATTACH, f"there is no process {pid}. `attach-repl ls` lists yours.")
    if process.thread_group != pid:
        raise Failure(
            Kind.ATTACH, f"{pid} is a thread's id. Give its process, {process.thread_group}."
        )
    if process.is_gone():
        raise Failure(
            Kind.ATTACH, f"process {pid} has exited: it is a zombie. Start the app again."
        )
    checks.owner(process)
    return process


def _by_port(port: int, table: Table) -> list[Process]:
    candidates = pythons(table)
    holders = [one for one in candidates if any(port == held for _, held in one.listeners)]
    # A pool's forked workers inherit their parent's socket, and serve nothing.
    if holders := [one for one in holders if roles.role(one) != "helper"] or holders:
        return holders
    owners = (
        {uid for _, held, uid in table.sockets.table("self").values() if held == port}
        if LINUX
        else set()
    )
    if owners - set(checks.own_uids()):
        raise Failure(Kind.REFUSED, f"port {port} belongs to another user's process.")
    if owners:
        raise Failure(
            Kind.ATTACH,
            f"what listens on port {port} is no Python process that we can see. If it is a proxy "
            "or a container, give the app's own port or PID; `attach-repl doctor` can help.",
        )
    message = f"nothing listens on port {port}. Start the app, or see `attach-repl ls`."
    for process in candidates:
        if roles.workers(process) is not None and roles.reloads(process):
            if not any(leaf.listeners for leaf in roles.leaves(process)):
                raise NotYet(f"{message} The reloader {process.pid} serves no port: see its log.")
    raise Failure(Kind.ATTACH, message)


def _by_folder(target: str, table: Table) -> list[Process]:
    folder = os.path.realpath(target)
    if not os.path.isdir(folder):
        raise Failure(Kind.USAGE, f"{target} is no folder. A target is a PID, :PORT or a folder.")
    me = table.get(os.getpid())
    candidates = [one for one in pythons(table) if not (me and one in me.ancestors)]
    inside = [
        one for one in candidates if is_within(one.cwd, folder) or is_within(one.script, folder)
    ]
    checkout = checks.checkout(folder)
    around = [
        one
        for one in candidates
        if checkout and is_within(one.cwd, checkout) and is_within(folder, one.cwd)
    ]
    for near in (inside, around):
        for wanted in (("supervisor", "worker", "server"), ("kernel", "script")):
            if found := [process for process in near if roles.role(process) in wanted]:
                return found
    raise Failure(Kind.ATTACH, f"no Python app of yours runs from {folder}. See `attach-repl ls`.")


def is_within(path: str, folder: str) -> bool:
    return bool(path) and f"{path}/".startswith(f"{folder.rstrip('/')}/")
