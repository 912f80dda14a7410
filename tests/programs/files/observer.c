/* Holds on to the files in `data` in every way that it knows, changes them, and prints what it then sees.
 *
 * With `all` it also makes the calls that only a tracer can redirect.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/openat2.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#define TRY(call) printf("%s: %s\n", #call, (call) < 0 ? strerror(errno) : "ok")
#define SHOW(value) printf("%s = %ld\n", #value, (long)(value))
#define IN_CHILD(steps) do { if (!fork()) { steps; _exit(0); } wait(NULL); } while (0)

enum { SETXATTRAT = 463, GETXATTRAT, LISTXATTRAT, REMOVEXATTRAT, OPEN_TREE_ATTR, FILE_GETATTR, FILE_SETATTR };

volatile int unused;

static void append(const char *path) {
    int file = open(path, O_WRONLY | O_APPEND | O_CREAT, 0644);
    if (write(file, "+more", 5) != 5) printf("cannot append to %s\n", path);
    close(file);
}

static void show_rest(const char *what, int file) {
    char text[64] = "";
    printf("%s: [%s]\n", what, read(file, text, sizeof text - 1) < 0 ? strerror(errno) : text);
}

static struct stat of_path(const char *path) {
    struct stat status = {0};
    lstat(path, &status);
    return status;
}

static struct stat of_file(int file) {
    struct stat status = {0};
    syscall(SYS_fstat, file, &status);
    return status;
}

static int same(struct stat one, struct stat other) { return one.st_dev == other.st_dev && one.st_ino == other.st_ino; }

static int count(DIR *folder) {
    int entries = 0;
    for (rewinddir(folder); readdir(folder);) entries++;
    return entries;
}

static void descriptors(void) {
    char two[2], link[32], target[4096] = "";
    int reader = open("data/a", O_RDONLY | O_NONBLOCK), twin = dup(reader), go[2];
    if (read(reader, two, 2) != 2 || pipe(go)) exit(1);
    if (!fork()) {
        if (read(go[0], two, 1) == 1) show_rest("inherited", reader);
        _exit(0);
    }
    append("data/a");
    if (write(go[1], "", 1) == 1) wait(NULL);
    SHOW(lseek(twin, 0, SEEK_CUR));
    SHOW(fcntl(twin, F_GETFL) & (O_ACCMODE | O_NONBLOCK));
    snprintf(link, sizeof link, "/proc/self/fd/%d", reader);
    SHOW(readlink(link, target, sizeof target - 1) > 0 && !strcmp(target, realpath("data/a", NULL)));

    int mapped = open("data/b", O_RDONLY);
    char *shared = mmap(NULL, 64, PROT_READ, MAP_SHARED, mapped, 0);
    char *private = mmap(NULL, 64, PROT_READ, MAP_PRIVATE, mapped, 0);
    close(mapped);
    append("data/b");
    printf("mapped: [%s] [%s]\n", shared, private);

    int renamed = open("data/c", O_RDONLY), removed = open("data/d", O_RDONLY), altered = open("data/e", O_RDONLY);
    TRY(rename("data/c", "data/renamed"));
    append("data/renamed");
    show_rest("renamed", renamed);
    TRY(unlink("data/d"));
    SHOW(of_file(removed).st_nlink);
    show_rest("removed", removed);
    TRY(fchmod(altered, 0400));
    SHOW(of_file(altered).st_mode == of_path("data/e").st_mode);
    TRY(open("data/e", O_WRONLY));
}

static void identities(void) {
    struct stat before = of_path("data/f");
    int file = open("data/f", O_WRONLY | O_TRUNC);
    SHOW(same(before, of_file(file)) && same(before, of_path("data/f")));

    int by_other_name = open("data/folder/link-to-g", O_RDONLY);
    append("data/g");
    show_rest("linked", by_other_name);
    show_rest("third link", open("data/link-to-g", O_RDONLY));
    SHOW(same(of_path("data/g"), of_path("data/link-to-g")));
    SHOW(of_path("data/g").st_nlink);
    TRY(unlink("data/link-to-g"));
    SHOW(of_path("data/g").st_nlink);

    char label[16] = "";
    append("data/h");
    TRY(getxattr("data/h", "user.label", label, sizeof label - 1));
    puts(label);
    TRY(chmod("/etc/passwd", of_path("/etc/passwd").st_mode));
    append("/dev/shm/carolfi-observer");
    TRY(rename("/dev/shm/carolfi-observer", "data/far"));
    unlink("/dev/shm/carolfi-observer");
}

static void folders(void) {
    struct stat before = of_path("data/folder");
    DIR *folder = opendir("data/folder");
    SHOW(count(folder));
    append("data/folder/new");
    SHOW(count(folder));
    TRY(unlinkat(dirfd(folder), "inner", 0));
    SHOW(count(folder));
    SHOW(same(before, of_file(dirfd(folder))) && same(before, of_path("data/folder")));
    TRY(fchmod(dirfd(folder), 0750));
    SHOW(of_file(dirfd(folder)).st_mode);
    TRY(rename("data/folder", "data/moved"));
    show_rest("in the renamed folder", openat(dirfd(folder), "new", O_RDONLY));
    TRY(rename("data/moved", "data/folder"));
}

static struct flock range(int type) { return (struct flock){.l_type = type, .l_len = 4}; }

static int holder_of(int file, int command) {
    struct flock lock = range(F_WRLCK);
    return fcntl(file, command, &lock) ? -errno : lock.l_type;
}

static void locks(void) {
    const char *paths[] = {"data/i", "data/empty"};
    for (int i = 0; i < 2; i++) {
        int one = open(paths[i], O_RDONLY), other = open(paths[i], O_RDONLY);
        TRY(flock(one, LOCK_SH));
        TRY(flock(other, LOCK_EX | LOCK_NB));
        TRY(flock(one, LOCK_UN));
        TRY(flock(other, LOCK_EX | LOCK_NB));
        IN_CHILD(TRY(flock(open(paths[i], O_RDONLY), LOCK_SH | LOCK_NB)));
    }
    struct flock lock = range(F_RDLCK);
    int file = open("data/j", O_RDONLY);
    TRY(fcntl(file, F_SETLK, &lock));
    IN_CHILD(SHOW(holder_of(file, F_GETLK)); TRY(lockf(open("data/j", O_RDWR), F_TLOCK, 0)));
    TRY(fcntl(open("data/k", O_RDONLY), F_OFD_SETLK, &lock));
    SHOW(holder_of(open("data/k", O_RDONLY), F_OFD_GETLK));
    TRY(flock(open("input.dat", O_RDONLY), LOCK_SH));
    file = open("data/l", O_RDONLY);
    TRY(fcntl(file, F_SETLEASE, F_RDLCK));
    SHOW(fcntl(file, F_GETLEASE));
    TRY(fcntl(file, F_SETLEASE, F_UNLCK));
}

static void resolving(void) {
    mkdir("data/made", 0777);
    append("data/made/x");
    append("data/x");
    if (symlink("/x", "data/made/root") || symlink("../m", "data/made/up") || symlink("x", "data/made/near")) exit(1);
    if (symlink(realpath("data/m", NULL), "data/made/absolute")) exit(1);
    const char *starts[] = {"data", "data/made", "data/closed", "data/m"};
    const char *paths[] = {"x", "/x", "m", "../m", "..", "made/../m", "made/../../input.dat", "root", "made/root", "up",
                           "made/up", "near", "absolute", "../made/absolute", "to-j", "inner", "missing/x", "/dev/null",
                           "/proc/self/cwd/data/x", "/proc/version"};
    const uint64_t rules[] = {RESOLVE_BENEATH, RESOLVE_IN_ROOT, RESOLVE_NO_SYMLINKS, RESOLVE_NO_MAGICLINKS, RESOLVE_NO_XDEV,
                              RESOLVE_IN_ROOT | RESOLVE_NO_XDEV, RESOLVE_BENEATH | RESOLVE_IN_ROOT, 1 << 20};
    for (size_t i = 0; i < sizeof starts / sizeof *starts; i++) {
        int start = open(starts[i], O_RDONLY);
        for (size_t j = 0; j < sizeof paths / sizeof *paths; j++) {
            printf("%s %s:", starts[i], paths[j]);
            for (size_t k = 0; k < sizeof rules / sizeof *rules; k++) {
                int file = syscall(SYS_openat2, start, paths[j], &(struct open_how){.resolve = rules[k]}, 24);
                printf(" %ld", file < 0 ? -errno : S_ISREG(of_file(file).st_mode) ? of_file(file).st_size : 0);
                close(file);
            }
            puts("");
        }
    }
    int data = open("data", O_RDONLY);
    TRY(syscall(SYS_openat2, data, "/../m", &(struct open_how){O_WRONLY | O_TRUNC, 0, RESOLVE_IN_ROOT}, 24));
    TRY(syscall(SYS_openat2, data, "/rooted", &(struct open_how){O_WRONLY | O_CREAT, 0600, RESOLVE_IN_ROOT}, 24));
    TRY(syscall(SYS_openat2, data, "x", &(struct open_how){O_WRONLY | O_TRUNC, 0, RESOLVE_CACHED}, 24));
    TRY(syscall(SYS_openat2, data, "x", &(struct open_how){O_RDONLY, 0600, 0}, 24));
    TRY(syscall(SYS_openat2, data, "x", &(struct open_how){0}, 8));
    SHOW(of_path("data/m").st_size);
    SHOW(of_path("data/rooted").st_mode);
}

/* An older kernel lacks these, with carolfi and without. */
static void attributes(void) {
    char text[32] = "";
    uint64_t set[] = {(uintptr_t) "mine", 4}, get[] = {(uintptr_t)text, sizeof text - 1}, flags[3] = {0};
    if (syscall(LISTXATTRAT, AT_FDCWD, "/", 0, NULL, 0) >= 0) {
        TRY(syscall(SETXATTRAT, AT_FDCWD, "data/closed/inner", 0, "user.label", set, 16));
        SHOW(syscall(GETXATTRAT, AT_FDCWD, "data/closed/inner", 0, "user.label", get, 16));
        puts(text);
        SHOW(syscall(LISTXATTRAT, AT_FDCWD, "data/closed/inner", 0, text, sizeof text));
        TRY(syscall(REMOVEXATTRAT, open("data/h", O_RDONLY), "", AT_EMPTY_PATH, "user.label"));
        TRY(syscall(GETXATTRAT, AT_FDCWD, "data/h", AT_SYMLINK_NOFOLLOW, "user.label", get, 16));
        TRY(syscall(SETXATTRAT, open("input.dat", O_RDONLY), NULL, AT_EMPTY_PATH, "user.label", set, 16));
    }
    TRY(syscall(FILE_SETATTR, AT_FDCWD, "data/k", (uint64_t[3]){FS_XFLAG_NODUMP}, 24, 0));
    TRY(syscall(FILE_GETATTR, AT_FDCWD, "data/k", flags, 24, 0));
    SHOW(flags[0] & FS_XFLAG_NODUMP);
    int file = open("data/i", O_RDONLY), chattr = 0;
    TRY(ioctl(file, FS_IOC_GETFLAGS, &chattr));
    TRY(ioctl(file, FS_IOC_SETFLAGS, &(int){chattr | FS_NODUMP_FL}));
    TRY(ioctl(open("data/i", O_RDONLY), FS_IOC_GETFLAGS, &chattr));
    SHOW(chattr & FS_NODUMP_FL);
}

