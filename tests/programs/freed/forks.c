/* Exposes 103 bytes that it keeps, of which its child frees 100. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../../include/carolfi.h"

void in_child(void) {}
void in_parent(void) {}

int main(void) {
    char local[2] = {0}, *freed = calloc(100, 1), *kept = calloc(1, 1);
    int segment = shmget(IPC_PRIVATE, 8192, 0600);
    char *shared = shmat(segment, 0, 0);
    shmctl(segment, IPC_RMID, 0);
    CAROLFI_EXPOSE("local", local, 2);
    CAROLFI_EXPOSE("freed", freed, 100);
    CAROLFI_EXPOSE("kept", kept, 1);
    CAROLFI_EXPOSE("detached", shared + 5000, 1000);
    shmdt(shared);
    if (!fork()) {
        free(freed);
        in_child();
        _exit(0);
    }
    wait(0);
    in_parent();
    puts("done");
}
