/* Work that tempts an injector to stop at unfair moments.
 *
 *   tempting MEGABYTES ROUNDS   rewrites that much memory in each round, and prints how far it was (0 to 999) when `stamp` changed
 *   tempting 0 ROUNDS           makes a system call in each, between short computations
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

volatile long stamp;

static void call_kernel(void) {
    long result = SYS_getppid;
    __asm__ volatile("syscall" : "+a"(result) : : "rcx", "r11");
}

static void compute(void) {
    for (volatile int round = 0; round < 300; round++) {}
}

static long sweep(char *memory, long size, long rounds) {
    const long piece = 1 << 16;
    long seen = -1;
    for (long done = 0; done < rounds * size; done += piece) {
        for (long at = done % size, end = at + piece; at < end; at += 32) memory[at]++;
        if (seen < 0 && stamp) seen = done * 1000 / (rounds * size);
    }
    return seen;
}

int main(int argc, char **argv) {
    long size = atol(argv[1]) << 20, rounds = atol(argv[argc - 1]);
    if (size) return printf("stamp %ld\n", sweep(memset(malloc(size), 1, size), size, rounds)) < 0;
    for (long round = 0; round < rounds; round++) call_kernel(), compute();
    return 0;
}
