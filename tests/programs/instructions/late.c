/* A short check that comes after a long wait: `sleep`, or `clock` to spin on the time. With `threads`, two threads run it. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int check(int code) {
    return code == 42;
}

void *in_thread(void *unused) {
    return check(1) ? unused : NULL;
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "sleep"))
        usleep(100000);
    if (!strcmp(argv[1], "clock"))
        for (double start = now(); now() < start + 0.1;) {}
    int is_open = check(0);
    if (!strcmp(argv[1], "threads")) {
        pthread_t thread;
        pthread_create(&thread, NULL, in_thread, NULL);
        pthread_join(thread, NULL);
    }
    return is_open ? 7 : 1;
}
