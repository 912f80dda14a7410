/* Workloads whose passes are hard to tell apart, or whose code is hard to move. Usage: replayed MODE ROUNDS */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa))

enum { CELLS = 2000, BYTES = 1 << 20 };
static unsigned cells[CELLS];
static char bytes[BYTES];

/* Every call does the same, so only its caller's counter tells them apart. */
APART static unsigned sum(const unsigned *values, int count) {
    unsigned total = 0;
    for (int i = 0; i < count; i++) total = total * 31 + values[i] + 1;
    return total;
}

APART static unsigned interpret(unsigned state) {
    for (int i = 0; i < 300; i++) {
        switch (state >> 7 & 7) {
        case 0: state += 129; /* fall through */
        case 1: state ^= 0x5bd1e995; break;
        case 2: state *= 5; break;
        case 3: state += sum(cells, 2); break;
        case 4: state -= 77; break;
        case 5: state = ~state; break;
        default: state = state * 1664525 + 1013904223;
        }
        state += i;
    }
    return state;
}

APART static unsigned descend(int depth) {
    volatile unsigned mine = 1000 + depth;
    unsigned below = depth ? descend(depth - 1) : sum(cells, CELLS);
    return below * 3 + mine;
}

/* Has no loop: only the whole stack tells its calls apart. */
APART static unsigned branch(int n) {
    return n < 2 ? n : branch(n - 1) * 3 + branch(n - 2) * 5 % 1000003;
}

APART static unsigned integrate(void) {
    double area = 0;
    for (double x = 0; x < 1; x += 0.0007) area += x * x;
    return area;
}

APART static unsigned fill(int value) {
    void *to = bytes;
    size_t count = BYTES / 8;
    __asm__ volatile("rep stosq" : "+D"(to), "+c"(count) : "a"(value * 0x0101010101010101) : "memory");
    return bytes[BYTES - 1];
}

static int by_size(const void *a, const void *b) {
    return (*(const unsigned *)a > *(const unsigned *)b) - (*(const unsigned *)a < *(const unsigned *)b);
}

APART static unsigned sort(unsigned seed) {
    char text[32];
    for (int i = 0; i < 50; i++) cells[i] = seed = seed * 1664525 + 1013904223;
    qsort(cells, 50, sizeof *cells, by_size);
    return snprintf(text, sizeof text, "%g", cells[7] / 3.0) + cells[9];
}

static void *spin(void *rounds) {
    unsigned total = 0;
    for (long round = 0; round < (long)rounds; round++) total += sum(cells, CELLS);
    return (void *)(long)total;
}

/* Counts where no fingerprint looks. */
APART static int is_due(int rounds) {
    static int *counters;
    if (!counters) counters = calloc(BYTES, sizeof *counters);
    int is_due = counters[BYTES / 2]++ < rounds;
    __asm__ volatile("xor %%ecx, %%ecx; xor %%edx, %%edx; xor %%esi, %%esi" ::: "rcx", "rdx", "rsi");
    return is_due;
}

APART static unsigned work(char mode, int round) {
    switch (mode) {
    case 'j': return interpret(round);
    case 'r': return descend(5);
    case 'b': return branch(round);
    case 'f': return integrate();
    case 'm': return fill(round);
    case 'l': return sort(round);
    case 'w': return usleep(2000) + round;
    default: return sum(cells, CELLS);
    }
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    char mode = argv[1][0];
    int rounds = atoi(argv[2]);
    unsigned result = 0;
    pthread_t thread;
    if (mode == 't') pthread_create(&thread, NULL, spin, (void *)(long)rounds);
    if (mode == 'h') {
        while (is_due(rounds)) result = sum(cells, CELLS);
        rounds = 0;
    }
    for (int round = 0; round < rounds; round++) {
        /* Differs from run to run, in the same frame as the counter. */
        struct timespec now;
        if (round % 64 == 0) clock_gettime(CLOCK_MONOTONIC, &now);
        result += work(mode, round);
    }
    if (mode == 't') pthread_join(thread, NULL);
    printf("%u\n", result);
    return 0;
}
