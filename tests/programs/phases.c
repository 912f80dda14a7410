/* Nine tenths set-up and one tenth kernel. Prints the thousandth of the kernel in which `stamp` changed: 0 if that
 * was before it, and -1 if never.
 *
 *   phases ROUNDS
 */
#include <stdio.h>
#include <stdlib.h>

volatile long stamp;

static long watch(long rounds) {
    long seen = -1;
    for (long round = 0; round < rounds; round++)
        if (stamp != 0 && seen < 0) seen = round * 1000 / rounds;
    return seen;
}

static void set_up(long rounds) { watch(rounds); }
static long kernel(long rounds) { return watch(rounds); }

int main(int argc, char **argv) {
    long rounds = atol(argv[argc - 1]);
    set_up(9 * rounds);
    printf("%ld\n", kernel(rounds));
}
