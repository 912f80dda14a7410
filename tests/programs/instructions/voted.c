/* A value in three copies, of which the majority counts. With an argument, it works for a while before the vote. */
#include <stdio.h>

volatile unsigned char copies[3] = {0x5a, 0x5a, 0x5a};

void vote(void) {
    printf("%d\n", (copies[0] & copies[1]) | (copies[1] & copies[2]) | (copies[0] & copies[2]));
}

void work(void) {
    for (volatile long round = 0; round < 20000000; round++) {}
}

void idle(void) {}

int main(int argc, char **argv) {
    idle();
    if (argc > 1)
        work();
    vote();
    return 0;
}
