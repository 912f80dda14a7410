/* Frees an exposed block that it never reads, and prints what it then stores in the same memory. */
#include <stdio.h>
#include <stdlib.h>

#include "../../../include/carolfi.h"

int main(void) {
    long *unread = calloc(200, sizeof(long));
    CAROLFI_EXPOSE("unread", unread + 8, 100);
    CAROLFI_WINDOW_BEGIN();
    for (volatile long turn = 0; turn < 1000000; turn++) {}
    CAROLFI_WINDOW_END();
    void *volatile old = unread;
    free(unread);
    volatile long *next = malloc(200 * sizeof(long));
    if (next != old) abort();
    long all = 0;
    for (int i = 0; i < 200; i++) next[i] = 0;
    for (int i = 0; i < 200; i++) all |= next[i];
    printf("%ld\n", all);
}
