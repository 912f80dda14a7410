/* Opens a file many times under a fast timer. No kernel fails such a call with EINTR. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

static void tick(int signal) { (void)signal; }

int main(int argc, char **argv) {
    int failures = argc - 1;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    for (int i = 0; i < 6000; i++) failures += close(open(argv[0], O_RDONLY)) != 0;
    printf("%d\n", failures);
    return 0;
}
