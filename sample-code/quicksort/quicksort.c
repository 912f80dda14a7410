/* Sorts the first SIZE 32-bit numbers of a file with OpenMP tasks. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* A smaller part is not worth a task. */
enum { SMALLEST_TASK = 20000 };

/* Afterwards, nothing up to the returned index is greater than anything after it. */
static long partition(uint32_t *numbers, long low, long high) {
    uint32_t pivot = numbers[low + (high - low) / 2];
    for (long left = low, right = high;; left++, right--) {
        while (numbers[left] < pivot) left++;
        while (numbers[right] > pivot) right--;
        if (left >= right) return right;
        uint32_t held = numbers[left];
        numbers[left] = numbers[right];
        numbers[right] = held;
    }
}

static void sort(uint32_t *numbers, long low, long high) {
    while (low < high) {
        long middle = partition(numbers, low, high);
        if (middle - low >= SMALLEST_TASK) {
#pragma omp task
            sort(numbers, low, middle);
        } else {
            sort(numbers, low, middle);
        }
        low = middle + 1;
    }
}

int main(int argc, char **argv) {
    long size = argc == 5 ? atol(argv[1]) : 0;
    int threads = argc == 5 ? atoi(argv[2]) : 0;
    if (size < 1 || threads < 1) {
        fputs("usage: quicksort SIZE THREADS INPUT OUTPUT\n", stderr);
        return 2;
    }

    uint32_t *numbers = calloc(size, sizeof *numbers);
    FILE *input = fopen(argv[3], "rb");
    if (!numbers || !input || fread(numbers, sizeof *numbers, size, input) != (size_t)size) {
        fprintf(stderr, "quicksort: cannot read %ld numbers from %s\n", size, argv[3]);
        return 1;
    }
    fclose(input);

#pragma omp parallel num_threads(threads)
#pragma omp single
    sort(numbers, 0, size - 1);

    FILE *output = fopen(argv[4], "wb");
    if (!output || fwrite(numbers, sizeof *numbers, size, output) != (size_t)size || fclose(output)) {
        perror(argv[4]);
        return 1;
    }
    free(numbers);
    return 0;
}
