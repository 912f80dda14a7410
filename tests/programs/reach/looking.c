/* Looks for a file, which takes under a microsecond, after each piece of work: looking LOOKS ROUNDS */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

volatile long kept;

static void work(long rounds) {
    for (long round = 0; round < rounds; round++) kept = kept * 31 + round;
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    int found = 0, looks = atoi(argv[1]), rounds = atoi(argv[2]);
    for (int look = 0; look < looks; look++) {
        work(rounds);
        found += access("/", F_OK) == 0;
    }
    printf("%d %ld\n", found, kept);
}
