/* Reads r12 all the time, and keeps only its lowest bit. It never sets it anew, so no other proof can settle a fault.
   No instruction takes another of its bits, so the outcome is the same wherever a stop falls in the loop. */
#include <stdio.h>

int main(void) {
    long sum = 0, rounds = 60000000;
    __asm__ volatile("mov $1, %%r12d\n"
                     "1: and $1, %%r12\n"
                     "bt $0, %%r12\n"
                     "adc $0, %0\n"
                     "imul $3, %0, %0\n"
                     "dec %1\n"
                     "jnz 1b"
                     : "+r"(sum), "+r"(rounds)
                     :
                     : "r12", "cc");
    printf("%ld\n", sum);
}
