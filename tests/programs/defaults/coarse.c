/* Prints a result, and a duration in whole seconds, which is 0 in nearly every baseline. */
#include <stdio.h>
#include <time.h>

volatile unsigned long sum;

int main(void) {
    time_t start = time(NULL);
    for (unsigned long i = 0; i < 5000000; i++) sum += i;
    printf("sum %lu, elapsed %ld s\n", sum, (long)(time(NULL) - start));
}
