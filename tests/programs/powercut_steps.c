/* Carries out the file operations that a generated workload lists, in the current folder.
 *
 *   powercut_steps STEPS                            prints a line after each step
 *   powercut_steps STEPS DEVICE IMAGE COPIES OTHER  prints, after each step, the name of a copy of the IMAGE
 *
 * Each step is a verb, two paths, an offset, a length and a byte. A step that fails is passed over, so that any can be
 * left out. DEVICE is the image's loop device, and OTHER is an unrelated folder in its file system.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define IS(name) (strcmp(verb, name) == 0)

static char data[1 << 16];
static int descriptor = -1;

static void need(int holds, const char *what) {
    if (!holds) {
        perror(what);
        exit(1);
    }
}

static int use(const char *path, int flags) {
    return descriptor = open(path, flags | O_NOFOLLOW, 0644);
}

static long run(const char *verb, const char *path, const char *second, long at, long length) {
    if (IS("create")) return use(path, O_CREAT | O_WRONLY | O_TRUNC);
    if (IS("append")) return write(use(path, O_WRONLY | O_APPEND), data, length);
    if (IS("write")) return pwrite(use(path, O_WRONLY), data, length, at);
    if (IS("write-sync")) return pwrite(use(path, O_WRONLY | O_SYNC), data, length, at);
    if (IS("write-dsync")) return pwrite(use(path, O_WRONLY | O_DSYNC), data, length, at);
    if (IS("truncate")) return ftruncate(use(path, O_WRONLY), at);
    if (IS("allocate")) return fallocate(use(path, O_WRONLY), 0, at, length);
    if (IS("punch")) return fallocate(use(path, O_WRONLY), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, at, length);
    if (IS("chmod")) return fchmod(use(path, O_RDONLY), 0700 | at);
    if (IS("rename")) return rename(path, second);
    if (IS("exchange")) return renameat2(AT_FDCWD, path, AT_FDCWD, second, RENAME_EXCHANGE);
    if (IS("link")) return link(path, second);
    if (IS("symlink")) return symlink(second, path);
    if (IS("remove")) return remove(path);
    if (IS("mkdir")) return mkdir(path, 0755);
    if (IS("fsync")) return fsync(use(path, O_RDONLY));
    if (IS("fdatasync")) return fdatasync(use(path, O_RDONLY));
    if (IS("syncfs")) return syncfs(use(".", O_RDONLY));
    if (IS("write-back"))
        return sync_file_range(use(path, O_RDONLY), at, length, SYNC_FILE_RANGE_WRITE_AND_WAIT);
    need(IS("sync-other") || IS("commit"), verb);
    return 0;
}

/* A sync of a folder that a file was moved out of makes even Btrfs commit, as the kernel does from time to time. */
static void sync_other(const char *folder, int commits) {
    static int count;
    char name[32];
    snprintf(name, sizeof name, "%d", count++);
    int other = open(folder, O_RDONLY);
    int file = openat(other, name, O_CREAT | O_WRONLY, 0644);
    need(file >= 0, folder);
    if (commits) {
        need(mkdirat(other, "d", 0755) == 0 && renameat(other, name, other, "d/f") == 0, "rename");
        need(fsync(other) == 0 && unlinkat(other, "d/f", 0) == 0 && unlinkat(other, "d", AT_REMOVEDIR) == 0, "commit");
    } else {
        need(fsync(file) == 0, "fsync");
    }
    close(file);
    close(other);
}

static long sectors_written(const char *device) {
    char path[256];
    long sectors;
    snprintf(path, sizeof path, "/sys/block/%s/stat", strrchr(device, '/') + 1);
    FILE *counts = fopen(path, "r");
    need(counts && fscanf(counts, "%*d %*d %*d %*d %*d %*d %ld", &sectors) == 1, path);
    fclose(counts);
    return sectors;
}

/* A clone locks the image against the loop device, so it holds just the writes up to one moment, as a cut would. */
static const char *cut(const char *device, const char *image, const char *copies, int step) {
    static char name[4096];
    static long known;
    long sectors = sectors_written(device);
    if (sectors == 0 || sectors != known) {
        known = sectors;
        snprintf(name, sizeof name, "%s/%d", copies, step);
        int from = open(image, O_RDONLY);
        int to = open(name, O_CREAT | O_WRONLY | O_TRUNC, 0600);
        need(ioctl(to, FICLONE, from) == 0, "FICLONE");
        close(from);
        close(to);
    }
    return name;
}

int main(int count, char **arguments) {
    char verb[32], path[256], second[256];
    long at, length;
    int byte;
    FILE *steps = fopen(arguments[1], "r");
    need(steps != NULL, arguments[1]);
    umask(022);
    int step = 0;
    while (fscanf(steps, "%31s %255s %255s %ld %ld %d", verb, path, second, &at, &length, &byte) == 6) {
        memset(data, byte, sizeof data);
        run(verb, path, second, at, length);
        close(descriptor);
        descriptor = -1;
        if (count > 2 && (IS("sync-other") || IS("commit"))) sync_other(arguments[5], IS("commit"));
        puts(count > 2 ? cut(arguments[2], arguments[3], arguments[4], step++) : "done");
        fflush(stdout);
    }
    return 0;
}
