/* Each macro, in C or C++. Prints a line for each mark that reaches `prctl`, which print_marks.c replaces. */
#include "carolfi.h"
#include <errno.h>
#include <stddef.h>
#include <stdint.h>

static union {
    float grid[3][4];
    double cube[2][2][3];
    uint16_t halves[6];
    long long wide[2];
    signed char narrow[2];
} all;

int main(int one, char **arguments) {
    const double *constant = all.cube[0][0];
    const void *untyped = &all;
    size_t rows = 3;
    int names = 0, pointers = 0, lengths = 0;
    (void)arguments;
    errno = EDOM;
    CAROLFI_EXPOSE("grid", all.grid, rows, 4);
    CAROLFI_EXPOSE("cube", all.cube, 2, 2, 3);
    CAROLFI_EXPOSE("constant", constant + 1, 5);
    CAROLFI_EXPOSE("unsigned", all.halves, 6);
    CAROLFI_EXPOSE("wide", all.wide, 2);
    CAROLFI_EXPOSE((names++, "once"), (pointers++, all.narrow + 0), (lengths++, 2));
    CAROLFI_EXPOSE_AS("brain", all.halves, CAROLFI_BFLOAT16, 2, 3);
    CAROLFI_EXPOSE_AS("untyped", untyped, CAROLFI_FLOAT16, 6);
    CAROLFI_EXPOSE_STRIDED("column", &all.grid[2][1], rows, -16);
    CAROLFI_EXPOSE_STRIDED_AS("both", all.halves, CAROLFI_FLOAT16, 3, sizeof *all.halves, 2, 6);
    if (one)
        CAROLFI_WINDOW_BEGIN();
    else
        CAROLFI_EXPOSE("never", all.grid, 1);
    CAROLFI_WINDOW_END();
    CAROLFI_WITHDRAW("grid");
    return errno != EDOM || names * pointers * lengths != 1;
}
