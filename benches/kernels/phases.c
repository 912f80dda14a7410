/* Nearly all of the time goes into `bulk`. Each of the three other functions takes 1% of it, and has one variable.
 * Build it with -DROUNDS=N for N rounds in each of those. */
#include <stdio.h>

/* The low half of a state counts the rounds down, and the high half is mixed. */
#define RUN(state) \
    while ((unsigned)state != 0) state += ((state >> 32) * 40502 << 32) + (1UL << 32) - 1

static unsigned long bulk(unsigned long carried) {
    unsigned long common = carried << 32 | 97 * ROUNDS / 4;
    RUN(common);
    return common >> 32;
}

/* A fault in it changes the result. */
static unsigned long early(unsigned long seed) {
    RUN(seed);
    return seed >> 32;
}

/* Only half of what it mixes is used. */
static unsigned long middle(unsigned long digest) {
    RUN(digest);
    return digest >> 32 & 0xffff;
}

/* None of that is. */
static unsigned long late(unsigned long probe) {
    RUN(probe);
    return 1;
}

int main(void) {
    printf("%lx\n", bulk(bulk(bulk(bulk(1) + early(ROUNDS)) + middle(ROUNDS)) + late(ROUNDS)));
}
