/* A fault in `kept` is an SDC, and one in `pad` is masked, though it is read. lying_host.c damages `mark`.
 * Build it with -no-pie -Wl,--section-start=.mark=0x10000000 */
#include <stdio.h>

volatile long kept = 1, pad = 1;
__attribute__((section(".mark"))) volatile char mark = 'a';

void work(void) {
    volatile double sum = 0;
    for (long i = 0; i < 15000000; i++) sum += pad != 0;
}

int main(void) {
    work();
    printf("%ld %c\n", kept, mark);
}
