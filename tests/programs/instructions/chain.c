/* A check that executes `./second` if it passes. That is this file built with SECOND, and it works for a while before it
   says "granted". Link both with the section `.stage` at one address. */
#include <stdio.h>
#include <time.h>
#include <unistd.h>

int check(void), work(void);

#ifdef SECOND
__asm__(".pushsection .stage, \"ax\"\n .globl work\n work: mov $9000000, %ecx\n 1: dec %ecx\n jnz 1b\n ret\n .popsection");

int main(void) {
    while (clock() < CLOCKS_PER_SEC / 3)
        work();
    puts("granted");
}
#else
__asm__(".pushsection .stage, \"ax\"\n .globl check\n .type check, @function\n"
        "check: .fill 16, 1, 0x90\n mov $1, %eax\n xor %eax, %eax\n ret\n .size check, . - check\n .popsection");

int main(void) {
    if (check() == 1)
        execl("./second", "second", NULL);
    puts("denied");
}
#endif
