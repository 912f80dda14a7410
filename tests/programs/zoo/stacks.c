/* Awkward stacks, each of which ends in `checkpoint`. Usage: stacks MODE */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

__thread long mine;
static pthread_barrier_t started;
static volatile long seed = 1000;

KEEP void checkpoint(void) { __asm__ volatile("" : : : "memory"); }

KEEP long descend(long depth) {
    if (depth == 0) checkpoint();
    long below = depth ? descend(depth - 1) : 0;
    __asm__ volatile("" : "+r"(below));
    return below + depth;
}

KEEP void *work(void *number) {
    mine = (long)number;
    pthread_barrier_wait(&started);
    for (;;) pause();
}

KEEP void handle(int number) {
    checkpoint();
    seed = number;
}

/* Saves every register that its caller may keep a variable in. */
KEEP void clobber(void) {
    __asm__ volatile("xor %%ebx, %%ebx; xor %%r12d, %%r12d" : : : "rbx", "r12", "r13", "r14", "r15");
    checkpoint();
    __asm__ volatile("");
}

KEEP long keep(void) {
    long kept = seed;
    clobber();
    return kept;
}

/* Only the caller knows what `source` was. */
KEEP long relay(volatile long *source) {
    long got = *source;
    __asm__ volatile("" : : : "rdi");
    checkpoint();
    return got;
}

KEEP void smash(void) {
    unsigned long *frame = __builtin_frame_address(0);
    frame[0] = (unsigned long)frame;
    frame[1] = (unsigned long)&&again;
again:
    checkpoint();
    _exit(0);
}

int main(int argc, char **argv) {
    const char *mode = argv[argc - 1];
    void (*volatile nothing)(void) = NULL;
    if (!strcmp(mode, "deep")) printf("%ld\n", descend(10000));
    if (!strcmp(mode, "saved")) printf("%ld\n", keep());
    if (!strcmp(mode, "formula")) printf("%ld\n", relay(&seed));
    if (!strcmp(mode, "null")) nothing();
    if (!strcmp(mode, "smashed")) smash();
    if (!strcmp(mode, "clock")) clock_gettime(CLOCK_MONOTONIC_COARSE, (struct timespec *)seed);
    if (!strcmp(mode, "signal")) signal(SIGUSR1, handle), raise(SIGUSR1);
    if (!strcmp(mode, "plugin")) ((void (*)(void (*)(void)))dlsym(dlopen("./plugin", RTLD_NOW), "enter"))(checkpoint);
    if (!strcmp(mode, "threads")) {
        pthread_barrier_init(&started, NULL, 65);
        for (long number = 1; number <= 64; number++) pthread_create(&(pthread_t){0}, NULL, work, (void *)number);
        pthread_barrier_wait(&started);
        checkpoint();
    }
    return 0;
}
