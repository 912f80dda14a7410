/* Loops whose registers are known. Prints r12, ymm5 (or xmm5 without AVX), the carry flag and r13, in memory order.
 * In hold(), nothing but a fault changes them. copy() overwrites r13 with r12 again and again.
 *
 *   known_registers ROUNDS
 */
#include <stdio.h>
#include <stdlib.h>

static unsigned char r12[8], vector[32], carry, r13[8];

static void hold(long rounds, long has_avx) {
    __asm__ volatile("xor %%r12d, %%r12d; pxor %%xmm5, %%xmm5; test %4, %4; jz 0f; vzeroall; 0: clc\n"
                     "1: dec %0; jnz 1b\n"
                     "setc %1; mov %%r12, %2; movups %%xmm5, %3; test %4, %4; jz 2f; vmovups %%ymm5, %3; 2:"
                     : "+c"(rounds), "=m"(carry), "=m"(r12), "=m"(vector) : "d"(has_avx) : "r12", "xmm5", "cc");
}

/* A fault in r13d shows only if it comes after the `mov` that writes it. One in r12d always does. */
static void copy(long rounds) {
    __asm__ volatile("xor %%r12d, %%r12d; xor %%eax, %%eax\n"
                     "1: .rept 7; mov %%r12d, %%r13d; or %%r13, %%rax; .endr; dec %0; jnz 1b; mov %%rax, %1"
                     : "+c"(rounds), "=m"(r13) : : "rax", "r12", "r13", "cc");
}

static void print(const unsigned char *bytes, int length) {
    for (int i = 0; i < length; i++) printf("%02x", bytes[i]);
    putchar('\n');
}

int main(int argc, char **argv) {
    hold(4 * atol(argv[argc - 1]), __builtin_cpu_supports("avx"));
    copy(atol(argv[argc - 1]));
    print(r12, 8), print(vector, 32), print(&carry, 1), print(r13, 8);
}
