"""All that depends on the processor: registers, system call numbers, and the detour's code.

docs/wake-up.md argues why each step is safe.
"""

from __future__ import annotations

import struct
from collections import namedtuple

Registers = namedtuple(  # struct user_regs_struct
    "Registers",
    "r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax rip cs eflags rsp ss "
    "fs_base gs_base ds es fs gs",
)
LAYOUT = struct.Struct("27q")
NT_XSTATE = 0x202  # the kernel has this register set only if the processor has XSAVE
RED_ZONE = 128
SYSCALLS = {
    1: "write",
    20: "writev",
    35: "nanosleep",
    40: "sendfile",
    44: "sendto",
    45: "recvfrom",
    46: "sendmsg",
    47: "recvmsg",
    65: "semop",
    128: "rt_sigtimedwait",
    202: "futex",
    220: "semtimedop",
    230: "clock_nanosleep",
    232: "epoll_wait",
    275: "splice",
    281: "epoll_pwait",
    299: "recvmmsg",
    307: "sendmmsg",
    441: "epoll_pwait2",
    219: "restart_syscall",
    426: "io_uring_enter",
}
PIDFD_OPEN, PIDFD_GETFD = 434, 438

# rbx is the block that `detour` lays out. A thread may wait in `finish` for ever, so if this code
# changes, it must go somewhere else than the old code did.
_LISTING = """
                 # entry:
480faea380000000 #   xsave64 [rbx+0x80]      ; save the vector registers
ff13             #   call [rbx]              ; __errno_location
4989c4           #   mov r12,rax
448b28           #   mov r13d,[rax]          ; save errno
488b7b28         #   mov rdi,[rbx+0x28]
ff5308           #   call [rbx+0x8]          ; malloc
4885c0           #   test rax,rax
7448             #   je leave
4989c6           #   mov r14,rax
4889c7           #   mov rdi,rax
488b7320         #   mov rsi,[rbx+0x20]
488b4b28         #   mov rcx,[rbx+0x28]
f3a4             #   rep movsb               ; copy the job off this stack
4c89f7           #   mov rdi,r14
48837b1000       #   cmp [rbx+0x10],0x0      ; no pthread_create: work here
7507             #   jne spawn
e8a5000000       #   call work
eb27             #   jmp leave
                 # spawn:
488d7b48         #   lea rdi,[rbx+0x48]
31f6             #   xor esi,esi
488d1596000000   #   lea rdx,[work]
4c89f1           #   mov rcx,r14
ff5310           #   call [rbx+0x10]         ; pthread_create
85c0             #   test eax,eax
7509             #   jne failed
488b7b48         #   mov rdi,[rbx+0x48]
ff5318           #   call [rbx+0x18]         ; pthread_detach
eb07             #   jmp leave
                 # failed:
4c89f7           #   mov rdi,r14
41ff5620         #   call [r14+0x20]         ; free
                 # leave:
45892c24         #   mov [r12],r13d          ; restore errno
b8ff000800       #   mov eax,0x800ff
31d2             #   xor edx,edx
480faeab80000000 #   xrstor64 [rbx+0x80]
31ff             #   xor edi,edi
31f6             #   xor esi,esi
488d5350         #   lea rdx,[rbx+0x50]
4c8d5340         #   lea r10,[rbx+0x40]
41b808000000     #   mov r8d,0x8
b80f010000       #   mov eax,271
0f05             #   syscall                 ; ppoll: run the handlers of signals that came
488b6b30         #   mov rbp,[rbx+0x30]
83f8fc           #   cmp eax,-EINTR
480f446b38       #   cmove rbp,[rbx+0x38]    ; if any ran, the call was interrupted
bf02000000       #   mov edi,0x2
4c89d6           #   mov rsi,r10
31d2             #   xor edx,edx
4d89c2           #   mov r10,r8
b80e000000       #   mov eax,14
0f05             #   syscall                 ; rt_sigprocmask
4889ec           #   mov rsp,rbp
                 # resume:
58               #   pop rax
8f00             #   pop [rax]               ; put rip just below the red zone
58595a5b5d5e5f   #   pop rax rcx rdx rbx rbp rsi rdi
41584159415a415b #   pop r8 r9 r10 r11
415c415d415e415f #   pop r12 r13 r14 r15
9d               #   popfq
5c               #   pop rsp
c28000           #   ret 0x80                ; iretq would crash under QEMU's emulation of SMAP
                 # finish:
0f05             #   syscall                 ; the rest of a transfer
4885c0           #   test rax,rax
78da             #   js resume
4801442410       #   add [rsp+0x10],rax      ; add to what was done before
ebd3             #   jmp resume
                 # work:
53               #   push rbx
55               #   push rbp
50               #   push rax
4889fb           #   mov rbx,rdi
ff13             #   call [rbx]              ; the gate
3b4330           #   cmp eax,[rbx+0x30]
7521             #   jne done
ff5308           #   call [rbx+0x8]          ; PyGILState_Ensure
89c5             #   mov ebp,eax
488b4b28         #   mov rcx,[rbx+0x28]
e308             #   jrcxz run
31c0             #   xor eax,eax
8701             #   xchg [rcx],eax          ; claim the pending script
85c0             #   test eax,eax
7409             #   je release
                 # run:
488d7b38         #   lea rdi,[rbx+0x38]
31f6             #   xor esi,esi
ff5310           #   call [rbx+0x10]         ; PyRun_SimpleStringFlags
                 # release:
89ef             #   mov edi,ebp
ff5318           #   call [rbx+0x18]         ; PyGILState_Release
                 # done:
4889df           #   mov rdi,rbx
ff5320           #   call [rbx+0x20]         ; free
59               #   pop rcx
5d               #   pop rbp
5b               #   pop rbx
c3               #   ret
"""
CODE = bytes.fromhex("".join(line.partition("#")[0] for line in _LISTING.splitlines()))
_FINISH = 0xD2
_RIP_BELOW = RED_ZONE + 8  # where `resume` puts rip, from the stack pointer that it restores
_XSAVE_AT, _XSAVE_SIZE, _XSAVE_PARTS = 0x80, 4096, 0x800FF  # all but AMX, which libc leaves alone


