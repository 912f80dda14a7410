/* Spends nearly all its time in memset, where a flip in `kept` is an SDC. */
#include <stdio.h>
#include <string.h>

static char block[1 << 16];

int main(void) {
    volatile long kept = 5;
    for (int i = 0; i < 30000; i++) memset(block, i, sizeof block);
    printf("%ld\n", kept);
}
