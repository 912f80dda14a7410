/* Uses input.dat in the way that its argument names, and prints by how much it has grown. `sum` has no effect. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

unsigned sum = 1;
int flags = O_RDONLY | O_APPEND;

void probe(void) {}

static void append(int how) {
    if (write(open("input.dat", how), "more\n", 5) < 0) perror("input.dat");
}

static int send_to_own_socket(void) {
    struct sockaddr_un address = {AF_UNIX, "socket"};
    struct msghdr message = {&address, sizeof address};
    int own = socket(AF_UNIX, SOCK_DGRAM, 0);
    unlink("socket");
    return bind(own, (struct sockaddr *)&address, sizeof address) || sendmsg(own, &message, 0);
}

int main(int argc, char **argv) {
    const char *use = argv[1];
    int input = open("input.dat", O_RDONLY), failed = 0;
    off_t length = lseek(input, 0, SEEK_END);
    if (!strcmp(use, "shared")) failed = flock(input, LOCK_SH | LOCK_NB);
    if (!strcmp(use, "exclusive")) failed = flock(input, LOCK_EX | LOCK_NB);
    probe();
    for (int i = 0; i < 3000000; i++) sum = sum * 1103515245 + 12345;
    if (!strcmp(use, "device")) failed = flock(open("/dev/null", O_RDONLY), LOCK_EX);
    if (!strcmp(use, "ioctl")) ioctl(input, _IO('f', 250));
    if (!strcmp(use, "message")) failed = send_to_own_socket();
    if (!strcmp(use, "leave")) failed = chdir("data/empty") || rename("../empty", "../left");
    if (!strcmp(use, "faulty")) append(flags);
    if (!strcmp(use, "stdin")) input = 0, append(O_WRONLY | O_APPEND);
    if (!strcmp(use, "poll")) {
        append(O_WRONLY | O_APPEND);
        while (lseek(input, 0, SEEK_END) == length) usleep(1000);
    }
    if (failed) perror(use);
    printf("%ld\n", lseek(input, 0, SEEK_END) - length);
    return failed != 0;
}
