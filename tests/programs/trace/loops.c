/* A fault in `gate` sends it into a loop: loops HOW. Only `stuck` and `cycle` never end. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <x86intrin.h>

volatile uint64_t gate, counter;

__attribute__((noipa)) void spin(void) {
    long turns = 20000000;
    __asm__ volatile("1: imul %%rax, %%rax; dec %0; jnz 1b" : "+r"(turns) : : "rax", "memory");
}

int main(int argc, char **argv) {
    const char *how = argv[1];
    time_t (*volatile now)(time_t *) = time;
    spin();
    if (!gate) {
    } else if (!strcmp(how, "stuck")) {
        __asm__ volatile("1: jmp 1b");
    } else if (!strcmp(how, "cycle")) {
        for (;;) counter = (counter + 1) % 3;
    } else if (!strcmp(how, "memory")) {
        /* Its registers are the same at each turn. */
        counter = 100000000;
        __asm__ volatile("1: lock decq %0; jnz 1b" : "+m"(counter) : : "cc");
    } else if (!strcmp(how, "vector")) {
        double left = 1e8;
        __asm__ volatile("1: subsd %1, %0; comisd %1, %0; ja 1b" : "+x"(left) : "x"(1.0) : "cc");
    } else if (!strcmp(how, "clock")) {
        for (time_t start = now(NULL); now(NULL) < start + 2;) {}
    } else {
        /* It keeps only the upper half, which changes about once a second. */
        uint32_t start = __rdtsc() >> 32;
        __asm__ volatile("1: rdtsc; xor %%eax, %%eax; sub %0, %%edx; cmp $2, %%edx; jb 1b" : : "r"(start) : "rax", "rdx", "cc");
    }
    puts("done");
}
