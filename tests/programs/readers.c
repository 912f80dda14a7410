/* Each global has one reader, or none, after work() has run.
 *
 *   by_kernel, by_thread, by_addition   sdc      only `write`, another thread or an `add` to memory reads it
 *   half_stored                         sdc      in its upper half: a narrower store leaves that
 *   stored, unread                      masked
 */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

uint64_t by_kernel = 1, by_thread = 2, by_addition = 3, half_stored = 4, stored = 5, unread = 6;
static pthread_barrier_t barrier;

static void work(void) {
    for (volatile long round = 0; round < 30000000; round++) {}
}

static void *reader(void *result) {
    pthread_barrier_wait(&barrier);
    *(uint64_t *)result = by_thread;
    return NULL;
}

int main(int argc, char **argv) {
    uint64_t seen = 0;
    pthread_t thread;
    int threaded = argc > 1;
    pthread_barrier_init(&barrier, NULL, 1 + threaded);
    if (threaded) pthread_create(&thread, NULL, reader, &seen);
    work();
    if (threaded) pthread_barrier_wait(&barrier), pthread_join(thread, NULL);
    else reader(&seen);
    by_thread = 0;

    if (write(1, &by_kernel, sizeof by_kernel) < 0) return 1;
    by_kernel = 0;
    __asm__ volatile("addq $1, %0" : "+m"(by_addition));
    __asm__ volatile("movl $9, %0" : "=m"(half_stored));
    stored = 7;
    printf("%lx %lx %lx %lx\n", seen, by_addition, half_stored, stored);
    return 0;
}
