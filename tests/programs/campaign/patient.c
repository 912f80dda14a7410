/* patient PATH [flood]: while both PATH and `hold` exist, it waits or prints, having added its id to `waiting`.
 * A SIGTERM makes it exit with 0 and half of its output. `unused` never matters, and `kept` does. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

volatile long unused, kept;

static void leave(int signal) { _exit(0); }

void work(void) {
    volatile double sum = 0;
    for (long i = 0; i < 100000; i++) sum += 1;
}

int main(int argc, char **argv) {
    signal(SIGTERM, leave);
    work();
    puts("begun");
    fflush(stdout);
    if (!access(argv[1], F_OK) && !access("hold", F_OK)) {
        FILE *waiting = fopen("waiting", "a");
        fprintf(waiting, "%d\n", getpid());
        fclose(waiting);
        while (!access("hold", F_OK)) argc > 2 ? printf("%600000d", 0) : usleep(5000);
    }
    printf("%ld\n", kept);
}
