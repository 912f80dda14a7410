/* Asks before and after its work for what a fork has anew, and prints whether the answers agree. `pad` never matters. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/times.h>
#include <time.h>
#include <unistd.h>

volatile long pad;
static pthread_t first;
static int main_is_done;

void work(void) {
    volatile double sum = 0;
    for (long i = 0; i < 4000000; i++) sum += 1 + pad * 0;
}

static long nanoseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void *join_main(void *unused) {
    pid_t id = gettid();
    pthread_join(first, NULL);
    printf("joined %d, thread id %d\n", main_is_done, id == gettid());
    exit(0);
    return unused;
}

int main(void) {
    /* All of these are gone again before the first stop. */
    close(socket(AF_UNIX, SOCK_STREAM, 0));
    munmap(mmap(NULL, 1, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0), 1);
    if (system("true")) return 1;

    pthread_t joiner;
    first = pthread_self();
    pthread_create(&joiner, NULL, join_main, NULL);
    int file = open("made", O_RDWR | O_CREAT, 0600);
    if (write(file, "text", 4) != 4) return 1;
    pid_t ids[] = {getpid(), gettid(), getpgrp()};
    struct stat status, status_now;
    struct statx extended, extended_now;
    fstat(file, &status);
    statx(AT_FDCWD, "made", 0, STATX_ALL, &extended);

    int go_on = 1;
    for (int round = 0; round < 8; round++) {
        struct rusage usage, usage_now;
        struct tms ticks, ticks_now;
        long process = nanoseconds(CLOCK_PROCESS_CPUTIME_ID), thread = nanoseconds(CLOCK_THREAD_CPUTIME_ID);
        getrusage(RUSAGE_SELF, &usage);
        times(&ticks);
        work();
        go_on &= nanoseconds(CLOCK_PROCESS_CPUTIME_ID) > process && nanoseconds(CLOCK_THREAD_CPUTIME_ID) > thread;
        getrusage(RUSAGE_SELF, &usage_now);
        go_on &= !timercmp(&usage_now.ru_utime, &usage.ru_utime, <) && usage_now.ru_minflt >= usage.ru_minflt;
        times(&ticks_now);
        go_on &= ticks_now.tms_utime >= ticks.tms_utime;
    }

    printf("counters %d\n", go_on);
    printf("ids %d %d %d %d\n", ids[0] == getpid(), ids[1] == gettid(), ids[2] == getpgrp(), kill(ids[0], 0));
    stat("made", &status_now);
    printf("file %d %d\n", status.st_ino == status_now.st_ino, status.st_ctim.tv_nsec == status_now.st_ctim.tv_nsec);
    statx(file, "", AT_EMPTY_PATH, STATX_ALL, &extended_now);
    printf("extended %d %d\n", extended.stx_ino == extended_now.stx_ino,
           extended.stx_btime.tv_nsec == extended_now.stx_btime.tv_nsec);
    main_is_done = 1;
    pthread_exit(NULL);
}
