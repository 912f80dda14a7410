/* Exposes buffers of 48 bytes each, and prints what has changed after a window. Nothing here writes to them, so
 * only the marks keep an optimiser from folding the comparisons. */
#include "carolfi.h"
#include <stdio.h>
#include <string.h>

static float grid[3][4];

static inline void show(const char *name, int row, int column, const void *element, size_t size) {
    unsigned long long bits = 0;
    memcpy(&bits, element, size);
    if (bits && column < 0)
        printf("%s[%d] %llx\n", name, row, bits);
    else if (bits)
        printf("%s[%d][%d] %llx\n", name, row, column, bits);
}

int main(void) {
    double local[6] = {0};
    uint16_t halves[4][6] = {{0}};
    int withdrawn[100] = {0};
    CAROLFI_EXPOSE("grid", grid, 3, 4);
    CAROLFI_EXPOSE_STRIDED("reversed", &local[5], 6, -8);
    CAROLFI_EXPOSE_STRIDED_AS("transposed", halves, CAROLFI_BFLOAT16, 6, 2, 4, 12);
    CAROLFI_EXPOSE("withdrawn", withdrawn, 100);
    CAROLFI_WITHDRAW("withdrawn");
    CAROLFI_WINDOW_BEGIN();
    for (volatile int step = 0; step < 20000000; step++) {
    }
    CAROLFI_WINDOW_END();
    for (int at = 0; at < 12; at++)
        show("grid", at / 4, at % 4, &grid[at / 4][at % 4], 4);
    for (int at = 0; at < 6; at++)
        show("reversed", at, -1, &local[5 - at], 8);
    for (int at = 0; at < 24; at++)
        show("transposed", at % 6, at / 6, &halves[at / 6][at % 6], 2);
    puts("end");
    return 0;
}
