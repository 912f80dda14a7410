#include <sys/time.h>
#include <sys/timerfd.h>

static int64_t nanoseconds(clockid_t clock) {
    struct timespec now;
    CHECK(!clock_gettime(clock, &now));
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

// fragment monotonic-clock plain
FUNCTION void $run(void) {
    clockid_t clock = PICK(CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW, CLOCK_BOOTTIME);
    int64_t before = nanoseconds(clock);
    POINT();
    show(nanoseconds(clock) >= before);
}

// fragment cpu-clock plain
FUNCTION void $run(void) {
    clockid_t clock = PICK(CLOCK_PROCESS_CPUTIME_ID, CLOCK_THREAD_CPUTIME_ID);
    int64_t before = nanoseconds(clock);
    POINT();
    show(nanoseconds(clock) >= before);
}

// fragment resource-usage plain
FUNCTION void $run(void) {
    struct rusage before, after;
    getrusage(RUSAGE_SELF, &before);
    POINT();
    getrusage(RUSAGE_SELF, &after);
    show(after.ru_minflt >= before.ru_minflt && !timercmp(&after.ru_utime, &before.ru_utime, <));
}

// fragment pending-alarm
FUNCTION void $run(void) {
    alarm(10000);
    POINT();
    show(alarm(0) > 0);
}

// fragment interval-timer
uint16_t *$view;
TARGETS($view, *$view)
FUNCTION void $run(void) {
    static struct itimerval wanted = {.it_interval.tv_sec = BETWEEN(1, 999), .it_value.tv_sec = 10000};
    struct itimerval found;
    int kind = PICK(ITIMER_REAL, ITIMER_VIRTUAL, ITIMER_PROF);
    __auto_type viewed = $view = (uint16_t *)&wanted.it_interval.tv_sec;
    POINT();
    setitimer(kind, &wanted, NULL);
    REPLACE(*viewed);
    POINT();
    setitimer(kind, &(struct itimerval){0}, &found);
    show(found.it_interval.tv_sec);
}

// fragment posix-timer
FUNCTION void $run(void) {
    timer_t timer;
    CHECK(!timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_NONE}, &timer));
    POINT();
    show_result(timer_delete(timer));
}

// fragment timer-descriptor sleeps
FUNCTION void $run(void) {
    uint64_t expirations;
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = BETWEEN(1, 5) * 1000000}, NULL);
    POINT();
    show_result(read(timer, &expirations, sizeof expirations));
    close(timer);
}

// fragment sleep sleeps
FUNCTION void $run(void) {
    struct timespec length = {.tv_nsec = BETWEEN(1, 15) * 1000000};
    POINT();
    show_result(PICK(nanosleep(&length, NULL), pselect(0, NULL, NULL, NULL, &length, NULL)));
}

// fragment printed-clock plain
FUNCTION void $run(void) {
    int64_t before = nanoseconds(PICK(CLOCK_REALTIME, CLOCK_MONOTONIC));
    int log = open("/dev/null", O_WRONLY);
    POINT();
    dprintf(log, "from %ld to %ld\n", before, nanoseconds(CLOCK_MONOTONIC));
    close(log);
}

// fragment passing-timer
/* It runs at the second point only. */
FUNCTION void $run(void) {
    struct itimerval left;
    int kind = PICK(ITIMER_REAL, ITIMER_VIRTUAL, ITIMER_PROF);
    alarm(10000);
    alarm(0);
    POINT();
    setitimer(kind, &(struct itimerval){.it_value.tv_sec = 10000}, &left);
    show(timerisset(&left.it_value));
    POINT();
    setitimer(kind, &(struct itimerval){0}, &left);
    show(timerisset(&left.it_value));
    POINT();
    show(alarm(0));
}
