/* Exposes buffers of several types and layouts, and prints each element that is not 0 with its bits. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "../../../include/carolfi.h"

float weights[12][10];
double matrix[6][10];
uint16_t brain[30], half[30];
int8_t bytes[60];

__attribute__((noipa)) void work(void) {
    for (volatile long turn = 0; turn < 1000000; turn++) {}
}

#define SHOW(element, ...)                       \
    do {                                         \
        uint64_t bits = 0;                       \
        memcpy(&bits, &element, sizeof element); \
        if (bits) printf(__VA_ARGS__), printf(" %lx\n", bits); \
    } while (0)

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    if (!strcmp(mode, "overlapping")) CAROLFI_EXPOSE_STRIDED("sliding", bytes, 10, 1, 10, 1);
    if (!strcmp(mode, "shared")) {
        int *mapped = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        CAROLFI_EXPOSE("mapped", mapped, 1024);
    } else if (strcmp(mode, "none")) {
        CAROLFI_EXPOSE("fc.weight", weights, 12, 10);
        CAROLFI_EXPOSE("tied", weights, 120);
        /* Every other column from the last to the first, transposed. */
        CAROLFI_EXPOSE_STRIDED("view", &matrix[0][9], 5, -16, 6, 80);
        CAROLFI_EXPOSE_AS("brain", brain, CAROLFI_BFLOAT16, 30);
        CAROLFI_EXPOSE_AS("half", half, CAROLFI_FLOAT16, 30);
        CAROLFI_EXPOSE("bytes", (int8_t *)matrix, 8);
        CAROLFI_EXPOSE("bytes", bytes, 60);
        CAROLFI_EXPOSE("withdrawn", matrix, 60);
        CAROLFI_WITHDRAW("withdrawn");
    }
    CAROLFI_WINDOW_BEGIN();
    work();
    CAROLFI_WINDOW_END();
    for (int i = 0; i < 120; i++) SHOW(weights[i / 10][i % 10], "fc.weight[%d][%d]", i / 10, i % 10);
    for (int i = 0; i < 60; i++) SHOW(matrix[i / 10][i % 10], i % 2 ? "view[%d][%d]" : "gap", (9 - i % 10) / 2, i / 10);
    for (int i = 0; i < 30; i++) SHOW(brain[i], "brain[%d]", i);
    for (int i = 0; i < 30; i++) SHOW(half[i], "half[%d]", i);
    for (int i = 0; i < 60; i++) SHOW(bytes[i], "bytes[%d]", i);
    puts("done");
}
