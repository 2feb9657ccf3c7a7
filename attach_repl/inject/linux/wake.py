"""The wake-up: send a thread of the target on a short detour. docs/wake-up.md has the argument.

On the detour it starts a new thread, which takes the GIL like any other and runs our text; then it
restores itself and goes on. We only set it off, with one write of its registers, so there is no
moment at which it depends on us.
"""

from __future__ import annotations

import _socket
import os

from ...server.shared import proc, unix
from ..interpreter import find_python
from . import ptrace, waits
from .arch import x86_64 as cpu
from .memory import Memory

_PAGE = 4096
_HEADROOM = 48 << 10  # of stack, for what libc does on the detour
_PYTHON = ("PyGILState_Ensure", "PyRun_SimpleStringFlags", "PyGILState_Release")
_LIBC = ("__errno_location", "malloc", "pthread_create", "pthread_detach")


class Unsupported(Exception):
    """The wake-up has not been tested on such a process. The message says what is different."""


class Waker:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._pid = memory.pid
        self._attempts = 0
        self._images = dict(
            memory.images("libpython", "libc.so.6", "libc-2.", "libpthread", "libm.so", "ld-linux")
        )
        self._libc = [
            image
            for path, image in self._images.items()
            if os.path.basename(path).startswith(("libc.", "libc-", "libpthread"))
        ]
        python = find_python(memory)
        if python is None or not self._libc:
            raise Unsupported("it does not use glibc")
        if "shstk" in proc.status(self._pid, "x86_Thread_features"):
            raise Unsupported("it has a shadow stack")
        self._python = python
        self._functions = {name: self._find(name) for name in (*_LIBC, *_PYTHON, "free", "syscall")}
        # An allocator linked into the interpreter would make its code no safe place to be.
        self._safe_code = [] if python.find("malloc") else python.code
        self._place = self._find_padding()
        self._stack_limit = proc.soft_limit(self._pid, "Max stack size")

    def _find(self, name: str) -> range:
        for image in [self._python] if name.startswith(("Py", "_Py")) else self._libc:
            if found := image.find(name):
                return found
        raise Unsupported(f"it does not export {name}")

    def _find_padding(self) -> int:
        """The unused end of the last page of some image's code."""
        for image in self._images.values():
            end = image.code[-1].stop
            start = (end + 15) & ~15
            if end + -end % _PAGE - start >= len(cpu.CODE) + 8:
                return start
        raise Unsupported("its images have no spare bytes")

    def pending_flag(self, script: bytes) -> int:
        """The address of the main thread's "a script is pending", which its path follows. Or 0."""
        runtime = self._find("_PyRuntime")
        state = self._memory.read(runtime.start, len(runtime))
        at = max(state.find(flag + script + b"\0") for flag in (b"\1\0\0\0", b"\0\0\0\0"))
        return runtime.start + at if at >= 0 else 0

    def start_thread(self, text: bytes, claim: int) -> bool:
        """Have a new thread run `text`, if it can clear the flag at `claim` (0 for no flag).

        False if no thread was in a state that we know to be safe.
        """
        candidates = self._candidates()
        if not candidates:
            return False
        tid = candidates[self._attempts % len(candidates)]
        self._attempts += 1
        return self._send(tid, self._job("Py_IsInitialized", 1, claim, text), inline=False)

    def run_pending_calls(self) -> None:
        """Have the main thread, if it waits, make its pending calls now."""
        call = _waiting_in(self._pid, self._pid)
        if call and not waits.must_not_be_stopped(*call):
            self._send(self._pid, self._job("PyGILState_Check", 0, 0, b"0"), inline=True)

    def _job(self, gate: str, gate_says: int, claim: int, text: bytes) -> bytes:
        python = [self._functions[name].start for name in _PYTHON]
        free = self._functions["free"].start
        return cpu.job(self._find(gate).start, gate_says, python, free, claim, text)

    def _candidates(self) -> list[int]:
        """The threads to try, those that would notice least first.

        While the main thread is on the detour, a signal would go to another thread and so not end
        its wait. It therefore comes after any other that waits.
        """
        ranked = []
        for tid in proc.threads(self._pid):
            call = _waiting_in(self._pid, tid)
            if call is None:
                ranked.append((4, tid))
            elif not waits.must_not_be_stopped(*call):
                rank = 2 * waits.disturbance(*call) + (tid == self._pid)
                ranked.append((5 if waits.may_hold_a_libc_lock(*call) else rank, tid))
        return [tid for _, tid in sorted(ranked)]

    def _send(self, tid: int, job: bytes, inline: bool) -> bool:
        maps = self._memory.maps()
        handled = int(proc.status(self._pid, "SigCgt") or "0", 16)

        def set_off(thread: ptrace.Held) -> bool:
            now, mask = thread.registers(), thread.signal_mask()
            now = cpu.undo_restart(now)
            number, arguments, result = cpu.system_call(now) or (-1, (), 0)
            name = cpu.SYSCALLS.get(number, "")
            if result == waits.EINTR and waits.has_no_timeout(name, arguments):
                result = waits.ERESTARTNOHAND  # so it restarts, even if we go no further
                thread.set_registers(cpu.returning(now, result))
            unfinished = waits.waits_for_all(name, arguments) and 0 < result < arguments[2]
            if unfinished and name == "recvfrom" and not self._is_stream(arguments[0]):
                unfinished = False

            if inline and name in ("futex", "restart_syscall") and result in waits.CUT_SHORT:
                # It may be waiting for the GIL. Python's locks make pending calls, and retry.
                thread.set_registers(cpu.returning(now, waits.EINTR))
                return True
            if result in waits.CUT_SHORT or unfinished:
                safe = self._is_safe_wait(now.rip, name, arguments)
            else:
                in_handler = int.from_bytes(mask, "little") & handled
                safe = not (inline or in_handler) and any(
                    now.rip in part for part in self._safe_code
                )
            if not safe:
                return False

            libc = [self._functions[function].start for function in _LIBC]
            libc[2] *= not inline
            resumed, interrupted = _endings(now, name, result, inline)
            at, data, registers = cpu.detour(
                now, self._place, libc, job, mask, None if unfinished else resumed, interrupted
            )
            if not self._has_stack(maps, range(at - _HEADROOM, now.rsp)):
                return False
            thread.require_xsave()
            self._memory.write(at, data)  # first, since it fails if the process has done an exec
            if self._memory.read(self._place, len(cpu.CODE)) != cpu.CODE:
                thread.poke(self._place, cpu.CODE)
            thread.set_registers(registers)  # the one step that changes what the thread does
            thread.block_signals()
            return True

        try:
            return bool(ptrace.holding(tid, set_off))
        except (ProcessLookupError, ChildProcessError):  # the thread has ended
            return False

    def _is_safe_wait(self, address: int, name: str, arguments: tuple[int, ...]) -> bool:
        if self._place <= address < self._place + len(cpu.CODE):
            return waits.waits_for_all(name, arguments)  # in an earlier detour's `finish`
        # Code outside libc may make system calls on a small stack of its own, as Go's does.
        if not any(address in part for image in self._libc for part in image.code):
            return False
        return address in self._functions["syscall"] or not waits.may_hold_a_libc_lock(
            name, arguments
        )

    def _has_stack(self, maps: list[tuple[range, str, int, str]], needed: range) -> bool:
        for addresses, permissions, _, path in maps:
            if needed[-1] in addresses and permissions.startswith("rw"):
                if path == "[stack]":  # it grows on demand
                    return addresses.stop - needed.start < self._stack_limit
                return needed.start in addresses
        return False

    def _is_stream(self, fd: int) -> bool:
        copy = ptrace.borrow_descriptor(self._pid, fd)
        if copy < 0:
            return False
        # The flag keeps Python from setting a blocking mode, which the app's socket would share.
        sock = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM | os.O_NONBLOCK, 0, copy)
        try:
            return sock.getsockopt(_socket.SOL_SOCKET, _socket.SO_TYPE) == _socket.SOCK_STREAM
        finally:
            sock.close()


def _endings(
    now: cpu.Registers, name: str, result: int, inline: bool
) -> tuple[cpu.Registers, cpu.Registers]:
    """The registers to go on with, as the kernel would set them: with no signal, and after one."""
    if result not in waits.CUT_SHORT or result == waits.EINTR:
        return now, now
    interrupted = cpu.returning(now, waits.EINTR)
    if result != waits.ERESTART_RESTARTBLOCK:
        return cpu.repeating(now), interrupted
    if not inline:
        return cpu.continuing(now), interrupted
    # Python code on this thread may replace what the kernel kept for continuing.
    return cpu.repeating(now) if name.endswith("nanosleep") else interrupted, interrupted


def _waiting_in(pid: int, tid: int) -> tuple[str, list[int]] | None:
    words = unix.read(f"/proc/{pid}/task/{tid}/syscall").split()
    if len(words) < 7:
        return None
    return cpu.SYSCALLS.get(int(words[0]), ""), [int(word, 16) for word in words[1:7]]
