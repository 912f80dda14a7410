/* Prints the very pass in which `stamp` changed. Beside the outer counter lies a random number with few values, which
 * is as recorded in some other round of a replay. */
#include <stdio.h>
#include <sys/random.h>

volatile long stamp;
long seen = -1;
int copy;

static int roll(void) {
    unsigned char byte = 0;
    return getrandom(&byte, 1, 0) == 1 ? byte % 64 : 0;
}

int main(void) {
    for (int round = 0; round < 64; round++) {
        int tick = roll();
        copy = tick;
        for (int i = 0; i < 30000; i++)
            if (seen < 0 && stamp) seen = round * 100000L + i;
    }
    printf("%ld\n", seen);
    return 0;
}
