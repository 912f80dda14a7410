/* Prints `hidden`, which it reads only through /proc/self/mem. No watchpoint sees that. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

uint64_t hidden = 7;

static void work(void) {
    for (volatile long round = 0; round < 1000; round++) {}
}

int main(void) {
    uint64_t seen = 0;
    int memory = open("/proc/self/mem", O_RDONLY);
    work();
    if (pread(memory, &seen, sizeof seen, (off_t)(uintptr_t)&hidden) != sizeof seen) return 1;
    printf("%lu\n", seen);
    return 0;
}
