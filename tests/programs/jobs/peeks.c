/* The parent reads its child's `hidden` through a descriptor from before the fault. The child then replaces it. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

volatile long hidden;

void point(void) {}

int main(void) {
    int down[2], up[2];
    char token, path[32];
    long copy;
    if (pipe(down) || pipe(up)) return 1;
    pid_t child = fork();
    if (!child) {
        if (read(down[0], &token, 1) != 1) return 1;
        point();
        if (write(up[1], "", 1) != 1 || read(down[0], &token, 1) != 1) return 1;
        return hidden = 0;
    }
    sprintf(path, "/proc/%d/mem", child);
    int memory = open(path, O_RDONLY);
    if (write(down[1], "", 1) != 1 || read(up[0], &token, 1) != 1) return 1;
    if (pread(memory, &copy, sizeof copy, (off_t)&hidden) != sizeof copy || write(down[1], "", 1) != 1) return 1;
    wait(NULL);
    printf("%ld\n", copy);
}
