/* Holds one kind of state that a fork does not get, or asks for it at its end: holds HOW */
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

volatile long pad;

static int words[2];

static void *nap(void *unused) {
    syscall(SYS_futex, words, FUTEX_WAIT, 0, &(struct timespec){1000});
    return unused;
}

/* Only a thread that waits can be moved to the other word. */
static void await_nap(void) {
    while (syscall(SYS_futex, words, FUTEX_CMP_REQUEUE, 0, 1, words + 1, 0) < 1) sched_yield();
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

/* It stops at a certain time, which shows in no output. */
static void work_until_later(void) {
    double end = now() + 1;
    for (int round = 0; round < 5 && now() < end; round++) {}
}

int main(int argc, char **argv) {
    const char *how = argv[1];
    sigset_t all;
    pthread_t thread;
    volatile double sum = 0;
    int file = open("made", O_RDWR | O_CREAT, 0600);
    if (!strcmp(how, "timer")) alarm(1000);
    if (!strcmp(how, "socket")) socket(AF_UNIX, SOCK_STREAM, 0);
    if (!strcmp(how, "shared")) mmap(NULL, 1, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (!strcmp(how, "mapped")) mmap(NULL, 1, PROT_READ, MAP_PRIVATE, file, 0);
    if (!strcmp(how, "zombie") && !fork()) _exit(0);
    if (!strcmp(how, "pending") && !sigfillset(&all) && !sigprocmask(SIG_BLOCK, &all, NULL)) raise(SIGUSR1);
    if (!strcmp(how, "nap")) pthread_create(&thread, NULL, nap, NULL), await_nap();
    for (int i = 0; i < 1000 && !strcmp(how, "locks"); i++) munlock(how, !mlock(how, 1));
    for (long i = 0; i < 12000000; i++) sum += 1;
    for (int i = 0; i < 5000 && !strcmp(how, "ids"); i++) getpid();
    if (!strcmp(how, "paced")) work_until_later();
    if (!strcmp(how, "listing")) readdir(opendir("."));
    if (!strcmp(how, "status")) fopen("/proc/self/status", "r");
    puts("done");
}
