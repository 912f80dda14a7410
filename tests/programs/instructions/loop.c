/* One hot loop with a division, two multiplications and three conditional jumps, of which two are fused with a test. */
#include <stdio.h>

unsigned long spin(unsigned long rounds);
__asm__(".intel_syntax noprefix\n"
        ".globl spin\n"
        "spin: mov r8d, 12345\n"
        "mov r9d, 7\n"
        "1: imul r8, r8, 69069\n"
        "add r8, rdi\n"
        "mov rax, r8\n"
        "xor edx, edx\n"
        "div r9\n"
        "cmp rdx, 9\n"
        "jb 2f\n"
        "inc r8\n"
        "2: imul rax, rax, 3\n"
        "add r8, rax\n"
        "test r9, r9\n"
        "jnz 3f\n"
        "inc r8\n"
        "3: sub rdi, 1\n"
        "nop\n"
        "jnz 1b\n"
        "mov rax, r8\n"
        "ret\n"
        ".att_syntax");

int main(void) {
    printf("%lu\n", spin(2000000));
    return 0;
}
