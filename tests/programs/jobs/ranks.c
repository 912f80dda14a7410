/* An MPI job in which a fault in each global, at `point`, has a known outcome. The argument is the rounds of work. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/shm.h>

volatile int kept, unused, guard, status, aborts, aborts_with_0, stuck, quits;

__attribute__((noinline)) void point(void) { __asm__ volatile(""); }

__attribute__((noinline)) void use_guard(void) {
    if (guard) *(volatile int *)0 = 1;
}

/* The other rank spins meanwhile. */
static void work_in_turns(int rank, long rounds) {
    for (int turn = 0; turn < 2; turn++) {
        if (turn == rank) {
#ifdef _OPENMP
#pragma omp parallel for num_threads(2)
#endif
            for (long round = 0; round < rounds; round++) __asm__ volatile("");
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv) {
    int rank, sum, own;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    /* Left behind by any run that does not get to its end. */
    int segment = shmget(IPC_PRIVATE, argc > 2 ? atol(argv[2]) : 4096, 0600);
    work_in_turns(rank, argc > 1 ? atol(argv[1]) : 0);
    point();
    use_guard();
    if (status) exit(5);
    if (quits) exit(0);
    if (aborts) MPI_Abort(MPI_COMM_WORLD, 3);
    if (aborts_with_0) MPI_Abort(MPI_COMM_WORLD, 0);
    if (stuck) MPI_Recv(&own, 1, MPI_INT, MPI_ANY_SOURCE, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    own = kept;
    MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) printf("%d\n", sum);
    shmctl(segment, IPC_RMID, NULL);
    return MPI_Finalize();
}
