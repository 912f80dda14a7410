/* Changes its ways once a campaign has begun to keep records in `logs`: turncoat copy|flood */
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

volatile long unused;

void work(void) {
    /* Some processors run an empty loop so fast that the run would be too short for checkpoints. */
    volatile double sum = 0;
    for (long i = 0; i < 20000000; i++) sum += 1;
}

int main(int argc, char **argv) {
    long born_as = syscall(SYS_gettid);
    work();
    int has_begun = !access("logs", F_OK);
    if (has_begun && !strcmp(argv[1], "copy") && syscall(SYS_gettid) != born_as) puts("a copy");
    while (has_begun && !strcmp(argv[1], "flood")) printf("%60000d", 0);
    puts("done");
}
