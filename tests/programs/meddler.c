/* Changes the files in `data` in every way that it knows, and prints what it then sees of them.
 *
 * With `enter` it also goes into a folder of its own making, and talks through a socket and a FIFO there.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#define TRY(call) printf("%s: %s\n", #call, (call) < 0 ? strerror(errno) : "ok")

volatile int unused;
static const struct timespec LONG_AGO[2] = {{1000, 0}, {1000, 0}};

static void show(const char *path) {
    struct stat status;
    char text[64] = "", label[16] = "";
    if (lstat(path, &status)) return (void)printf("%s: %s\n", path, strerror(errno));
    int file = S_ISREG(status.st_mode) ? open(path, O_RDONLY) : -1;
    if (read(file, text, sizeof text - 1) < 0 && readlink(path, text, sizeof text - 1) < 0) text[0] = '-';
    close(file);
    lgetxattr(path, "user.label", label, sizeof label - 1);
    printf("%s: %o %s [%s] %s\n", path, status.st_mode, status.st_mtime == 1000 ? "old" : "new", text, label);
}

static int put(int file) { return file < 0 || write(file, "changed", 7) < 0 ? -1 : close(file); }

static const char *by_proc(const char *format, int file) {
    static char path[64];
    snprintf(path, sizeof path, format, getpid(), file);
    return path;
}

static void talk(void) {
    struct sockaddr_un address = {AF_UNIX, "socket"};
    int server = socket(AF_UNIX, SOCK_DGRAM, 0), client = socket(AF_UNIX, SOCK_DGRAM, 0);
    char text[4096] = "";
    TRY(chdir("data/made"));
    printf("%s\n", getcwd(text, sizeof text) && !strncmp(text, getenv("HOME"), strlen(getenv("HOME"))) ? "at home" : text);
    memset(text, 0, sizeof text);
    TRY(bind(server, (struct sockaddr *)&address, sizeof address));
    TRY(sendto(client, "one", 4, 0, (struct sockaddr *)&address, sizeof address));
    TRY(connect(client, (struct sockaddr *)&address, sizeof address));
    TRY(recv(server, text, sizeof text, MSG_DONTWAIT));
    TRY(mkfifo("fifo", 0600));
    fflush(stdout);
    if (!fork()) _exit(put(open("fifo", O_WRONLY)));
    TRY(read(open("fifo", O_RDONLY), text + 3, 8));
    wait(NULL);
    puts(text);
    TRY(chdir("../.."));
}

int main(int argc, char **argv) {
    for (volatile long i = 0; i < 2000000; i++) {}
    umask(002);
    TRY(prctl(PR_SET_DUMPABLE, 0) || prctl(PR_SET_DUMPABLE, 1));
    TRY(fchmod(open("data/a", O_RDONLY), 0640));
    TRY(futimens(open("data/b", O_RDONLY), LONG_AGO));
    TRY(fsetxattr(open("data/c", O_RDONLY), "user.label", "mine", 4, 0));
    TRY(fchown(open("data/d", O_RDONLY), -1, getgid()));
    TRY(fchownat(open("data/e", O_PATH), "", -1, getgid(), AT_EMPTY_PATH));
    TRY(ftruncate(open("data/f", O_RDWR), 2));
    TRY(put(open(by_proc("/proc/%d/fd/%d", open("data/g", O_RDONLY)), O_WRONLY)));
    TRY(put(open("/proc/self/cwd/data/h", O_WRONLY | O_APPEND)));
    TRY(put(open(by_proc("/proc/%d/fd/%d/i", open("data", O_PATH)), O_WRONLY | O_TRUNC)));
    TRY(linkat(AT_FDCWD, "data/to-j", AT_FDCWD, "data/hard", AT_SYMLINK_FOLLOW));
    TRY(put(open("data/hard", O_WRONLY)));
    TRY(truncate("data/k", 1));
    TRY(renameat2(AT_FDCWD, "data/l", AT_FDCWD, "data/m", RENAME_EXCHANGE));
    TRY(put(syscall(SYS_openat2, AT_FDCWD, "data/new", &(struct open_how){O_WRONLY | O_CREAT, 0666}, 24)));
    TRY(symlink("new", "data/to-new"));
    int nameless = open("data", O_TMPFILE | O_WRONLY, 0600);
    TRY(linkat(AT_FDCWD, by_proc("/proc/%d/fd/%d", nameless), AT_FDCWD, "data/named", AT_SYMLINK_FOLLOW));

    TRY(utimensat(AT_FDCWD, "data/folder", LONG_AGO, 0));
    TRY(setxattr("data/folder", "user.label", "ours", 4, 0));
    TRY(fchmod(open("data/folder", O_RDONLY), 0500));
    TRY(open("data/folder/inner", O_RDONLY));
    TRY(chmod("data/closed", 0));
    TRY(open("data/closed/inner", O_WRONLY));
    TRY(chmod("data/fifo", 0600));
    TRY(rename("data/fifo", "data/pipe"));
    TRY(unlink("data/socket"));
    TRY(rmdir("data/empty"));
    TRY(mkdir("data/made", 0777));
    TRY(mkdir("data/made", 0777));
    TRY(put(open("data/missing/x", O_WRONLY | O_CREAT, 0666)));
    if (argc > 1) talk();

    struct dirent **entries;
    for (int count = scandir("data", &entries, NULL, alphasort), i = 2; i < count; i++) {
        char path[300];
        snprintf(path, sizeof path, "data/%s", entries[i]->d_name);
        show(path);
    }
    return unused;
}
