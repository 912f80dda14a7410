// Two functions with the same code, which a linker or a compiler may fold into one.
#include <stdio.h>

__attribute__((noinline)) void checkpoint(void) { __asm__ volatile("" ::: "memory"); }

__attribute__((noinline)) static long count_apples(long apples) {
    volatile long basket[2] = {apples, 2};
    checkpoint();
    return basket[0] * basket[1];
}

__attribute__((noinline)) static long count_pears(long pears) {
    volatile long crate[2] = {pears, 2};
    checkpoint();
    return crate[0] * crate[1];
}

int main(int count, char **arguments) {
    printf("%ld\n", count_apples(count + 2));
    printf("%ld\n", count_pears(count + 4));
}
