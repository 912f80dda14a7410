/* Spends nearly all its time in one wait: waiting sleep|child */
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

volatile long kept;

static void last(void) { printf("%ld\n", kept); }

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    if (!strcmp(argv[1], "sleep")) {
        if (usleep(400000)) return 1;
    } else if (fork()) {
        // Without a wait that a signal could break off.
        while (!waitpid(-1, NULL, WNOHANG)) {}
    } else {
        usleep(400000);
        return 0;
    }
    last();
}
