#include <pthread.h>
#include <sys/file.h>

// fragment lock-on-own-file
FUNCTION void $run(void) {
    int holder = create("$data"), other = open("$data", O_RDWR);
    CHECK(!flock(holder, LOCK_EX));
    POINT();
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
