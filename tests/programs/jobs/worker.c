/* Counts to its argument, passes `point` once, and prints `result`. */
#include <stdio.h>
#include <stdlib.h>

volatile int result;

void point(void) {}

int main(int argc, char **argv) {
    for (volatile long left = argc > 1 ? atol(argv[1]) : 0; left > 0; left--) continue;
    point();
    printf("%d\n", result);
    return 0;
}
