/* A fault in `chosen` makes it write to its own executable, as a wrong pointer into `argv` does. The kernel refuses that. */
#include <errno.h>
#include <stdio.h>

int chosen;

void work(void) {}

int main(int argc, char **argv) {
    work();
    FILE *output = fopen(chosen ? argv[0] : "output", "w");
    if (!output) return errno;
    return fputs("done\n", output) < 0 || fclose(output);
}
