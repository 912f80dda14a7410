// A deque, whose iterators point into its blocks, and a slot that still holds the last iteration's pointer.
#include <cstdio>
#include <deque>

struct Queue { std::deque<double> waiting = std::deque<double>(1000); } queue;
double *kept;

void ready() {}

int main() {
    for (int round = 0; round < 2; round++) {
        ready();
        double *late = new double[100]();
        kept = late;
    }
    std::printf("%g\n", queue.waiting[500] + *kept);
}
