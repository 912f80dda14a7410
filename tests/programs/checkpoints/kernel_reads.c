/* Has the kernel read `hidden` with no call that names it, and then replaces it: kernel_reads early|late */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

volatile long hidden;

void work(void) {}

int main(int argc, char **argv) {
    long copy;
    int memory = strcmp(argv[1], "early") ? -1 : open("/proc/self/mem", O_RDONLY);
    work();
    if (memory < 0) memory = open("/proc/self/mem", O_RDONLY);
    if (pread(memory, &copy, sizeof copy, (off_t)&hidden) != sizeof copy) return 1;
    hidden = 0;
    printf("%ld\n", copy);
}
