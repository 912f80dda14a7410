#include <linux/futex.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/select.h>
#include <sys/utsname.h>

// fragment ioctl-argument
int32_t $switch;
TARGETS($switch)
FUNCTION void $run(void) {
    int file = open("input.dat", O_RDONLY);
    POINT();
    show_result(ioctl(file, FIONBIO, &$switch));
    REPLACE($switch);
    show(fcntl(file, F_GETFL) & O_NONBLOCK);
    close(file);
}

// fragment ioctl-result plain
int32_t $unread[2] = {7, 8};
TARGETS($unread[i])
FUNCTION void $run(void) {
    int file = open("input.dat", O_RDONLY);
    POINT();
    show_result(ioctl(file, FIONREAD, $unread));
    POINT();
    show_bytes($unread, sizeof $unread);
    close(file);
}

// fragment fcntl-argument
int16_t *$view;
TARGETS($view, *$view)
FUNCTION void $run(void) {
    static struct flock query = {.l_type = F_RDLCK};
    int file = create("$data");
    __auto_type viewed = $view = &query.l_whence;
    POINT();
    show_result(fcntl(file, PICK(F_GETLK, F_OFD_GETLK), &query));
    REPLACE(*viewed);
    close(file);
    show_and_remove("$data");
}

// fragment stat-result plain
int64_t *$view;
TARGETS($view, *$view)
FUNCTION void $run(void) {
    static struct stat status;
    $view = &status.st_size;
    POINT();
    show_result(stat(PICK("input.dat", "missing"), &status));
    POINT();
    show(status.st_size);
}

// fragment poll plain
uint8_t *$view;
TARGETS($view, *$view)
FUNCTION void $run(void) {
    static struct pollfd request = {.events = POLLIN};
    request.fd = open("input.dat", O_RDONLY);
    __auto_type viewed = $view = (uint8_t *)&request.events;
    POINT();
    show_result(PICK(poll(&request, 1, 0), ppoll(&request, 1, &(struct timespec){0}, NULL)));
    REPLACE(*viewed);
    show(request.revents);
    close(request.fd);
}

// fragment select plain
uint8_t *$view;
TARGETS($view, *$view)
FUNCTION void $run(void) {
    static fd_set set;
    int file = open("input.dat", O_RDONLY);
    CHECK(dup2(file, 48) == 48 && !close(file));
    FD_SET(48, &set);
    __auto_type viewed = $view = (uint8_t *)&set + 6;
    POINT();
    show_result(select(56, &set, NULL, NULL, &(struct timeval){0}));
    REPLACE(*viewed);
    close(48);
}

// fragment futex-word plain
enum { $expected = BETWEEN(0, 999) };
uint32_t $word = $expected;
TARGETS($word)
FUNCTION void $run(void) {
    POINT();
    show_result(syscall(SYS_futex, &$word, FUTEX_WAIT_PRIVATE, $expected, &(struct timespec){.tv_nsec = 1}));
    REPLACE($word);
}

// fragment sleep-length plain
/* The upper half of the nanoseconds: a fault there makes the length invalid, and never long. */
uint32_t *$view;
TARGETS($view, *$view)
FUNCTION void $run(void) {
    static struct timespec length = {.tv_nsec = 1000};
    __auto_type viewed = $view = (uint32_t *)&length.tv_nsec + 1;
    POINT();
    show_result(PICK(syscall(SYS_nanosleep, &length, NULL), nanosleep(&length, NULL)));
    REPLACE(*viewed);
}

// fragment signal-mask plain
/* The byte with the signals 41 to 48. */
uint8_t *$view;
TARGETS($view, *$view)
FUNCTION void $run(void) {
    static uint64_t wanted = (uint64_t)BETWEEN(0, 255) << 40;
    uint64_t old, found;
    __auto_type viewed = $view = (uint8_t *)&wanted + 5;
    POINT();
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &wanted, &old, 8);
    REPLACE(*viewed);
    POINT();
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &old, &found, 8);
    show(found);
}

// fragment signal-action plain
uint8_t *$view;
TARGETS($view, *$view)
FUNCTION void $run(void) {
    static uint64_t action[4] = {(uint64_t)SIG_IGN};
    uint64_t old[4], found[4];
    __auto_type viewed = $view = (uint8_t *)&action[3] + BETWEEN(4, 7);
    POINT();
    syscall(SYS_rt_sigaction, SIGUSR2, action, old, 8);
    REPLACE(*viewed);
    POINT();
    syscall(SYS_rt_sigaction, SIGUSR2, old, found, 8);
    show_bytes(found, sizeof found);
}

// fragment resource-limit plain
uint8_t *$view;
TARGETS($view, *$view)
FUNCTION void $run(void) {
    static struct rlimit wanted;
    struct rlimit old, found;
    getrlimit(RLIMIT_NOFILE, &old);
    wanted = (struct rlimit){512 + BETWEEN(0, 255), old.rlim_max};
    __auto_type viewed = $view = (uint8_t *)&wanted.rlim_cur;
    POINT();
    show_result(setrlimit(RLIMIT_NOFILE, &wanted));
    REPLACE(*viewed);
    POINT();
    prlimit(0, RLIMIT_NOFILE, &old, &found);
    show(found.rlim_cur);
}

// fragment process-name
uint8_t (*$view)[8];
TARGETS($view, (*$view)[i])
FUNCTION void $run(void) {
    static char name[16] = "renamed-one";
    char old[16], found[16] = {0};
    __auto_type viewed = $view = (void *)name;
    prctl(PR_GET_NAME, old);
    POINT();
    prctl(PR_SET_NAME, name);
    REPLACE(*viewed);
    prctl(PR_GET_NAME, found);
    prctl(PR_SET_NAME, old);
    show_bytes(found, sizeof found);
}

// fragment kernel-results plain
uint8_t *$view;
TARGETS($view, *$view)
FUNCTION void $run(void) {
    static struct utsname names;
    uint64_t noise;
    cpu_set_t cores;
    $view = (uint8_t *)&names.sysname[BETWEEN(0, 4)];
    POINT();
    PICKS(3, show_result(getrandom(&noise, 8, 0));, sched_yield();,
             show_result(sched_getaffinity(0, sizeof cores, &cores));,
             show(getuid() == geteuid());)
    uname(&names);
    POINT();
    show_bytes(names.sysname, 5);
}

// fragment creation-mask plain
FUNCTION void $run(void) {
    mode_t old = umask(BETWEEN(0, 63));
    POINT();
    show(umask(old));
}

// fragment rounding-mode plain
FUNCTION void $run(void) {
    unsigned old = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(old | BETWEEN(1, 3) << 13);
    POINT();
    show(__builtin_ia32_stmxcsr() >> 13);
    __builtin_ia32_ldmxcsr(old);
}
