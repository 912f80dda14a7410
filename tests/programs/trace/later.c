/* A fault in `gate` is gone after its round, and shows only much later: later HOW */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

volatile uint64_t gate;

#define SPIN(name)                                                                             \
    __attribute__((noipa)) void name(long turns) {                                             \
        __asm__ volatile("1: imul %%rax, %%rax; dec %0; jnz 1b" : "+r"(turns) : : "rax", "memory"); \
    }
SPIN(early)
SPIN(late)

int main(int argc, char **argv) {
    const char *how = argv[1];
    /* So many that runs no longer stop for them. */
    for (int call = 0; !strcmp(how, "timer") && call < 300; call++) setitimer(ITIMER_VIRTUAL, &(struct itimerval){0}, NULL);
    int second = open(argv[0], O_RDONLY), first = open(argv[0], O_RDONLY);
    for (int round = 0; round < 80; round++) {
        (round < 20 ? early : late)(1000000);
        if (gate && !strcmp(how, "limit")) syscall(SYS_setrlimit, RLIMIT_NOFILE, &(struct rlimit){0, 0});
        if (gate && !strcmp(how, "duplicate")) dup2(first, second);
        if (gate && !strcmp(how, "timer")) setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 10000}, NULL);
        gate = 0;
    }
    lseek(first, 1, SEEK_SET);
    printf("%d %ld\n", open("/dev/null", O_RDONLY), lseek(second, 0, SEEK_CUR));
}
