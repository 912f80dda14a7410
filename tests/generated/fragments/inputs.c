#include <sys/file.h>

// fragment input-keeps-identity
FUNCTION void $run(void) {
    struct stat before, after;
    CHECK(!stat("input.dat", &before));
    POINT();
    int file = open("input.dat", O_RDWR);
    CHECK(!fstat(file, &after));
    show(before.st_dev == after.st_dev && before.st_ino == after.st_ino);
    close(file);
}

// fragment lock-on-folder parallel
FUNCTION void $run(void) {
    int holder = open(".", O_RDONLY), other = open(".", O_RDONLY);
    show_result(flock(holder, PICK(LOCK_SH, LOCK_EX) | LOCK_NB));
    POINT();
    show_result(flock(other, LOCK_EX | LOCK_NB));
    close(holder);
    close(other);
}
