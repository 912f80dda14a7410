/* `twice` is called by the first thread, and then by another thread or a child.
 * Usage: shared thread|child|program */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void *twice(void *number) {
    return (void *)(2 * (long)number);
}

long alone(long number) {
    return number + 1;
}

static void *wait_for_byte(void *pipe_end) {
    char byte;
    return (void *)read(*(int *)pipe_end, &byte, 1);
}

int main(int argc, char **argv) {
    int ends[2];
    pthread_t waiter, other;
    if (pipe(ends) || pthread_create(&waiter, NULL, wait_for_byte, ends))
        return 1;
    printf("%ld\n", alone((long)twice((void *)20)));
    fflush(stdout);
    if (write(ends[1], "", 1) != 1 || pthread_join(waiter, NULL))
        return 1;
    if (!strcmp(argv[1], "thread"))
        return pthread_create(&other, NULL, twice, NULL) || pthread_join(other, NULL);
    if (!strcmp(argv[1], "program"))
        return system("true");
    if (!fork())
        _exit((long)twice(NULL));
    return wait(NULL) < 0;
}
