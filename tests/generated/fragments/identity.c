#include <sys/prctl.h>

/* What a process knows of itself, of which a forked copy has its own. */

// fragment process-id plain
FUNCTION void $run(void) {
    pid_t before = getpid();
    POINT();
    show(getpid() == before);
}

// fragment thread-id plain
FUNCTION void $run(void) {
    pid_t before = gettid();
    POINT();
    show(gettid() == before);
}

// fragment parent-id plain
FUNCTION void $run(void) {
    pid_t before = getppid();
    POINT();
    show(getppid() == before);
}

// fragment group-id plain
FUNCTION void $run(void) {
    pid_t before = getpgrp();
    POINT();
    show(getpgrp() == before);
}

// fragment id-from-proc
FUNCTION void $run(void) {
    char before[16] = {0}, after[16] = {0};
    CHECK(readlink("/proc/self", before, sizeof before) > 0);
    POINT();
    CHECK(readlink("/proc/self", after, sizeof after) > 0);
    show(!memcmp(before, after, sizeof before));
}

// fragment parent-death-signal
FUNCTION void $run(void) {
    int number;
    prctl(PR_SET_PDEATHSIG, SIGUSR2);
    POINT();
    prctl(PR_GET_PDEATHSIG, &number);
    prctl(PR_SET_PDEATHSIG, 0);
    show(number);
}

// fragment file-identity plain
FUNCTION void $run(void) {
    struct stat before, after;
    int file = create("$data");
    fstat(file, &before);
    POINT();
    fstat(file, &after);
    show(before.st_ino == after.st_ino);
    close(file);
    show_and_remove("$data");
}
