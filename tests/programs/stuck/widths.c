/* As many bytes of each width, and a variable that an optimiser keeps in a register. */
#include <stdio.h>

unsigned char narrow[4096];
unsigned short middle[2048];
unsigned long wide[512];

__attribute__((noinline)) void ready(long number) { __asm__ volatile("" : "+r"(number)); }

int main(int count, char **arguments) {
    ready(count);
    printf("%lu\n", narrow[count] + middle[count] + wide[count]);
}
