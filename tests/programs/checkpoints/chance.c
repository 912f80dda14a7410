/* A fault in `flag` makes it fail half of the time, with `nice` after a call that a checkpoint must not make. With
   `unread`, the other half never reads it, and so has a proof: chance exit|nice [unread] */
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

volatile long flag;

void work(void) {
    volatile double sum = 0;
    for (long i = 0; i < 4000000; i++) sum += 1;
}

int main(int argc, char **argv) {
    unsigned char coin;
    for (int round = 0; round < 8; round++) work();
    if (getrandom(&coin, 1, 0) != 1) return 2;
    if (argc > 2 ? coin % 2 && flag : flag && coin % 2) return argv[1][0] == 'n' ? 1 + !nice(1) : 1;
    puts("done");
}
