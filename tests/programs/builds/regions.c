// Two functions with OpenMP regions. Only worker threads reach `checkpoint`.
#include <omp.h>
#include <stdio.h>

__attribute__((noinline)) void checkpoint(void) { __asm__ volatile("" ::: "memory"); }
__attribute__((noinline)) void in_task(void) { __asm__ volatile("" ::: "memory"); }

__attribute__((noinline)) long relax(int n, long scale) {
    long cells[n];
    long total = 0;
#pragma omp parallel for num_threads(2) schedule(static) reduction(+ : total)
    for (int i = 0; i < n; i++) {
        volatile long mine = i + 1;
        if (i == n - 1) checkpoint();
        cells[i] = mine * scale;
        total += cells[i];
    }
    return total + cells[0];
}

__attribute__((noinline)) long gather(long seed) {
    long sum = 0;
#pragma omp parallel num_threads(2)
#pragma omp single
#pragma omp task firstprivate(seed) shared(sum)
    {
        volatile long part = seed;
        in_task();
        sum += part;
    }
    return sum;
}

int main(int count, char **arguments) {
    printf("%ld\n", relax(7 + count, 3));
    printf("%ld\n", gather(40 + count));
}
