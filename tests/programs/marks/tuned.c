/* Every other run reads `table`, as if it had picked another kernel. The file `count` must be shared. */
#include <stdio.h>

#include "../../../include/carolfi.h"

long table[4];

int main(void) {
    FILE *count = fopen("count", "a");
    fputc(0, count);
    long number = ftell(count);
    fclose(count);
    long turns = 30000000;
    __asm__ volatile("1: imul %%rax, %%rax; dec %0; jnz 1b" : "+r"(turns) : : "rax", "memory");
    CAROLFI_EXPOSE("table", table, 4);
    CAROLFI_WINDOW_BEGIN();
    long sum = number & 1 ? table[0] | table[1] | table[2] | table[3] : 0;
    CAROLFI_WINDOW_END();
    printf("%ld\n", sum);
}
