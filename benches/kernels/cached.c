/* Three functions do the same work on an array that fits the cache. `first` and `second` each do 2% of it. */
#include <stdio.h>

#define LENGTH (1 << 17)
#define WALK(steps)                                                                    \
    for (long step = 0; step < steps; step++) {                                        \
        state = (state * 1664525 + 1013904223 + cells[(state >> 8) % LENGTH]) & ~0u;   \
        cells[(state >> 9) % LENGTH] = 0;                                              \
    }                                                                                  \
    return state

static unsigned long cells[LENGTH];

static unsigned long bulk(unsigned long state) { WALK(480000); }
static unsigned long first(unsigned long state) { WALK(40000); }
static unsigned long second(unsigned long state) { WALK(40000); }

int main(void) {
    printf("%lx\n", bulk(second(bulk(bulk(first(bulk(1)))))));
}
