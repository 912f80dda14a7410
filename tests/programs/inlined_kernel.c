/* A kernel that is inlined into main, and whose only variable is optimised out. */
#include <stdio.h>

static inline __attribute__((always_inline)) void kernel(int constant) {
    __asm__ volatile("nop");
    (void)constant;
    __asm__ volatile("nop");
}

int main(void) {
    volatile long total = 1;
    kernel(3);
    printf("%ld\n", total);
    return 0;
}
