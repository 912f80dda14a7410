#include <setjmp.h>
#include <sys/signalfd.h>
#include <sys/time.h>

static sigset_t change_mask(int how, int number) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    sigprocmask(how, &set, NULL);
    return set;
}

// fragment read-by-handler
uint64_t $word = RANDOM();
TARGETS($word)
static char $stack[1 << 16];
FUNCTION void $handler(int number) {
    POINT();
    show($word);
}
FUNCTION void $run(void) {
    sigaltstack(&(stack_t){.ss_sp = $stack, .ss_size = sizeof $stack}, NULL);
    handle(SIGUSR1, $handler, PICK(0, SA_ONSTACK));
    POINT();
    PICK(raise(SIGUSR1), kill(getpid(), SIGUSR1));
    $word = 0;
}

// fragment pending-signal
static volatile int $deliveries;
FUNCTION void $handler(int number) { $deliveries++; }
FUNCTION void $run(void) {
    int number = PICK(SIGUSR1, SIGRTMIN + 1);
    handle(number, $handler, 0);
    change_mask(SIG_BLOCK, number);
    raise(number);
    raise(number);
    POINT();
    change_mask(SIG_UNBLOCK, number);
    show($deliveries);
}

// fragment signal-descriptor
uint32_t $payload = BETWEEN(0, 999);
TARGETS($payload)
FUNCTION void $run(void) {
    struct signalfd_siginfo info = {0};
    sigset_t set = change_mask(SIG_BLOCK, SIGUSR1);
    int file = signalfd(-1, &set, SFD_NONBLOCK);
    POINT();
    sigqueue(getpid(), SIGUSR1, (union sigval){.sival_int = $payload});
    POINT();
    show_result(read(file, &info, sizeof info));
    show(info.ssi_int);
    close(file);
    change_mask(SIG_UNBLOCK, SIGUSR1);
}

// fragment recovered-fault
uint8_t $index = BETWEEN(0, 255);
TARGETS($index)
static sigjmp_buf $back;
FUNCTION void $handler(int number) { siglongjmp($back, 1); }
FUNCTION void $run(void) {
    volatile char *pages = map(2 * PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    mprotect((char *)pages + PAGE, PAGE, PROT_NONE);
    handle(SIGSEGV, $handler, 0);
    POINT();
    if (sigsetjmp($back, 1)) show(1);
    else show(pages[__builtin_parity($index) * PAGE]);
    handle(SIGSEGV, SIG_DFL, 0);
}

// fragment ticking-timer
uint64_t $word = RANDOM();
TARGETS($word)
FUNCTION void $handler(int number) { (void)AT(uint64_t, $word, 0); }
FUNCTION void $run(void) {
    handle(SIGALRM, $handler, SA_RESTART);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    POINT();
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    show($word & RANDOM());
}

// fragment signal-timeout sleeps
FUNCTION void $run(void) {
    sigset_t set = change_mask(SIG_BLOCK, SIGUSR1);
    POINT();
    show_result(sigtimedwait(&set, NULL, &(struct timespec){.tv_nsec = 20000000}));
    change_mask(SIG_UNBLOCK, SIGUSR1);
}

// fragment blocked-trap no-gdb
FUNCTION void $handler(int number) {}
FUNCTION void $run(void) {
    struct sigaction action;
    sigset_t mask;
    handle(SIGTRAP, $handler, 0);
    change_mask(SIG_BLOCK, SIGTRAP);
    POINT();
    POINT();
    sigprocmask(SIG_BLOCK, NULL, &mask);
    sigaction(SIGTRAP, NULL, &action);
    show(sigismember(&mask, SIGTRAP));
    show(action.sa_handler == $handler);
    change_mask(SIG_UNBLOCK, SIGTRAP);
}

// fragment handler-that-never-runs plain
uint64_t $word = RANDOM();
TARGETS($word)
FUNCTION void $handler(int number) { show($word); }
FUNCTION void $run(void) {
    struct sigaction action;
    int number = PICK(SIGINT, SIGTERM, SIGALRM, SIGCHLD);
    handle(number, $handler, PICK(0, SA_RESTART, SA_RESETHAND));
    POINT();
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, &action);
    show(action.sa_handler == $handler);
    show(action.sa_flags);
}
