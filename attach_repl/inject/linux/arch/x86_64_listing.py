"""The detour's code on x86-64. `python -m lib.assembler`, in scripts/, fills in the first column.

At `entry` the registers hold the arguments of the mmap of its own stack, and:

    rbx, rsp  the head: a zero timeout, the signal mask, and rip and rax for after a handler
    rbp       the context that `resume` pops
    r13       the program
    r14       the transfers: rows of a number, four arguments and the size that is expected
    r15       1 if the program must run on the thread's own stack
"""

from .base import Listing

LISTING = Listing("""
                 | entry:
0f05             |   syscall                        ; mmap
4885c0           |   test rax, rax
7845             |   js signals
4c8da000f00300   |   lea r12, [rax+0x3f000]         ; its last page is for the vector registers
b8ff000800       |   mov eax, 0x800ff               ; all of them but AMX's, which libc leaves alone
31d2             |   xor edx, edx
490fae2424       |   xsave64 [r12]
4d85ff           |   test r15, r15
490f44e4         |   cmovz rsp, r12
4c89ef           |   mov rdi, r13
e8bb000000       |   call run
4889dc           |   mov rsp, rbx
b8ff000800       |   mov eax, 0x800ff
31d2             |   xor edx, edx
490fae2c24       |   xrstor64 [r12]
498dbc240010fcff |   lea rdi, [r12-0x3f000]
be00000400       |   mov esi, 0x40000
b80b000000       |   mov eax, 11
0f05             |   syscall                        ; munmap
                 | signals:
31ff             |   xor edi, edi
31f6             |   xor esi, esi
4889da           |   mov rdx, rbx
4c8d5310         |   lea r10, [rbx+16]
41b808000000     |   mov r8d, 8
b80f010000       |   mov eax, 271
0f05             |   syscall                        ; ppoll: run the handlers of signals that came
4189c4           |   mov r12d, eax
bf02000000       |   mov edi, 2
4c89d6           |   mov rsi, r10
31d2             |   xor edx, edx
4d89c2           |   mov r10, r8
b80e000000       |   mov eax, 14
0f05             |   syscall                        ; rt_sigprocmask
4183fcfc         |   cmp r12d, -4                   ; EINTR: one ran, and interrupts the call
750e             |   jne transfer
488d7318         |   lea rsi, [rbx+24]
488d7d08         |   lea rdi, [rbp+8]
48a5             |   movsq                          ; rip
48a5             |   movsq                          ; rax
eb33             |   jmp resume
                 | transfer:
498b06           |   mov rax, [r14]
4885c0           |   test rax, rax
782b             |   js resume
498b7e08         |   mov rdi, [r14+8]
498b7610         |   mov rsi, [r14+16]
498b5618         |   mov rdx, [r14+24]
4d8b5620         |   mov r10, [r14+32]
4531c0           |   xor r8d, r8d
4531c9           |   xor r9d, r9d
0f05             |   syscall
4885c0           |   test rax, rax
780e             |   js resume
48014510         |   add [rbp+16], rax              ; add to what was done before
4983c630         |   add r14, 48
493b46f8         |   cmp rax, [r14-8]
74cd             |   je transfer
                 | resume:
4889ec           |   mov rsp, rbp
58               |   pop rax
8f00             |   pop qword ptr [rax]            ; put rip just below the red zone
58               |   pop rax
59               |   pop rcx
5a               |   pop rdx
5b               |   pop rbx
5d               |   pop rbp
5e               |   pop rsi
5f               |   pop rdi
4158             |   pop r8
4159             |   pop r9
415a             |   pop r10
415b             |   pop r11
415c             |   pop r12
415d             |   pop r13
415e             |   pop r14
415f             |   pop r15
9d               |   popfq
5c               |   pop rsp
c28000           |   ret 0x80                       ; iretq crashes under QEMU's emulated SMAP
                 | run:                             ; the program at rdi: see program.py
53               |   push rbx
55               |   push rbp
50               |   push rax
4889fb           |   mov rbx, rdi
488d6ff8         |   lea rbp, [rdi-8]
                 | step:
4883c510         |   add rbp, 16
0fb74500         |   movzx eax, word ptr [rbp]      ; the function
85c0             |   test eax, eax
7445             |   jz done
0fb74d0c         |   movzx ecx, word ptr [rbp+12]   ; the condition
48833c0b00       |   cmp qword ptr [rbx+rcx], 0
74e9             |   je step
4c8b1c03         |   mov r11, [rbx+rax]
b904000000       |   mov ecx, 4
                 | argument:
0fb7444d00       |   movzx eax, word ptr [rbp+rcx*2]
0fbaf000         |   btr eax, 0                     ; an odd offset means the address, not the value
488d0403         |   lea rax, [rbx+rax]
7203             |   jc have_it
488b00           |   mov rax, [rax]
                 | have_it:
50               |   push rax
e2eb             |   loop argument
5f               |   pop rdi
5e               |   pop rsi
5a               |   pop rdx
59               |   pop rcx
31c0             |   xor eax, eax
41ffd3           |   call r11
66837d0e00       |   cmp word ptr [rbp+14], 0       ; does it return an int?
7402             |   je store
89c0             |   mov eax, eax
                 | store:
0fb74d0a         |   movzx ecx, word ptr [rbp+10]
4889040b         |   mov [rbx+rcx], rax
ebaf             |   jmp step
                 | done:
58               |   pop rax
5d               |   pop rbp
5b               |   pop rbx
c3               |   ret
                 | thread:
57               |   push rdi
e89bffffff       |   call run
5f               |   pop rdi
ff27             |   jmp qword ptr [rdi]            ; free
                 | copy:
4889d1           |   mov rcx, rdx
f3a4             |   rep movsb
c3               |   ret
                 | take:
31c0             |   xor eax, eax
8707             |   xchg [rdi], eax
c3               |   ret
""")
