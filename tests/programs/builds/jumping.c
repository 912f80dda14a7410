// GCC folds these two into one, and leaves a jump in place of the second.
#include <stdio.h>

__attribute__((noinline)) void checkpoint(void) { __asm__ volatile("" ::: "memory"); }

#define SHOW(divisor) if (sum % divisor == 2) printf("%d: %ld\n", divisor, sum);
#define COUNT \
    volatile long sum = 0; \
    for (long i = 0; i < n; i++) { sum += i * i; checkpoint(); SHOW(11) SHOW(13) SHOW(17) SHOW(19) } \
    return sum;

long count_apples(long n) { COUNT }
long count_pears(long n) { COUNT }

int main(int count, char **arguments) { printf("%ld\n", count_apples(count + 2) + count_pears(count + 4)); }
