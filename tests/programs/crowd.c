/* Threads that wait at the bottom of a recursion while the main thread, at the bottom of its own, works.
 * A fault in any `mine` changes the output.
 *
 *   crowd THREADS DEPTH ROUNDS
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static pthread_barrier_t barrier;
static long depth, rounds;

static unsigned long descend(long left, int is_main) {
    volatile unsigned long mine = left;
    if (left > 0) return descend(left - 1, is_main) ^ mine;
    pthread_barrier_wait(&barrier);
    for (volatile long round = 0; is_main && round < rounds; round++) {}
    pthread_barrier_wait(&barrier);
    return mine;
}

static void *worker(void *unused) { return (void *)descend(3, unused != NULL); }

int main(int argc, char **argv) {
    pthread_t threads[256];
    if (argc != 4) return 2;
    int others = atoi(argv[1]) - 1;
    depth = atol(argv[2]), rounds = atol(argv[3]);
    pthread_barrier_init(&barrier, NULL, others + 1);
    for (int i = 0; i < others; i++) pthread_create(&threads[i], NULL, worker, NULL);
    unsigned long all = descend(depth, 1);
    for (int i = 0; i < others; i++) {
        void *result;
        pthread_join(threads[i], &result);
        all ^= (unsigned long)result;
    }
    printf("%lx\n", all);
}
