/* Threads that are hard to stop or to time: thread_lives semaphore|exit|exit-asleep|hits|late
 * A fault in `kept` changes the output. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static sem_t done;
static pthread_barrier_t together;

static void *sleep_and_post(void *unused) {
    usleep(400000);
    sem_post(&done);
    return unused;
}

static void *work(void *unused) {
    volatile long kept = 0;
    for (volatile long round = 0; round < 200000000; round++) {}
    printf("%ld\n", kept);
    return unused;
}

static void place(void) {}

static void *pass_place(void *unused) {
    pthread_barrier_wait(&together);
    for (int pass = 0; pass < 50; pass++) place();
    return unused;
}

static void twice(void *(*function)(void *)) {
    pthread_t other;
    pthread_create(&other, NULL, function, NULL);
    function(NULL);
    pthread_join(other, NULL);
}

int main(int argc, char **argv) {
    pthread_t other;
    if (argc != 2) return 2;
    sem_init(&done, 0, 0);
    if (!strcmp(argv[1], "semaphore")) {
        pthread_create(&other, NULL, sleep_and_post, NULL);
        printf("%d\n", sem_wait(&done));
    } else if (!strncmp(argv[1], "exit", 4)) {
        puts("leaving");
        pthread_create(&other, NULL, argv[1][4] ? sleep_and_post : work, NULL);
        pthread_exit(NULL);
    } else if (!strcmp(argv[1], "hits")) {
        pthread_barrier_init(&together, NULL, 2);
        twice(pass_place);
        puts("done");
    } else {
        work(NULL);
        twice(work);
    }
}
