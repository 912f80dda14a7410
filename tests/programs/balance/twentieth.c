/* `vital` is live in one of the 20 calls of `spin`, and each fault in it is an SDC. In the others `idle` is, which is never read. */
#include <stdio.h>

static void spin(void) {
    for (volatile long round = 0; round < ROUNDS; round++) {}
}

static void common(void) {
    volatile long idle = 1;
    spin();
}

static long rare(void) {
    volatile long vital = 2;
    spin();
    return vital;
}

int main(void) {
    long result = 0;
    for (int call = 0; call < 20; call++) {
        if (call == 7) result = rare();
        else common();
    }
    printf("%ld\n", result);
}
