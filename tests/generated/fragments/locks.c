#include <pthread.h>
#include <sys/file.h>

static int lock_range(int file, int command, short type, off_t start, off_t length) {
    return fcntl(file, command, &(struct flock){.l_type = type, .l_start = start, .l_len = length});
}

/* For each of the first bytes, and one far off: whether another owner may lock it for reading, and for writing. */
FUNCTION void show_locks(int other) {
    for (off_t byte = 0; byte < 16; byte++) {
        printf("%d", lock_range(other, F_OFD_SETLK, F_RDLCK, byte, 1));
        printf("%d", lock_range(other, F_OFD_SETLK, F_WRLCK, byte, 1));
    }
    show(lock_range(other, F_OFD_SETLK, F_WRLCK, 1L << 40, 1));
    lock_range(other, F_OFD_SETLK, F_UNLCK, 0, 0);
}

// fragment lock-on-own-file plain
FUNCTION void $run(void) {
    int holder = create("$data"), other = open("$data", O_RDWR);
    CHECK(!flock(holder, PICK(LOCK_EX, LOCK_SH)));
    POINT();
    show_result(flock(other, LOCK_SH | LOCK_NB));
    show_result(flock(other, LOCK_EX | LOCK_NB));
    close(holder);
    close(other);
    show_and_remove("$data");
}

// fragment record-lock
FUNCTION void $run(void) {
    struct flock lock = {.l_type = F_WRLCK, .l_len = BETWEEN(1, 99)};
    int holder = create("$data"), other = open("$data", O_RDWR);
    CHECK(!fcntl(holder, PICK(F_SETLK, F_OFD_SETLK), &lock));
    POINT();
    show_result(fcntl(other, F_OFD_GETLK, &lock));
    show(lock.l_type);
    show(lock.l_pid == getpid());
    close(holder);
    close(other);
    show_and_remove("$data");
}

// fragment lock-on-input parallel
FUNCTION void $run(void) {
    int input = open("input.dat", O_RDONLY);
    CHECK(!flock(input, LOCK_EX));
    POINT();
    POINT();
    close(input);
}

// fragment owned-mutex
/* These mutexes hold their owner's thread id. */
FUNCTION void $run(void) {
    pthread_mutexattr_t attributes;
    pthread_mutex_t lock;
    pthread_mutexattr_init(&attributes);
    PICK(pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ERRORCHECK),
         pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST),
         pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT));
    pthread_mutex_init(&lock, &attributes);
    pthread_mutex_lock(&lock);
    POINT();
    show(pthread_mutex_unlock(&lock));
}

// fragment locked-ranges plain
/* Closing any descriptor of the file drops the process's locks, but not those of a description. */
FUNCTION void $run(void) {
    int holder = create("$data"), second = open("$data", O_RDWR), other = open("$data", O_RDWR), twin = dup(second);
    CHECK(!lock_range(holder, F_SETLK, F_WRLCK, BETWEEN(0, 2), BETWEEN(3, 5)));
    CHECK(!lock_range(second, F_SETLK, PICK(F_RDLCK, F_UNLCK), 3, 1));
    CHECK(!lock_range(second, F_OFD_SETLK, PICK(F_RDLCK, F_WRLCK), BETWEEN(8, 11), PICK(0, 1, 3)));
    POINT();
    show_locks(other);
    close(twin);
    POINT();
    show_locks(other);
    close(second);
    show_locks(other);
    close(holder);
    close(other);
    show_and_remove("$data");
}

// fragment passing-lock plain
uint8_t $length = BETWEEN(1, 12);
TARGETS($length)
FUNCTION void $run(void) {
    struct flock test = {.l_type = F_WRLCK};
    int holder = create("$data"), other = open("$data", O_RDWR);
    CHECK(!lock_range(holder, F_SETLKW, F_WRLCK, 0, 0) && !lock_range(holder, F_SETLK, F_UNLCK, 0, 0));
    POINT();
    show_result(fcntl(other, PICK(F_GETLK, F_OFD_GETLK), &test));
    show(test.l_type);
    show_result(lock_range(holder, F_SETLK, F_RDLCK, 1, $length));
    REPLACE($length);
    show_locks(other);
    close(holder);
    close(other);
    show_and_remove("$data");
}

// fragment lock-kept-by-mapping
/* No descriptor shows this lock, which lasts until the mapping is gone. */
FUNCTION void $run(void) {
    int holder = create("$data"), other = open("$data", O_RDWR);
    void *page = map(PAGE, PROT_READ, MAP_SHARED, holder);
    POINT();
    CHECK(!flock(holder, LOCK_EX) && !close(holder));
    POINT();
    show_result(flock(other, LOCK_EX | LOCK_NB));
    munmap(page, PAGE);
    POINT();
    show_result(flock(other, LOCK_EX | LOCK_NB));
    close(other);
    show_and_remove("$data");
}
