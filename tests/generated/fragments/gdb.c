#include <sys/wait.h>

// fragment handled-child-at-point forks
/* The handler may run while the parent stands at a breakpoint, to which it then returns. */
uint64_t $word = RANDOM();
TARGETS($word)
FUNCTION void $handler(int number) {}
FUNCTION void $run(void) {
    handle(SIGCHLD, $handler, SA_RESTART);
    pid_t child = fork();
    if (!child) _exit(0);
    POINT();
    CHECK(waitpid(child, NULL, 0) == child);
    handle(SIGCHLD, SIG_DFL, 0);
    show($word);
    REPLACE($word);
    POINT();
}
