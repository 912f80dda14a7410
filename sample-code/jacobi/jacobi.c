/* Jacobi's method for Poisson's equation on a square, in one strip of rows for each MPI rank. With -fopenmp, threads
   share a strip. Rank 0 prints the sum of each row. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 240 };
typedef double Row[SIDE];

/* Rows 0 and rows + 1 are copies of the neighbours' edges, or the boundary. */
static void exchange(Row *grid, int rows, int rank, int ranks) {
    int above = rank > 0 ? rank - 1 : MPI_PROC_NULL, below = rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL;
    MPI_Sendrecv(grid[1], SIDE, MPI_DOUBLE, above, 0, grid[rows + 1], SIDE, MPI_DOUBLE, below, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Sendrecv(grid[rows], SIDE, MPI_DOUBLE, below, 1, grid[0], SIDE, MPI_DOUBLE, above, 1, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

static void relax(Row *from, Row *to, Row *source, int rows) {
#ifdef _OPENMP
#pragma omp parallel for
#endif
    for (int y = 1; y <= rows; y++)
        for (int x = 1; x < SIDE - 1; x++)
            to[y][x] = (from[y - 1][x] + from[y + 1][x] + from[y][x - 1] + from[y][x + 1] + source[y][x]) / 4;
}

static void report(Row *grid, int rows, int rank) {
    double own[SIDE] = {0}, sums[SIDE];
    for (int y = 0; y < rows; y++)
        for (int x = 0; x < SIDE; x++) own[y] += grid[y + 1][x];
    MPI_Gather(own, rows, MPI_DOUBLE, sums, rows, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    if (rank == 0)
        for (int y = 0; y < SIDE; y++) printf("%.9e\n", sums[y]);
}

int main(int argc, char **argv) {
    int provided, rank, ranks;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int steps = argc == 2 ? atoi(argv[1]) : 0;
    if (steps < 2 || steps % 2 || SIDE % ranks) {
        if (rank == 0) fprintf(stderr, "usage: jacobi STEPS, an even number, on ranks that divide %d\n", SIDE);
        MPI_Finalize();
        return 2;
    }
    int rows = SIDE / ranks;
    Row *grid = calloc(rows + 2, sizeof(Row)), *scratch = calloc(rows + 2, sizeof(Row));
    Row *source = calloc(rows + 2, sizeof(Row));
    if (!grid || !scratch || !source) MPI_Abort(MPI_COMM_WORLD, 1);
    for (int y = 1; y <= rows; y++)
        for (int x = 0; x < SIDE; x++) source[y][x] = 1e-3 * (1 + (rank * rows + y + 2 * x) % 7);
    for (int step = 0; step < steps; step += 2) {
        exchange(grid, rows, rank, ranks);
        relax(grid, scratch, source, rows);
        exchange(scratch, rows, rank, ranks);
        relax(scratch, grid, source, rows);
    }
    report(grid, rows, rank);
    MPI_Finalize();
    return 0;
}
