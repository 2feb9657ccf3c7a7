"""Run a command under a seccomp filter that denies it ptrace, and the calls of `sys.remote_exec`.

python denying.py COMMAND...
"""

import ctypes
import errno
import os
import struct
import sys

# ptrace, process_vm_readv and process_vm_writev
CALLS = {"x86_64": (101, 310, 311), "aarch64": (117, 270, 271)}
LOAD_NUMBER, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
ALLOW, FAIL_WITH = 0x7FFF0000, 0x50000
SET_NO_NEW_PRIVS, SET_SECCOMP, FILTER = 38, 22, 2

WITHOUT_PTRACE = [sys.executable, "-S", __file__]

if __name__ == "__main__":
    rules = [(LOAD_NUMBER, 0, 0, 0)]
    for number in CALLS[os.uname().machine]:
        rules += [(JUMP_IF_EQUAL, 0, 1, number), (RETURN, 0, 0, FAIL_WITH | errno.EPERM)]
    rules.append((RETURN, 0, 0, ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    program = struct.pack("HP", len(rules), ctypes.addressof(code))
    libc = ctypes.CDLL(None)
    assert libc.prctl(SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
    assert libc.prctl(SET_SECCOMP, FILTER, program) == 0
    os.execv(sys.argv[1], sys.argv[1:])
