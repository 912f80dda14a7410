// Two functions with the same code, which a linker or a compiler may fold into one.
#include <stdio.h>

__attribute__((noinline)) void checkpoint(void) { __asm__ volatile("" ::: "memory"); }

__attribute__((noinline)) static long count_apples(long apples) {
    long basket[2] = {apples, 2};
    __asm__ volatile("" : : "r"(basket) : "memory");
    checkpoint();
    return basket[0] * basket[1];
}

__attribute__((noinline)) static long count_pears(long pears) {
    long crate[2] = {pears, 2};
    __asm__ volatile("" : : "r"(crate) : "memory");
    checkpoint();
    return crate[0] * crate[1];
}

long (*volatile unknown)(long);

int main(int count, char **arguments) {
    printf("%ld\n", count_apples(count + 2));
    printf("%ld\n", count_pears(count + 4));
}
