"""The detour's code on arm64. `python -m lib.assembler`, in scripts/, fills in the first column.

At `entry` the registers hold the arguments of the mmap of its own stack, and:

    x19, sp   a signal frame; its siginfo holds a zero timeout, and pc and x0 for after a handler
    x20       the program
    x21       1 if the program must run on the thread's own stack
"""

from .base import Listing

LISTING = Listing("""
         | entry:
010000d4 |   svc #0                         ; mmap
6001f8b7 |   tbnz x0, #63, signals
f60300aa |   mov x22, x0
550000b5 |   cbnz x21, work
df024191 |   add sp, x22, #0x40000
         | work:
e00314aa |   mov x0, x20
18000094 |   bl run
7f020091 |   mov sp, x19
e00316aa |   mov x0, x22
8100a0d2 |   mov x1, #0x40000
e81a80d2 |   mov x8, #215
010000d4 |   svc #0                         ; munmap
         | signals:
000080d2 |   mov x0, #0
61420291 |   add x1, x19, #144
881080d2 |   mov x8, #132
010000d4 |   svc #0                         ; sigaltstack: rt_sigreturn sets what the frame has
000080d2 |   mov x0, #0
010080d2 |   mov x1, #0
e20313aa |   mov x2, x19
63a20291 |   add x3, x19, #168
040180d2 |   mov x4, #8
280980d2 |   mov x8, #73
010000d4 |   svc #0                         ; ppoll: run the handlers of signals that came
1f1000b1 |   cmn x0, #4                     ; EINTR: one ran, and interrupts the thread's call
81000054 |   b.ne resume
600641a9 |   ldp x0, x1, [x19, #16]
601e01f9 |   str x0, [x19, #568]            ; pc
619e00f9 |   str x1, [x19, #312]            ; x0
         | resume:
681180d2 |   mov x8, #139
010000d4 |   svc #0                         ; rt_sigreturn
         | run:                             ; runs the program at x0; program.py has the layout
fd7bbca9 |   stp x29, x30, [sp, #-64]!
f35301a9 |   stp x19, x20, [sp, #16]
f30300aa |   mov x19, x0
142000d1 |   sub x20, x0, #8
         | step:
890e4178 |   ldrh w9, [x20, #16]!           ; the function
09030034 |   cbz w9, done
8a1a4079 |   ldrh w10, [x20, #12]           ; the condition
6a6a6af8 |   ldr x10, [x19, x10]
8affffb4 |   cbz x10, step
8a0080d2 |   mov x10, #4
         | argument:
8b7a6a78 |   ldrh w11, [x20, x10, lsl #1]
6c397f92 |   and x12, x11, #0xfffe
6c020c8b |   add x12, x19, x12
4b000037 |   tbnz w11, #0, have_it          ; an odd offset means the address, not the value
8c0140f9 |   ldr x12, [x12]
         | have_it:
eb630091 |   add x11, sp, #24
6c792af8 |   str x12, [x11, x10, lsl #3]
4a0500d1 |   sub x10, x10, #1
0affffb5 |   cbnz x10, argument
e00742a9 |   ldp x0, x1, [sp, #32]
e20f43a9 |   ldp x2, x3, [sp, #48]
696a69f8 |   ldr x9, [x19, x9]
20013fd6 |   blr x9
8a1e4079 |   ldrh w10, [x20, #14]           ; does it return an int?
4a000034 |   cbz w10, store
e003002a |   mov w0, w0
         | store:
8a164079 |   ldrh w10, [x20, #10]
606a2af8 |   str x0, [x19, x10]
e8ffff17 |   b step
         | done:
e00313aa |   mov x0, x19
f35341a9 |   ldp x19, x20, [sp, #16]
fd7bc4a8 |   ldp x29, x30, [sp], #64
c0035fd6 |   ret
         | thread:
5f2403d5 |   bti c                          ; the page may allow indirect calls only to such marks
fd7bbfa9 |   stp x29, x30, [sp, #-16]!
ddffff97 |   bl run
fd7bc1a8 |   ldp x29, x30, [sp], #16
100040f9 |   ldr x16, [x0]
00021fd6 |   br x16                         ; free
         | copy:
5f2403d5 |   bti c
         | next_byte:
420400d1 |   sub x2, x2, #1
23686238 |   ldrb w3, [x1, x2]
03682238 |   strb w3, [x0, x2]
a2ffffb5 |   cbnz x2, next_byte
c0035fd6 |   ret
         | take:
5f2403d5 |   bti c
e10300aa |   mov x1, x0
         | try_again:
20fc5f88 |   ldaxr w0, [x1]
3ffc0288 |   stlxr w2, wzr, [x1]
c2ffff35 |   cbnz w2, try_again
c0035fd6 |   ret
""")
