/* Heat spreads over a plate from a hot square, by a five-point stencil. Prints the temperatures and its own time. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { SIDE = 128 };
static const double DIFFUSIVITY = 0.2, AMBIENT = 20, HOT = 100;

static double plate[SIDE][SIDE], scratch[SIDE][SIDE];

static void warm_up(void) {
    for (int y = 0; y < SIDE; y++) {
        for (int x = 0; x < SIDE; x++) {
            int is_hot = abs(y - SIDE / 3) < SIDE / 8 && abs(x - SIDE / 2) < SIDE / 8;
            plate[y][x] = scratch[y][x] = is_hot ? HOT : AMBIENT;
        }
    }
}

/* The edges keep their temperature. */
static void diffuse(double from[SIDE][SIDE], double to[SIDE][SIDE]) {
    for (int y = 1; y < SIDE - 1; y++) {
        for (int x = 1; x < SIDE - 1; x++) {
            double around = from[y - 1][x] + from[y + 1][x] + from[y][x - 1] + from[y][x + 1];
            to[y][x] = from[y][x] + DIFFUSIVITY * (around - 4 * from[y][x]);
        }
    }
}

int main(int argc, char **argv) {
    int steps = argc == 2 ? atoi(argv[1]) : 0;
    if (steps < 2 || steps % 2) {
        fputs("usage: heat STEPS, an even number\n", stderr);
        return 2;
    }
    warm_up();
    for (int step = 0; step < steps; step += 2) {
        diffuse(plate, scratch);
        diffuse(scratch, plate);
    }
    for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x++) printf("%.6f%c", plate[y][x], x == SIDE - 1 ? '\n' : ' ');
    printf("time: %.3f s\n", (double)clock() / CLOCKS_PER_SEC);
    return 0;
}
