// In a worker thread, a template calls an inlined function that calls `step`. All three have a `level`.
#include <cstdio>
#include <thread>
#include <vector>

struct Grid {
    std::vector<double> cells = std::vector<double>(1, 1.0);
};

__attribute__((noinline)) void step(int level) { asm volatile("" ::"r"(level) : "memory"); }

__attribute__((always_inline)) inline void sweep(Grid &inner) {
    volatile int level = 2, in_inlined = 20;
    step(level + 1);
    std::printf("%d %g\n", in_inlined, inner.cells[0]);
}

template <class A, class B> __attribute__((noinline)) void solve(Grid &grid) {
    volatile int level = 1, in_template = 10;
    sweep(grid);
    std::printf("%d %d\n", level, in_template);
}

int main() {
    std::thread([] {
        Grid local;
        solve<int, double>(local);
    }).join();
}
