#include <sched.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/uio.h>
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

// fragment read-by-parent forks no-gdb
/* The parent reaches into the child's private memory, as MPI ranks do with each other's. */
uint64_t $word = RANDOM();
TARGETS($word)
FUNCTION void $run(void) {
    enum { BY_CALL, BY_EARLY_FILE, BY_LATE_FILE, STORES } how = PICK(BY_CALL, BY_CALL, BY_EARLY_FILE, BY_LATE_FILE, STORES);
    int down[2], up[2], memory = -1;
    uint64_t seen = 0;
    char token, path[32];
    CHECK(!pipe(down) && !pipe(up) && !fflush(stdout));
    pid_t child = fork();
    if (!child) {
        CHECK(read(down[0], &token, 1) == 1);
        POINT();
        CHECK(write(up[1], "", 1) == 1 && read(down[0], &token, 1) == 1);
        if (how == STORES) show($word);
        REPLACE($word);
        _exit(fflush(stdout));
    }
    sprintf(path, "/proc/%d/mem", child);
    if (how == BY_EARLY_FILE) memory = open(path, O_RDONLY);
    CHECK(write(down[1], "", 1) == 1 && read(up[0], &token, 1) == 1);
    if (how == BY_LATE_FILE) memory = open(path, O_RDONLY);
    struct iovec own = {&seen, how == STORES ? 4 : 8}, childs = {&$word, own.iov_len};
    long moved = how == BY_CALL  ? process_vm_readv(child, &own, 1, &childs, 1, 0)
                 : how == STORES ? process_vm_writev(child, &own, 1, &childs, 1, 0)
                                 : pread(memory, &seen, 8, (off_t)&$word);
    CHECK(write(down[1], "", 1) == 1);
    show_status(child);
    show(moved);
    show(seen);
    close(memory), close(down[0]), close(down[1]), close(up[0]), close(up[1]);
}

// fragment read-in-shared-space forks no-gdb
/* A process that is no thread shares all memory. */
uint64_t $word = RANDOM();
TARGETS($word)
static int $ends[2];
static uint64_t $seen;
static int $reader(void *unused) {
    char token;
    syscall(SYS_read, $ends[0], &token, 1);
    $seen = AT(uint64_t, $word, 0);
    return 0;
}
FUNCTION void $run(void) {
    static char stack[1 << 16] __attribute__((aligned(16)));
    CHECK(!pipe($ends));
    pid_t child = clone($reader, stack + sizeof stack, CLONE_VM | SIGCHLD, NULL);
    POINT();
    CHECK(write($ends[1], "", 1) == 1);
    show_status(child);
    REPLACE($word);
    show($seen);
    close($ends[0]), close($ends[1]);
}

// fragment lent-to-pipe-before-point forks no-gdb
/* The pipe holds the child's own page, so the parent reads what is there by then. */
uint64_t $word = RANDOM();
TARGETS($word)
FUNCTION void $run(void) {
    int data[2], down[2], up[2];
    uint64_t seen = 0;
    char token;
    CHECK(!pipe(data) && !pipe(down) && !pipe(up) && !fflush(stdout));
    pid_t child = fork();
    if (!child) {
        AT(uint64_t, $word, 0) = AT(uint64_t, $word, 0);
        CHECK(vmsplice(data[1], &(struct iovec){&$word, 8}, 1, 0) == 8);
        POINT();
        CHECK(write(up[1], "", 1) == 1 && read(down[0], &token, 1) == 1);
        _exit(0);
    }
    CHECK(read(up[0], &token, 1) == 1 && read(data[0], &seen, 8) == 8 && write(down[1], "", 1) == 1);
    show_status(child);
    show(seen);
    for (int end = 0; end < 2; end++) close(data[end]), close(down[end]), close(up[end]);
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
