"""Who listens where, on Linux.

psutil reads the whole socket table again for each process, and its table of all processes names
only one holder of a socket that a supervisor shares with its workers.
"""

from __future__ import annotations

import os
import socket
import struct

_LISTEN = "0A"


class Listening:
    def __init__(self) -> None:
        self._tables: dict[str, dict[str, tuple[str, int, int]]] = {}

    def table(self, pid: int | str) -> dict[str, tuple[str, int, int]]:
        """Address, port and uid of each listener in that process's network, by link target."""
        try:
            network = os.readlink(f"/proc/{pid}/ns/net")
        except OSError:
            network = ""
        if network not in self._tables:
            self._tables[network] = {
                **_read(f"/proc/{pid}/net/tcp", socket.AF_INET),
                **_read(f"/proc/{pid}/net/tcp6", socket.AF_INET6),
            }
        return self._tables[network]

    def held_by(self, pid: int) -> set[tuple[str, int]]:
        links = []
        try:
            fds = os.listdir(f"/proc/{pid}/fd")
        except OSError:
            fds = []
        for fd in fds:
            try:
                links.append(os.readlink(f"/proc/{pid}/fd/{fd}"))
            except OSError:
                pass
        held = [link for link in links if link.startswith("socket:")]
        table = self.table(pid) if held else {}
        return {table[link][:2] for link in held if link in table}


def _read(path: str, family: int) -> dict[str, tuple[str, int, int]]:
    found = {}
    try:
        with open(path) as file:
            next(file, "")
            for line in file:
                _, local, _, state, _, _, _, uid, _, inode, *_ = line.split()
                if state != _LISTEN:  # the kernel lists the listeners first
                    break
                address, port = local.split(":")
                words = [int(address[at : at + 8], 16) for at in range(0, len(address), 8)]
                host = socket.inet_ntop(family, struct.pack(f"={len(words)}I", *words))
                found[f"socket:[{inode}]"] = host, int(port, 16), int(uid)
    except OSError:
        pass
    return found
