/* Keeps a clock that ticks once, between two runs: each run takes a byte off the file `fuse`, until it is empty. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static int has_ticked(void) {
    int fuse = open("fuse", O_WRONLY);
    return ftruncate(fuse, lseek(fuse, 0, SEEK_END) - 1) != 0;
}

int main(void) {
    unsigned clock = has_ticked(), state = 1, seen = 0;
    for (int round = 0; round < 4000000; round++) {
        state = state * 1664525 + 1013904223;
        seen = clock;
    }
    printf("%u\n", state + (seen > 1));
    return 0;
}