static void handles(void) {
    union { struct file_handle handle; char room[sizeof(struct file_handle) + 128]; } it = {.handle.handle_bytes = 128};
    char events[256];
    int watcher = inotify_init1(IN_NONBLOCK), mount;
    TRY(inotify_add_watch(watcher, "data/l", IN_MODIFY));
    append("data/l");
    SHOW(read(watcher, events, sizeof events));
    TRY(flock(open("input.dat", O_PATH), LOCK_SH));
    TRY(name_to_handle_at(AT_FDCWD, "data/x", &it.handle, &mount, 0));
    TRY(name_to_handle_at(AT_FDCWD, "data/d", &it.handle, &mount, 0));
    SHOW(of_file(syscall(SYS_open_tree, AT_FDCWD, "data/x", 0)).st_size);
    SHOW(of_file(syscall(OPEN_TREE_ATTR, AT_FDCWD, "data/x", 0, NULL, 0)).st_size);
}

static void hiding(void) {
    TRY(prctl(PR_SET_DUMPABLE, 0));
    SHOW(prctl(PR_GET_DUMPABLE));
    IN_CHILD(SHOW(prctl(PR_GET_DUMPABLE)); prctl(PR_SET_DUMPABLE, 1); SHOW(prctl(PR_GET_DUMPABLE)));
    TRY(prctl(PR_SET_DUMPABLE, 2));
    SHOW(prctl(PR_GET_DUMPABLE));
    TRY(prctl(PR_SET_DUMPABLE, 1));
    SHOW(prctl(PR_GET_DUMPABLE));
}

int main(int argc, char **argv) {
    for (volatile long i = 0; i < 2000000; i++) {}
    setvbuf(stdout, NULL, _IOLBF, 0);
    descriptors();
    identities();
    folders();
    locks();
    resolving();
    attributes();
    if (argc > 1) handles();
    hiding();
    return unused;
}
