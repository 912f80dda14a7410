/* Replaces the file `state` and promises it. It copes with every error, but for the flaw that its argument names. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

static const char TEXT[] = "version 1\n";
#define LENGTH (sizeof TEXT - 1)
static const char *flaw;

static int has(const char *name) { return strcmp(flaw, name) == 0; }

static void must(int is_done) {
    if (is_done) return;
    perror("cannot save");
    if (has("aborts")) abort();
    exit(1);
}

static void write_all(int fd) {
    for (size_t done = 0; done < LENGTH;) {
        ssize_t count = write(fd, TEXT + done, LENGTH - done);
        if (count < 0 && errno == ENOSPC && has("waits-for-room") && usleep(1000) == 0) continue;
        must(count > 0);
        done += count;
    }
}

static void fill(int fd) {
    struct iovec parts[] = {{(void *)TEXT, 0}, {(void *)TEXT, 7}, {(void *)(TEXT + 7), LENGTH - 7}};
    if (has("ignores-short-write")) must(write(fd, TEXT, LENGTH) >= 0); /* the short write */
    else if (has("ignores-short-writev")) must(writev(fd, parts, 3) >= 0);
    else if (has("counts-writev")) must(writev(fd, parts, 3) == LENGTH);
    else if (has("ignores-msync") || has("stores-again")) {
        must(ftruncate(fd, LENGTH) == 0);
        void *mapped = mmap(NULL, LENGTH, PROT_WRITE, MAP_SHARED, fd, 0);
        must(mapped != MAP_FAILED);
        while (msync(memcpy(mapped, TEXT, LENGTH), LENGTH, MS_SYNC) != 0 && has("stores-again")) {}
    } else write_all(fd);
}

static void sync_path(const char *path) {
    int fd = open(path, O_RDONLY);
    must(fd >= 0 && fsync(fd) == 0);
}

static void *save(void *unused) {
    int fd = open("new", O_RDWR | O_CREAT | O_TRUNC, 0644);
    must(fd >= 0);
    fill(fd);
    if (has("ignores-fsync")) fsync(fd);
    else if (has("retries-fsync")) must(fsync(fd) == 0 || fsync(fd) == 0); /* the retry */
    else if (has("rewrites-after-fsync")) must(fsync(fd) == 0 || (pwrite(fd, TEXT, LENGTH, 0) == LENGTH && fsync(fd) == 0));
    else if (!has("ignores-close") && !has("trusts-close") && !has("syncs-after-close")) must(fsync(fd) == 0);
    must(close(fd) == 0 || has("ignores-close") || has("syncs-after-close"));
    if (has("syncs-after-close")) sync_path("new");
    must(rename("new", "state") == 0 || has("ignores-rename"));
    sync_path(".");
    puts("saved");
    return unused;
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    flaw = argv[1];
    pthread_t thread;
    if (has("in-a-thread")) return pthread_create(&thread, NULL, save, NULL) || pthread_join(thread, NULL);
    save(NULL);
}
