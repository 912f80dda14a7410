// The line table credits code of `work` to a system header, as optimisers' tables do.
#include <stdio.h>
volatile long total;

static void work(void) {
    total = 1;
#line 100 "/usr/include/borrowed.h"
    for (long i = 0; i < 30000000; i++) total += i;
#line 10 "credited.c"
}

int main(void) { work(), printf("%ld\n", total); }
