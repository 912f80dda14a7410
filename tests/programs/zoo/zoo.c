/* Every kind of C variable, around a smoothing of `cells`. Usage: zoo [ROUNDS] */
#include <complex.h>
#include <stdio.h>
#include <stdlib.h>

#define KEEP __attribute__((noinline))
enum { SIZE = 24 };

struct flags { unsigned ready : 1; int level : 5; unsigned long wide : 40; };
struct node { int id; struct node *next; union { float real; unsigned raw; }; };
struct pair { long low, high; };

double cells[SIZE];
short table[2][3] = {{1, 2, 3}, {4, 5, 6}};
struct flags flags = {1, -3, 0x123456789a};
long double extended = 1.5L;
double complex wave = 3 + 4 * I;
__thread int mine = 77;
int shadowed = 1;
static struct node tail = {2, NULL, {.real = 0.5f}};
struct node head = {1, &tail, {.raw = 9}};
void *opaque = &head;

KEEP void checkpoint(void *keep) { __asm__ volatile("" : : "r"(keep) : "memory"); }

static inline double blend(double left, double right, int round) {
    double weight = 1.0 / (round % 7 + 9000);
    return left + (right - left) * weight;
}

KEEP struct pair fold(struct pair sums, int index) {
    static int calls;
    calls++;
    sums.low += index * mine + calls;
    checkpoint(NULL);
    sums.high ^= sums.low + table[index % 2][index % 3];
    return sums;
}

KEEP long smooth(double *values, int count, int round) {
    struct pair sums = {round, count};
    for (int i = 1; i < count; i++) {
        values[i] = blend(values[i], values[i - 1], round); /* the update */
        if (i % 8 == 0) sums = fold(sums, i);
    }
    return sums.low + sums.high;
}

KEEP int inspect(int rows, int columns) {
    int grid[rows][columns];
    for (int i = 0; i < rows * columns; i++) grid[i / columns][i % columns] = 10 + i;
    {
        int shadowed = 2;
        checkpoint(&shadowed);
    }
    checkpoint(grid);
    return grid[rows - 1][columns - 1];
}

int main(int argc, char **argv) {
    int rounds = argc > 1 ? atoi(argv[1]) : 1000;
    long total = inspect(argc + 1, argc + 2);
    for (int i = 0; i < SIZE; i++) cells[i] = i * i;
    for (int round = 0; round < rounds; round++) total += smooth(cells, SIZE, round);
    for (int i = 0; i < SIZE; i++) printf("%a\n", cells[i]);
    printf("%ld\n", total);
}
