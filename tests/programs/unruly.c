/* Behaves until `trigger` is corrupted, then misbehaves as told.
 *
 *   unruly HOW [ARGUMENT]
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

volatile long trigger;

static void work(void) {
    for (volatile long round = 0; round < 3000000; round++) {}
}

/* Returns once the daemon is on the list. */
static void leave_daemon(const char *list) {
    int ready[2];
    char none;
    if (pipe(ready)) abort();
    if (fork()) {
        close(ready[1]);
        if (read(ready[0], &none, 1)) abort();
        return;
    }
    setsid();
    if (fork()) _exit(0);
    FILE *ids = fopen(list, "a");
    fprintf(ids, "%d\n", getpid());
    fclose(ids);
    close(ready[1]);
    for (;;) pause();
}

static void *lock(void *mutex) {
    pthread_mutex_lock(mutex);
    return NULL;
}

static void *outlive(void *unused) {
    work();
    while (trigger) sleep(1000);
    return unused;
}

/* With no signal handler, a blocking write is never short. */
static int pipe_at_once(void) {
    static char bytes[1 << 18];
    int ends[2];
    if (pipe(ends)) return 1;
    if (fork() == 0) {
        close(ends[1]);
        while (read(ends[0], bytes, 1 << 16) > 0) work();
        _exit(0);
    }
    return write(ends[1], bytes, sizeof bytes) != sizeof bytes;
}

int main(int argc, char **argv) {
    static char block[1 << 16];
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    const char *how = argv[1], *argument = argc > 2 ? argv[2] : "";
    pthread_t other;
    if (!strcmp(how, "pipe")) return pipe_at_once();
    if (!strcmp(how, "orphan")) pthread_create(&other, NULL, outlive, NULL), pthread_exit(NULL);
    work();
    if (!strcmp(how, "verbose"))
        for (int count = 0; count < 128; count++) fwrite(block, 1, sizeof block, stdout);
    if (trigger) {
        while (!strcmp(how, "print")) fwrite(block, 1, sizeof block, stdout);
        while (!strcmp(how, "eat")) memset(malloc(1 << 24), 1, 1 << 24);
        while (!strcmp(how, "multiply"))
            if (fork() == 0) pause();
        if (!strcmp(how, "daemon") || !strcmp(how, "linger")) leave_daemon(argument);
        while (!strcmp(how, "linger")) pause();
        if (!strcmp(how, "clobber")) fclose(fopen(argument, "w")), unlink(argument);
        if (!strcmp(how, "kill")) kill(atoi(argument), SIGKILL);
        while (!strcmp(how, "limit")) setrlimit(RLIMIT_CPU, &(struct rlimit){1, 1}), work();
        if (!strcmp(how, "stop")) raise(SIGSTOP);
        if (!strcmp(how, "deadlock")) {
            lock(&mutex);
            pthread_create(&other, NULL, lock, &mutex);
            pthread_join(other, NULL);
        }
    }
    puts("done");
    return 0;
}
