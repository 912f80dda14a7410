/* Optimised for Thumb, `bump` and `drop` are one conditional instruction each, in one IT block of `scale`. */
#include <stdio.h>

static inline int bump(int value) {
    return value + 5;
}

static inline int drop(int value) {
    return value - 7;
}

__attribute__((noipa)) int scale(int factor, int value) {
    if (factor > 3)
        value = bump(value);
    else
        value = drop(value);
    return value * factor;
}

int main(void) {
    int bumped = scale(4, 1);
    printf("%d %d\n", bumped, scale(2, 1));
    return 0;
}
