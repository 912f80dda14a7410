#include <spawn.h>
#include <sys/epoll.h>
#include <sys/wait.h>

static void show_status(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    show(status);
}

// fragment read-by-child forks
uint64_t $word = RANDOM();
TARGETS($word)
FUNCTION void $run(void) {
    uint64_t received = 0;
    int ends[2];
    POINT();
    CHECK(!pipe(ends));
    pid_t child = fork();
    if (!child) _exit(write(ends[1], &$word, 8) != 8);
    $word = 0;
    show_status(child);
    show_result(read(ends[0], &received, 8));
    show(received);
    close(ends[0]);
    close(ends[1]);
}

// fragment unreaped-child forks
FUNCTION void $run(void) {
    pid_t child = fork();
    if (!child) _exit(0);
    CHECK(!waitid(P_PID, child, &(siginfo_t){0}, WEXITED | WNOWAIT));
    POINT();
    show_status(child);
}

// fragment child-ends-at-point forks
/* The SIGCHLD may arrive while the parent stands at a breakpoint. */
uint64_t $word = RANDOM();
TARGETS($word)
FUNCTION void $run(void) {
    pid_t child = fork();
    if (!child) _exit(0);
    POINT();
    show_status(child);
    show($word);
    REPLACE($word);
    POINT();
}

// fragment fault-in-child forks no-gdb
uint64_t $in_child = RANDOM(), $in_parent = RANDOM();
TARGETS($in_child, $in_parent)
FUNCTION void $run(void) {
    fflush(stdout);
    pid_t child = fork();
    if (!child) {
        POINT();
        show($in_child);
        _exit(fflush(stdout));
    }
    show_status(child);
    POINT();
    show($in_parent);
}

// fragment argument-of-exec forks
uint8_t (*$view)[4];
TARGETS($view, (*$view)[i])
FUNCTION void $run(void) {
    static char word[] = "argument";
    pid_t child;
    __auto_type viewed = $view = (void *)(word + 2);
    POINT();
    fflush(stdout);
    CHECK(!posix_spawnp(&child, "echo", NULL, NULL, (char *[]){"echo", word, NULL}, environ));
    REPLACE(*viewed);
    show_status(child);
}

// fragment child-ends-during-wait forks sleeps
/* SIGCHLD is ignored by default, and so does not end the wait. */
FUNCTION void $run(void) {
    struct epoll_event event;
    int poller = epoll_create1(0);
    POINT();
    pid_t child = fork();
    if (!child) _exit(usleep(5000));
    show_result(epoll_wait(poller, &event, 1, 30));
    show_status(child);
    close(poller);
}
