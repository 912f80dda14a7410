/* Each point is a landmark of the golden trace. By the next one, all that is left of a fault in `$gate` is a state that
 * the program's variables do not show. The state is read only after further points. */
#define BLOCK_SIGNAL(how) sigprocmask(how, &(sigset_t){{1 << (SIGUSR2 - 1)}}, NULL)

// fragment trace-in-file plain
volatile uint8_t $gate;
TARGETS($gate)
FUNCTION void $run(void) {
    int file = create("$data");
    CHECK(write(file, "abcdef", 6) == 6 && lseek(file, 2, SEEK_SET) == 2);
    POINT();
    if ($gate & 0x3c)
        PICK(lseek(file, 1, SEEK_CUR), pwrite(file, "x", 1, 5), ftruncate(file, 5), fcntl(file, F_SETFL, O_APPEND));
    $gate = 0;
    POINT();
    POINT();
    char content[16] = {0};
    CHECK(write(file, "y", 1) == 1 && pread(file, content, sizeof content, 0) > 0);
    show_bytes(content, sizeof content);
    POINT();
    close(file);
    unlink("$data");
}

// fragment trace-in-skipped-write plain
volatile uint8_t $gate;
TARGETS($gate)
FUNCTION void $run(void) {
    fflush(stdout);
    POINT();
    if (!($gate & 0x3c)) CHECK(write(1, "a\n", 2) == 2);
    else PICK(;, CHECK(write(1, "b\n", 2) == 2);)
    $gate = 0;
    POINT();
    POINT();
}

// fragment trace-in-mapping plain
volatile uint8_t $gate;
TARGETS($gate)
FUNCTION void $run(void) {
    char *pages = map(2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    pages[0] = 1;
    POINT();
    if ($gate & 0x3c) PICK(madvise(pages, PAGE, MADV_DONTNEED), pages[PAGE] = 1, mprotect(pages, PAGE, PROT_NONE));
    $gate = 0;
    POINT();
    POINT();
    show(AT(char, *pages, 0) + 2 * AT(char, *pages, PAGE));
    munmap(pages, 2 * PAGE);
}

// fragment trace-in-signal-mask plain
volatile uint8_t $gate;
TARGETS($gate)
FUNCTION void $run(void) {
    sigset_t blocked;
    POINT();
    if ($gate & 0x3c) BLOCK_SIGNAL(SIG_BLOCK);
    $gate = 0;
    POINT();
    POINT();
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    show(sigismember(&blocked, SIGUSR2));
    BLOCK_SIGNAL(SIG_UNBLOCK);
}

// fragment trace-in-limit plain
/* The raw call, for which a checkpoint has no other reason to stop. */
volatile uint8_t $gate;
TARGETS($gate)
FUNCTION void $run(void) {
    struct rlimit usual, none;
    CHECK(!getrlimit(RLIMIT_NOFILE, &usual));
    none = (struct rlimit){0, usual.rlim_max};
    POINT();
    PICK(if ($gate & 0x3c) syscall(SYS_setrlimit, RLIMIT_NOFILE, &none);,
         syscall(SYS_setrlimit, RLIMIT_NOFILE, $gate & 0x3c ? &none : &usual);)
    $gate = 0;
    POINT();
    POINT();
    int file = open("/dev/null", O_RDONLY);
    show(file < 0);
    close(file);
    syscall(SYS_setrlimit, RLIMIT_NOFILE, &usual);
}

// fragment trace-in-rounding plain
volatile uint8_t $gate;
TARGETS($gate)
FUNCTION void $run(void) {
    static volatile double one = 1, three = 3;
    static volatile long double long_one = 1;
    POINT();
    if ($gate & 0x3c) PICK(__builtin_ia32_ldmxcsr(0x5f80), ({ __asm__ volatile("fldcw %0" : : "m"((uint16_t){0x77f})); }));
    $gate = 0;
    POINT();
    POINT();
    printf("%a %La\n", one / three, long_one / three);
    __builtin_ia32_ldmxcsr(0x1f80);
    __asm__ volatile("fninit" : : : "memory");
}

// fragment read-after-landmarks plain
uint64_t $values[4] = {RANDOM(), RANDOM(), RANDOM(), RANDOM()};
TARGETS($values[i])
FUNCTION void $run(void) {
    static volatile uint64_t copy;
    POINT();
    copy = AT(uint64_t, $values, 0);
    AT(uint64_t, $values, 0) = 1;
    AT(uint16_t, $values, BETWEEN(8, 14)) = 2;
    POINT();
    (void)AT(uint64_t, $values, 16);
    AT(uint32_t, $values, 16) = 3;
    POINT();
    show(PICK(copy, AT(uint8_t, copy, 1), 0));
    show(PICK(AT(uint64_t, $values, 8), AT(uint32_t, $values, 10)));
    show(AT(uint64_t, $values, 16));
    POINT();
}
