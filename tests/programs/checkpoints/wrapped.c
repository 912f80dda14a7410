/* A parent that only waits for its child. A fault in `detour` makes the child concern itself with it: wrapped HOW */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

volatile long detour, added_to_status;

void work(void) {
    volatile double sum = 0;
    for (long i = 0; i < 4000000; i++) sum += 1;
}

static void note_signal(int number) { added_to_status = 1; }

static int wait_for(pid_t child) {
    int status;
    /* It would take a checkpoint for its child, if it were ever to hear of one. */
    if (wait(&status) != child || wait(NULL) > 0) return 9;
    return WEXITSTATUS(status) + (added_to_status != 0);
}

int main(int argc, char **argv) {
    pid_t parent = getpid(), group = getpgrp();
    signal(SIGUSR1, note_signal);
    volatile char own = 0, *result = &own;
    if (!strcmp(argv[1], "maps")) {
        int file = open("result", O_RDWR | O_CREAT, 0600);
        if (ftruncate(file, 1)) return 8;
        result = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    }
    int log = !strcmp(argv[1], "listens") && !mkfifo("log", 0600) ? open("log", O_RDWR) : -1;
    pid_t child = fork();
    if (child) {
        int status = wait_for(child);
        _exit(status + *result);
    }
    signal(SIGUSR1, SIG_IGN);
    close(log);
    for (int round = 0; round < 8; round++) work();
    *result = detour != 0;
    if (detour && log >= 0 && open("log", O_WRONLY | O_NONBLOCK) >= 0) return 1;
    if (detour && !strcmp(argv[1], "parent")) kill(parent, SIGUSR1);
    if (detour && !strcmp(argv[1], "group")) kill(0, SIGUSR1);
    printf("%d\n", getppid() == parent && (!detour || strcmp(argv[1], "ask") || getpgrp() == group));
}
