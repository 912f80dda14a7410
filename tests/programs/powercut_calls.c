/* Makes the file `f` hold "new\n" in the way named by the first argument, then prints "done". With the second
 * argument "sync" it does what makes that durable; with "skip" it does something that does not.
 * At the start `f` holds "old\n", `source` holds "new\n", and the folders `a` and `b` exist.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#define MUST(call) ({ long result = (long)(call); if (result == -1) { perror(#call); exit(1); } result; })
#define WAY(name) if (strcmp(way, name) == 0)

static void sync_path(const char *path) { MUST(fdatasync(MUST(open(path, O_RDONLY)))); }

static int new_file(const char *path, int flags) {
    int file = MUST(open(path, O_WRONLY | flags, 0644));
    MUST(write(file, "new\n", 4));
    return file;
}

static void *append_digits(void *file) {
    for (int i = 0; i < 25; i++) MUST(write(*(int *)file, "0123456789", 1 + i % 10));
    return NULL;
}

/* Ways that only lack an fsync of `f`. */
static int change_data(const char *way, int f) {
    struct iovec parts[] = {{"ne", 2}, {"w\n", 2}};
    int source = MUST(open("source", O_RDONLY)), ends[2];
    off_t start = 0;
    WAY("pwrite") return MUST(pwrite(f, "w\n", 2, 2)) + MUST(pwrite(f, "ne", 2, 0));
    WAY("writev") return MUST(writev(f, parts, 2));
    WAY("append") return MUST(ftruncate(f, 0)) + MUST(pwrite(MUST(open("f", O_WRONLY | O_APPEND)), "new\n", 4, 99));
    WAY("copy_file_range") return MUST(lseek(f, 9, SEEK_SET)) + MUST(copy_file_range(source, NULL, f, &start, 4, 0));
    WAY("sendfile") return MUST(sendfile(f, source, NULL, 4));
    WAY("duplicate") return MUST(write(MUST(dup(f)), "ne", 2)) + MUST(write(MUST(fcntl(f, F_DUPFD, 50)), "w\n", 2));
    WAY("hard-link") return MUST(link("f", "a/other")) + new_file("a/other", 0);
    WAY("symlink") return MUST(symlink("../f", "a/other")) + new_file("a/other", O_CREAT | O_TRUNC);
    WAY("fallocate") return MUST(fallocate(f, 0, 0, 9)) + new_file("f", 0) + MUST(truncate("f", 4));
    WAY("splice") {
        MUST(pipe(ends));
        if (MUST(fork()) == 0) { /* The splice waits for a process that first changes a file itself. */
            usleep(20000);
            MUST(mkdir("a/first", 0755));
            _exit(write(ends[1], "new\n", 4) != 4);
        }
        return MUST(splice(ends[0], NULL, f, NULL, 4, 0));
    }
    WAY("inherited") {
        if (MUST(fork()) == 0) _exit(write(f, "ne", 2) != 2);
        return MUST(wait(NULL)) + MUST(write(f, "w\n", 2));
    }
    WAY("mprotect") {
        char *bytes = (char *)MUST(mmap(NULL, 4, PROT_READ, MAP_SHARED, f, 0));
        MUST(mprotect(bytes, 4, PROT_WRITE));
        memcpy(bytes, "new\n", 4);
        return MUST(munmap(bytes, 4)) + 1;
    }
    return 0;
}

/* Ways that only lack a sync of the root. */
static int change_name(const char *way) {
    char path[64];
    WAY("link-then-unlink") return MUST(unlink("f")) + MUST(link("source", "f")) + MUST(unlink("source")) + 1;
    WAY("exchange") return MUST(renameat2(AT_FDCWD, "source", AT_FDCWD, "f", RENAME_EXCHANGE)) + 1;
    WAY("between-folders") {
        MUST(fsync(new_file("a/t", O_CREAT)));
        MUST(renameat(MUST(open("a", O_PATH)), "t", MUST(open("b", O_PATH)), "../f"));
        return sync_path("a"), 1;
    }
    WAY("tmpfile") {
        int file = new_file(".", O_TMPFILE);
        MUST(fsync(file));
        snprintf(path, sizeof path, "/proc/self/fd/%d", file);
        MUST(linkat(AT_FDCWD, path, AT_FDCWD, "t", AT_SYMLINK_FOLLOW));
        return MUST(rename("t", "f")) + 1;
    }
    return 0;
}

static int change_otherwise(const char *way, int f, int durable) {
    WAY("dsync") return new_file("f", durable ? O_DSYNC : 0);
    WAY("rwf-dsync") return MUST(pwritev2(f, &(struct iovec){"new\n", 4}, 1, -1, durable ? RWF_DSYNC : 0));
    WAY("dsync-saves-only-its-own-bytes") {
        int second = MUST(open("f", O_WRONLY | O_DSYNC));
        return MUST(pwrite(durable ? second : f, "ne", 2, 0)) + MUST(pwrite(second, "w\n", 2, 2));
    }
    WAY("sync_file_range") return new_file("f", 0) + MUST(durable ? fsync(f) : sync_file_range(f, 0, 0, 7));
    WAY("syncfs") return new_file("f", 0) + MUST(syncfs(durable ? f : open("/proc", O_RDONLY)));
    WAY("msync") {
        char *bytes = (char *)MUST(mmap(NULL, 8192, PROT_WRITE, MAP_SHARED, f, 0));
        memcpy(bytes, "new\n", 4);
        MUST(msync(bytes, 4, MS_ASYNC));
        return MUST(msync(durable ? bytes : bytes + 4096, 4, MS_SYNC)) + 1;
    }
    WAY("store-then-dsync") {
        memcpy((char *)MUST(mmap(NULL, 4, PROT_WRITE, MAP_SHARED, f, 0)), "new\n", 4);
        return new_file("source", O_APPEND | O_DSYNC);
    }
    WAY("from-outside") {
        int file = new_file("../outside", O_CREAT);
        if (durable) MUST(fsync(file));
        MUST(rename("../outside", "f"));
        return sync_path("."), 1;
    }
    WAY("dsync-outside") {
        new_file("../outside", O_CREAT | (durable ? O_DSYNC : 0));
        MUST(rename("../outside", "f"));
        return sync_path("."), 1;
    }
    WAY("mapped-outside") {
        int file = MUST(open("../outside", O_RDWR | O_CREAT, 0644));
        MUST(ftruncate(file, 4));
        char *bytes = (char *)MUST(mmap(NULL, 4, PROT_WRITE, MAP_SHARED, file, 0));
        MUST(fsync(file));
        memcpy(bytes, "new\n", 4);
        MUST(rename("../outside", "f"));
        return sync_path("."), 1;
    }
    WAY("threads") {
        pthread_t threads[4];
        int log = MUST(open("a/log", O_WRONLY | O_CREAT, 0644));
        for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, append_digits, &log);
        for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
        return new_file("f", durable ? O_DSYNC : 0);
    }
    WAY("io_uring") return syscall(SYS_io_uring_setup, 0, NULL) == -1 && errno == ENOSYS && !durable;
    WAY("aio") return syscall(SYS_io_submit, 0, 0, NULL), 1;
    WAY("xattr") return fsetxattr(f, "user.note", "x", 1, 0), 1;
    return 0;
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    int durable = strcmp(argv[2], "sync") == 0, f = MUST(open("f", O_RDWR));
    if (change_data(argv[1], f)) sync_path(durable ? "f" : ".");
    else if (change_name(argv[1])) sync_path(durable ? "." : "f");
    else if (!change_otherwise(argv[1], f, durable)) return 2;
    puts("done");
    return 0;
}
