/* Looks for a file every few microseconds, and spends most of its time in `work`. */
#include <stdio.h>
#include <unistd.h>

volatile long kept;

static void work(void) {
    for (long round = 0; round < 8000; round++) kept = kept * 31 + round;
}

int main(void) {
    int found = 0;
    for (int look = 0; look < 1500; look++) {
        work();
        found += access("/", F_OK) == 0;
    }
    printf("%d %ld\n", found, kept);
}
