/* Has a hazard for a checkpoint in one part of its run only: passing HOW */
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

volatile long pad;

void mark(void) {}

static void work(int rounds) {
    for (int round = 0; round < rounds; round++) {
        long turns = 3000000;
        mark();
        __asm__ volatile("1: imul %%rax, %%rax; dec %0; jnz 1b" : "+r"(turns) : : "rax", "cc");
    }
}

int main(int argc, char **argv) {
    int is_timer = !strcmp(argv[1], "timer");
    int end = strcmp(argv[1], "socket") ? -1 : socket(AF_UNIX, SOCK_STREAM, 0);
    alarm(is_timer ? 1000 : 0);
    work(12);
    alarm(0);
    close(end);
    work(8);
    puts("done");
}
