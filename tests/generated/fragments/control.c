#include <setjmp.h>
#include <ucontext.h>

// fragment long-jump plain
uint32_t $skipped = BETWEEN(0, 999), $replaced = 1;
TARGETS($skipped, $replaced)
static jmp_buf $back;
FUNCTION void $leave(int depth) {
    if (depth) $leave(depth - 1);
    else POINT(), $replaced = 2, PICK(longjmp, _longjmp)($back, 1);
    $skipped = 0;
}
FUNCTION void $run(void) {
    if (!setjmp($back)) $leave(BETWEEN(0, 20));
    POINT();
    show($skipped + $replaced);
}

// fragment coroutine plain no-gdb
uint64_t $passed = RANDOM();
TARGETS($passed)
static ucontext_t $caller, $callee;
static char $stack[1 << 16];
FUNCTION void $resume(void) {
    POINT();
    show($passed & RANDOM());
    $passed = 5;
    swapcontext(&$callee, &$caller);
    show($passed);
}
FUNCTION void $run(void) {
    getcontext(&$callee);
    $callee.uc_stack = (stack_t){.ss_sp = $stack, .ss_size = sizeof $stack};
    $callee.uc_link = &$caller;
    makecontext(&$callee, $resume, 0);
    swapcontext(&$caller, &$callee);
    POINT();
    swapcontext(&$caller, &$callee);
}

// fragment exit-handler plain
uint16_t $late = BETWEEN(0, 999);
TARGETS($late)
FUNCTION void $at_exit(void) { show($late); }
FUNCTION void $run(void) {
    POINT();
    atexit($at_exit);
}

// fragment guard plain
enum { $right = BETWEEN(0, 999) };
uint32_t $guard = $right;
TARGETS($guard)
FUNCTION void $run(void) {
    POINT();
    if ($guard != $right) PICK(abort(), exit(BETWEEN(1, 90)), __builtin_trap(), *(volatile int *)8 = 0);
    POINT();
}

// fragment faulting-read plain
/* The division faults on the value, and so fires no watchpoint. */
uint8_t $divisor = 1 << BETWEEN(0, 7);
TARGETS($divisor)
FUNCTION void $run(void) {
    uint16_t value = 255;
    POINT();
    __asm__ volatile("divb %1" : "+a"(value) : "m"($divisor) : "cc");
    show(value);
}

// fragment indirect-call plain
uint8_t $choice = BETWEEN(0, 255);
TARGETS($choice)
FUNCTION void $first(void) { show(1); }
FUNCTION void $second(void) { show(2); }
FUNCTION void $run(void) {
    static void (*const table[])(void) = {$first, $second, $second, $first};
    POINT();
    table[$choice % 4]();
    $choice = 0;
    POINT();
}

// fragment generated-code plain
/* The fault is in the constant of `mov $constant, %eax; ret`, which only an instruction fetch reads. */
uint32_t *$view;
TARGETS($view, *$view)
FUNCTION void $run(void) {
    uint8_t *code = map(PAGE, PROT_READ | PROT_WRITE | PICK(0, PROT_EXEC), MAP_PRIVATE | MAP_ANONYMOUS, -1);
    memcpy(code + 3, "\xb8\x2a\0\0\0\xc3", 6);
    __auto_type viewed = $view = (uint32_t *)(code + 4);
    POINT();
    CHECK(!mprotect(code, PAGE, PROT_READ | PROT_EXEC));
    show(((uint32_t (*)(void))(code + 3))());
    mprotect(code, PAGE, PROT_READ | PROT_WRITE);
    REPLACE(*viewed);
    $view = NULL;
    munmap(code, PAGE);
}
