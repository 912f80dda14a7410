# Functions whose executed instructions can be counted by eye. It prints "open" only if `gate` returns 1.
        .intel_syntax noprefix
        .text

# 11 instructions. Its caller leaves 1 in eax and in ecx.
        .globl gate
        .type gate, @function
gate:   xor eax, eax
        mov ecx, 3
1:      dec ecx
        jnz 1b
        cmp edi, 42
        jne 2f
        mov eax, 1
2:      ret
        .size gate, . - gate
        ud2

# 9 instructions, with neither a type nor a size, and with data among them.
        .globl errands
errands:
        lea rdi, [rip + buffer]
        mov ecx, 100000
        rep stosb
        mov eax, 24
        syscall
        call helper
        jmp behind
table:  .byte 0xb8, 7
behind: movzx eax, byte ptr [rip + table]
        ret
        ud2

        .globl helper
        .type helper, @function
helper: ret
        .size helper, . - helper
        ud2

        .globl main
        .type main, @function
main:   push rbx
        call errands
        mov ebx, eax
        mov eax, 1
        mov ecx, 1
        xor edi, edi
        call gate
        lea rdi, [rip + shut]
        lea rdx, [rip + open]
        cmp eax, 1
        cmove rdi, rdx
        mov esi, ebx
        xor eax, eax
        call printf@PLT
        xor eax, eax
        pop rbx
        ret
        .size main, . - main

        .section .rodata
shut:   .string "shut %d\n"
open:   .string "open %d\n"
        .bss
buffer: .zero 100000
        .section .note.GNU-stack, "", @progbits
