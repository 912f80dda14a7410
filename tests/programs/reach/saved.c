/* Built with -O2, `outer` keeps its variables in registers that `inner` has saved and uses for values of its own. */
#include <stdio.h>

struct pair { int low, high; };
static volatile int seed = 1;

__attribute__((noipa)) void checkpoint(void) { __asm__ volatile(""); }

__attribute__((noipa)) long inner(void) {
    long a = seed, b = seed, c = seed, d = seed, e = seed, f = seed;
    __asm__ volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(e), "+r"(f));
    checkpoint();
    __asm__ volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(e), "+r"(f));
    return a + b + c + d + e + f;
}

__attribute__((noipa)) void outer(void) {
    long whole = seed + 1;
    struct pair pair = {seed + 2, seed + 3};
    __asm__ volatile("" : "+r"(whole), "+r"(pair.low), "+r"(pair.high));
    struct pair half = {pair.low + 1, pair.high}; /* Its first field is only a formula. */
    long sum = inner();
    printf("%ld %ld %d %d\n", sum, whole, pair.low, pair.high);
}

int main(void) { outer(); }
