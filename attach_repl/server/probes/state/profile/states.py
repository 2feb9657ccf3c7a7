"""Is a thread running or waiting? Python does not know, so we ask the kernel."""

from __future__ import annotations

import posix
import time

from ....runtime import threads
from ....shared import proc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ....runtime.changes import Changes

_MOST_FILES = 32  # that we keep open, at the cost of the app's descriptors
_OF_A_THREAD = 6  # the low bits of the id of a thread's CPU clock: per thread, and as scheduled


class States:
    """Call it right after a look at the stacks.

    While we hold the GIL, a thread that wants it sleeps like any other. The read of its state lets
    go of the GIL, which makes just that thread runnable again.
    """

    def __init__(self, changes: Changes) -> None:
        self.has_guessed = False
        self._changes = changes
        self._files: dict[int, int] = {}
        self._idle_at: dict[int, int] = {}  # by thread: its CPU time when it was last seen waiting
        self._has_proc = bool(proc.status("self", "State"))

    def _kernel_id(self, ident: int, is_main: bool) -> int | None:
        if not self._has_proc:
            return None
        thread = threads.known_to_threading().get(ident)
        return posix.getpid() if is_main else getattr(thread, "_native_id", None)

    def _stat(self, tid: int) -> bytes:
        if tid in self._files:
            return posix.pread(self._files[tid], 64, 0)
        file = posix.open(f"/proc/self/task/{tid}/stat", posix.O_RDONLY)
        if len(self._files) < _MOST_FILES:
            self._files[tid] = file
            self._changes.add(lambda: posix.close(file))
            return posix.pread(file, 64, 0)
        try:
            return posix.pread(file, 64, 0)
        finally:
            posix.close(file)

    def is_running(self, ident: int, is_main: bool, has_moved: bool) -> bool:
        """If the kernel cannot say, we go by whether it `has_moved` since the last look."""
        try:
            if tid := self._kernel_id(ident, is_main):
                # `pthread_getcpuclockid` would crash on a thread that has just ended.
                used = time.clock_gettime_ns(~tid << 3 | _OF_A_THREAD)
                if self._idle_at.get(tid) == used:
                    return False
                if self._stat(tid).rpartition(b") ")[2].startswith(b"R"):
                    return True
                self._idle_at[tid] = used
                return False
        except OSError:  # it has ended
            return has_moved
        self.has_guessed = True
        return has_moved