def system_call(now: Registers) -> tuple[int, tuple[int, ...], int] | None:
    """The number, arguments and result of the call that the thread is just returning from."""
    if now.orig_rax < 0 or now.rcx != now.rip:  # `syscall` leaves its return address in rcx
        return None
    return now.orig_rax, (now.rdi, now.rsi, now.rdx, now.r10, now.r8, now.r9), now.rax


def undo_restart(now: Registers) -> Registers:
    """If its arguments show that it continues a `clock_nanosleep`, make it that call."""
    sleeping = now.orig_rax == 219 and 0 <= now.rdi < 16 and now.rsi == 0 and now.rdx >= 1 << 32
    return now._replace(orig_rax=230) if sleeping else now


def returning(now: Registers, result: int) -> Registers:
    return now._replace(rax=result)


def repeating(now: Registers) -> Registers:
    return now._replace(rax=now.orig_rax, rip=now.rip - 2)


def continuing(now: Registers) -> Registers:
    """`restart_syscall` goes on with the deadline that the kernel has kept."""
    return now._replace(rax=219, rip=now.rip - 2)


def job(gate: int, gate_says: int, python: list[int], free: int, claim: int, text: bytes) -> bytes:
    """What `work` reads. `python` is PyGILState_Ensure, the runner, and PyGILState_Release."""
    return struct.pack("7q", gate, *python, free, claim, gate_says) + text + b"\0"


def detour(
    now: Registers,
    code: int,
    libc: list[int],
    work: bytes,
    mask: bytes,
    resumed: Registers | None,
    interrupted: Registers,
) -> tuple[int, bytes, Registers]:
    """Where on the stack to write, what, and the registers that set the thread off.

    `libc` is __errno_location, malloc, pthread_create (or 0) and pthread_detach. The thread ends up
    with the registers `resumed`, or `interrupted` if a signal's handler ran meanwhile. With no
    `resumed`, it first transfers the rest of its buffer.
    """
    size = len(_context(now))
    contexts = _XSAVE_AT + _XSAVE_SIZE
    block = (now.rsp - _RIP_BELOW - contexts - 2 * size - len(work)) & ~63
    first, second = block + contexts, block + contexts + size
    if resumed is None:
        rest = {"rsi": now.rsi + now.rax, "rdx": now.rdx - now.rax, "rax": now.orig_rax}
        resumed = now._replace(rip=code + _FINISH, rsp=second, **rest)
    head = struct.pack("8q", *libc, second + size, len(work), first, second) + mask
    data = head.ljust(contexts, b"\0") + _context(resumed) + _context(interrupted) + work
    start = {"rip": code, "rsp": block, "rbx": block, "rax": _XSAVE_PARTS, "rdx": 0}
    # With no orig_rax the kernel restarts nothing; and C expects the direction flag clear.
    return block, data, now._replace(orig_rax=-1, eflags=now.eflags & ~0x400, **start)


def _context(registers: Registers) -> bytes:
    """What `resume` pops. Then a gap, for the rip of a `finish` whose stack is the next context."""
    popped = "rip rax rcx rdx rbx rbp rsi rdi r8 r9 r10 r11 r12 r13 r14 r15 eflags"
    slot = registers.rsp - _RIP_BELOW
    words = slot, *(getattr(registers, name) for name in popped.split()), slot
    return struct.pack("19q", *words) + bytes(_RIP_BELOW)
