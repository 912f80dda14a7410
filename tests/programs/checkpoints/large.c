/* Has this many MiB resident in a much larger reservation, and reads no clock: large MIB ROUNDS */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

volatile long pad;

int main(int argc, char **argv) {
    size_t bytes = atol(argv[1]) << 20;
    char *cells = mmap(NULL, 8L << 40, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    volatile double sum = 0;
    for (size_t at = 0; at < bytes; at += 4096) cells[at] = 1;
    for (long i = atol(argv[2]); i > 0; i--) sum += 1 + pad * 0;
    printf("%d\n", cells[bytes - 4096]);
}
