/* A fault in `detour` makes it do something that only a fork gets wrong, and that no undisturbed run does. The output
 * stays the same: detour HOW */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

volatile long detour;
static pid_t id, sender;
static char *mapping;
static pthread_mutex_t robust;
static pthread_barrier_t barrier;

void work(void) {
    volatile double sum = 0;
    for (long i = 0; i < 4000000; i++) sum += 1;
}

static void note_sender(int number, siginfo_t *info, void *context) { sender = info->si_pid; }

static void *hold(void *unused) {
    pthread_mutex_lock(&robust);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    if (!detour) pthread_mutex_unlock(&robust);
    return unused;
}

static int is_right(const char *how) {
    char text[16] = {0};
    int status;
    if (!strcmp(how, "proc")) return readlink("/proc/self", text, sizeof text) > 0 && atoi(text) == id;
    if (!strcmp(how, "signal")) return !kill(id, SIGUSR1) && sender == id;
    if (!strcmp(how, "shared")) return !unlink("token");
    if (!strcmp(how, "robust")) return pthread_mutex_trylock(&robust) == EOWNERDEAD;
    struct stat file;
    if (mapping) return !truncate("mapped", 2) && !stat("mapped", &file) && file.st_size == 2;
    if (!fork()) _exit(getppid() != id);
    return wait(&status) > 0 && status == 0;
}

int main(int argc, char **argv) {
    pthread_t holder;
    pthread_mutexattr_t kind;
    int has_holder = !strcmp(argv[1], "robust");
    id = getpid();
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = note_sender, .sa_flags = SA_SIGINFO}, NULL);
    close(creat("token", 0666));
    if (!strcmp(argv[1], "mapped")) {
        int file = open("mapped", O_RDWR | O_CREAT, 0666);
        if (ftruncate(file, 1)) return 1;
        mapping = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        *mapping = 1;
    }
    if (has_holder) {
        pthread_mutexattr_init(&kind);
        pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
        pthread_mutex_init(&robust, &kind);
        pthread_barrier_init(&barrier, NULL, 2);
        pthread_create(&holder, NULL, hold, NULL);
        pthread_barrier_wait(&barrier);
    }
    for (int round = 0; round < 8; round++) work();
    if (has_holder) {
        pthread_barrier_wait(&barrier);
        pthread_join(holder, NULL);
    }
    printf("%d\n", !detour || is_right(argv[1]));
    if (mapping) unlink("mapped");
}
