/* Many threads wait while the first one works. If `guard` is corrupted, that one aborts. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

volatile int guard;

static void *idle(void *unused) {
    for (;;) pause();
    return unused;
}

static void work(void) {}

int main(void) {
    pthread_t thread;
    for (int count = 0; count < 24; count++) pthread_create(&thread, NULL, idle, NULL);
    work();
    if (guard) abort();
    puts("done");
    return 0;
}
