// Works for a while, and prints each argument on a line.
#include <stdio.h>

int main(int argc, char **argv) {
    for (volatile int i = 0; i < 9000000; i++) {}
    for (int i = 1; i < argc; i++) puts(argv[i]);
}
