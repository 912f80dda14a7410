/* One thread that does what its argument names. `unused` is never read. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define IS(name) !strcmp(argv[1], name)

long unused, passes, gate;

void probe(void) { passes++; }

static void handler(int number) {}

int main(int argc, char **argv) {
    struct epoll_event event;
    sigset_t mask;
    sigfillset(&mask);
    if (IS("epoll") || IS("child")) {
        if (IS("child") && !fork()) _exit(usleep(10000));
        int result = epoll_wait(epoll_create1(0), &event, 1, 50);
        printf("%d %d\n", result, result < 0 ? errno : 0);
    } else if (IS("blocked")) {
        struct sigaction trap, interrupt;
        signal(SIGTRAP, handler);
        signal(SIGINT, handler);
        sigprocmask(SIG_SETMASK, &mask, NULL);
        probe();
        for (volatile long i = 0; i < 20000000; i++) {}
        sigpending(&mask);
        printf("%d ", sigismember(&mask, SIGINT));
        sigprocmask(SIG_SETMASK, NULL, &mask);
        sigaction(SIGTRAP, NULL, &trap);
        sigaction(SIGINT, NULL, &interrupt);
        printf("%d %d %d\n", sigismember(&mask, SIGTRAP), trap.sa_handler == handler, interrupt.sa_handler == handler);
    } else if (IS("gate")) {
        /* After a fault in `gate` it waits for the test to make a file. */
        probe();
        while (gate && access("open", F_OK)) usleep(2000);
        puts("done");
    } else if (IS("suicide")) {
        probe();
        if (gate) raise(argc > 2 ? SIGKILL : SIGHUP);
        puts("done");
    } else {
        /* Signals come while a debugger holds it at `probe`. */
        if (IS("timer")) signal(SIGALRM, handler), setitimer(ITIMER_REAL, &(struct itimerval){{0, 20000}, {0, 100}}, 0);
        if (IS("handled")) signal(SIGCHLD, handler);
        for (int round = 0; round < 3; round++) {
            if (!IS("timer") && !fork()) _exit(0);
            for (int pass = 0; pass < 10; pass++) probe();
            wait(NULL);
        }
        puts("done");
    }
}
