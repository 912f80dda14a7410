/* A heap array that is nine tenths of the program's data, beside other data of every kind.
 *
 *   heap_array ROUNDS
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define LENGTH 450000
#define ROWS 10

struct particle { char tag; double mass; unsigned low : 3, high : 5; };

float table[50000];
struct particle particles[4];
__thread int private_count = 1;

static double spin(const float *lookup, const double *cursor, long rounds) {
    volatile double sum = 0;
    short scratch[16] = {0};
    for (long round = 0; round < rounds; round++) sum += scratch[round % 16] + lookup[0] + cursor[0];
    return sum;
}

int main(int argc, char **argv) {
    double *data = malloc(LENGTH * sizeof *data);
    char *untouched = malloc(64 << 20);
    int **rows = malloc(ROWS * sizeof *rows), **slices = malloc(ROWS * sizeof *slices);
    long *mapped = mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    long *neighbour = mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void *opaque = calloc(1, 1000);
    struct particle *single = calloc(1, sizeof *single);
    slices[0] = calloc(ROWS * 102, sizeof **slices);
    for (int row = 0; row < ROWS; row++) {
        rows[row] = malloc(4002 * sizeof **rows);
        for (int i = 0; i < 4002; i++) rows[row][i] = row << 16 | i;
        slices[row] = slices[0] + row * 102;
    }
    for (long i = 0; i < LENGTH; i++) data[i] = i;
    for (long i = 0; i < 1024; i++) mapped[i] = i, neighbour[i] = -1;

    double sum = spin(table, data + 1000, atol(argv[argc - 1]));
    unsigned long hash = 0, word;
    for (long i = 0; i < LENGTH; i++) hash ^= *(unsigned long *)memcpy(&word, data + i, sizeof word);
    printf("%g %lx\n", sum, hash);
    return !untouched || !opaque || !single;
}
