/* A flip in the low bits of `slot` makes a sanitizer report, which takes long where the report's hook is slow. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

volatile long slot;

void work(void) {
    for (volatile long i = 0; i < 8000000; i++) {}
}

void __asan_on_error(void) { usleep(600000); }

int main(void) {
    char *cell = calloc(1, 1);
    work();
    printf("%d %s\n", cell[slot], getenv("ASAN_OPTIONS"));
}
