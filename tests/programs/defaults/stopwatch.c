/* Prints a result, and how long it took in whole seconds: stopwatch wall|cpu|silent */
#include <stdio.h>
#include <string.h>
#include <time.h>

volatile long result = 1234;

static long now(const char *how) {
    struct timespec time;
    clock_gettime(strcmp(how, "cpu") ? CLOCK_MONOTONIC : CLOCK_PROCESS_CPUTIME_ID, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

int main(int argc, char **argv) {
    long start = now(argv[1]);
    for (volatile long i = 0; i < 2000000; i++) {}
    long seconds = (now(argv[1]) - start) / 1000;
    printf("result %ld\nelapsed time: %ld s\n", result, strcmp(argv[1], "silent") ? seconds : 0);
}
