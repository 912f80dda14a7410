// Each way in which C names a struct. All of it is alive in `ready`.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

typedef struct {
    double *cells;
    union { int whole; };
    struct { short low; } range;
    struct timespec stamp;
    unsigned flag : 3, mode : 5;
} Grid, *GridPointer;

struct particle { double mass; int id; };
typedef struct particle Particle;

static struct { long steps; } state;
static GridPointer grid;
static Particle *particles;
static long plain;

static void ready(void) {}

static void work(double *alias) {
    ready();
    printf("%g\n", alias[0]);
}

int main(void) {
    Grid *made = calloc(1, sizeof *made);
    made->cells = calloc(1001, sizeof(double));
    grid = made;
    particles = aligned_alloc(16, 1000 * sizeof *particles);
    for (int i = 0; i < 1000; i++) particles[i] = (Particle){1, i};
    work(grid->cells);
    long ids = state.steps + plain;
    for (int i = 0; i < 1000; i++) ids += (long)particles[i].id * (i + 1);
    printf("%ld\n", ids);
}
