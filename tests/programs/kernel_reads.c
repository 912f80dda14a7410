/* Values that only a system call reads, and that are overwritten afterwards. Flipping bit 2 of any of them in work()
 * changes the output.
 *
 * With an argument, it also makes the call with that number.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/uio.h>
#include <unistd.h>

uint64_t letter = 'a', target = 'a', offset = 1;
/* A `struct pollfd` for descriptor 1. The fault makes that 5, which is not open. */
uint64_t polled = 1;
/* The first half of a `struct rlimit`. */
uint64_t limit[2] = {64, 128};

static void work(void) {
    for (volatile long round = 0; round < 10000000; round++) {}
}

int main(int argc, char **argv) {
    char link[8] = "";
    struct rlimit now;
    int self = open(argv[0], O_RDONLY);
    if (argc > 1 && (syscall(atol(argv[1]), 0, 0, 0, 0, 0, 0) != -1 || errno != ENOSYS)) abort();
    work();
    if (pwritev2(1, &(struct iovec){&letter, 1}, 1, -1, 0) != 1) abort();
    if (symlink((char *)&target, "link") || readlink("link", link, 7) < 0 || unlink("link")) abort();
    if (lseek(1, 0, SEEK_CUR) < 0 || fcntl(1, F_SETFL, 0) || sendfile(1, self, (off_t *)&offset, 1) != 1) abort();
    if (setrlimit(RLIMIT_NOFILE, (struct rlimit *)limit) || getrlimit(RLIMIT_NOFILE, &now)) abort();
    close(5);
    /* Only an invalid descriptor is reported where nothing is asked for. */
    int invalid = poll((struct pollfd *)&polled, 1, 0);
    letter = target = offset = polled = limit[0] = limit[1] = 0;
    printf(" %s %d %ld %ld\n", link, invalid, (long)now.rlim_cur, (long)now.rlim_max);
    return 0;
}
