/* Prints quicksort's input, or the gold. The C library sorts the gold, so it owes nothing to the program on trial. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int order(const void *a, const void *b) {
    uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
    return (first > second) - (first < second);
}

int main(int argc, char **argv) {
    size_t size = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
    uint32_t *numbers = size ? calloc(size, sizeof *numbers) : NULL;
    if (!numbers) {
        fputs("usage: generate input|gold SIZE > FILE\n", stderr);
        return 2;
    }
    uint64_t state = 1;
    for (size_t i = 0; i < size; i++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        numbers[i] = state >> 32;
    }
    if (strcmp(argv[1], "gold") == 0) qsort(numbers, size, sizeof *numbers, order);
    return fwrite(numbers, sizeof *numbers, size, stdout) != size || fclose(stdout);
}
