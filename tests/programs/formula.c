/* The only pointer into a block is one that the compiler describes by a formula. */
#include <stdio.h>
#include <stdlib.h>

static inline __attribute__((always_inline)) void kernel(volatile long *shifted) {
    for (long i = -8; i < 992; i++)
        shifted[i] = i;
    __asm__ volatile("nop");
    printf("%ld\n", shifted[-8] + shifted[991]);
}

int main(void) {
    kernel((long *)malloc(1000 * sizeof(long)) + 8);
    return 0;
}
