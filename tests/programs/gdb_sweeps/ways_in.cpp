// `swept` is entered in every way that control has: by calls, returns, an exception, longjmp and a signal's handler.
// `inlined` is entered by falling into it.
#include <csetjmp>
#include <csignal>
#include <cstdio>

static std::jmp_buf back;
static volatile int total;

__attribute__((noinline)) void leave(int how) {
    if (how == 0)
        throw how;
    if (how == 1)
        std::longjmp(back, 1);
    std::raise(SIGUSR1);
}

__attribute__((always_inline)) inline void inlined(int amount) {
    if (total & 1)
        total += amount;
}

extern "C" __attribute__((noinline)) void swept(int how) {
    total += how;
    if (how == SIGUSR1)
        return;
    try {
        if (!setjmp(back))
            leave(how);
    } catch (int) {
        total += 101;
    }
}

int main() {
    std::signal(SIGUSR1, swept);
    for (int how = 0; how < 3; how++) {
        swept(how);
        inlined(how);
    }
    std::printf("%d\n", total);
}
