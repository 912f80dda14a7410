/* A wrong r12 is put right by a call to `repair`, which leaves no other trace. */
#include <stdio.h>

__attribute__((naked)) void repair(void) { __asm__("xor %r12d, %r12d; jmp *%rdx"); }

int main(void) {
    long turns = 20000000;
    __asm__ volatile("xor %%r12d, %%r12d; lea 2f(%%rip), %%rdx;"
                     "1: test %%r12, %%r12; jnz repair;"
                     "2: imul %%rax, %%rax; dec %0; jnz 1b"
                     : "+r"(turns) : : "rax", "rdx", "r12", "cc");
    puts("done");
}
