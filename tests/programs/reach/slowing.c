/* Takes twice as long to get to `last` once a campaign keeps records in `logs`, as on a busy machine. */
#include <stdio.h>
#include <unistd.h>

volatile long kept;

static void count(long rounds) {
    volatile double sum = 0;
    for (long round = 0; round < rounds; round++) sum += 1;
}

static void last(void) { count(3000000); }

int main(void) {
    count(access("logs", F_OK) ? 6000000 : 13000000);
    last();
    printf("%ld\n", kept);
}
