/* Visits many parts of the C library from `visit`, whose `kept` stays in a register that callees must save. */
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static volatile long seed = 12345;

static int compare(const void *a, const void *b) { return strcmp(a, b); }
static void handle(int number) { seed += number; }
static void leave(void) { fputs("left\n", stdout); }

__attribute__((noinline)) static long visit(void) {
    long kept = seed;
    char words[4][8] = {"pear", "fig", "plum", "date"}, line[64];
    double read;
    qsort(words, 4, sizeof *words, compare);
    snprintf(line, sizeof line, "%.3f %s %ld", pow(seed, 0.3), words[0], seed);
    sscanf(line, "%lf", &read);
    free(realloc(calloc(1, seed), 2 * seed));
    time(NULL);
    signal(SIGUSR1, handle);
    raise(SIGUSR1);
    puts(line);
    return kept;
}

int main(void) {
    atexit(leave);
    return visit() != 12345;
}
