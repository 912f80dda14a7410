/* Spends its time starting and ending threads, in the vDSO, in longjmp, in signal handlers and in the loader. */
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>

static volatile long total;

static void handle(int number) {}

static void *work(void *round) {
    struct timespec now;
    for (int i = 0; i < 300; i++) clock_gettime(CLOCK_MONOTONIC, &now);
    jmp_buf back;
    for (volatile int i = 0; i < 3000; i++)
        if (!setjmp(back)) longjmp(back, 1);
    raise(SIGUSR1);
    if ((long)round % 2) pthread_exit(NULL);
    return NULL;
}

int main(void) {
    signal(SIGUSR1, handle);
    for (long round = 0; round < 40; round++) {
        pthread_t threads[2];
        for (int i = 0; i < 2; i++) pthread_create(threads + i, NULL, work, (void *)round);
        for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
        void *library = dlopen("libm.so.6", RTLD_NOW);
        if (library) dlclose(library);
    }
    printf("%ld\n", total);
}
