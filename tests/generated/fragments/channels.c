#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/uio.h>

// fragment pipe
uint64_t $sent = RANDOM(), $received = RANDOM();
TARGETS($sent, $received)
FUNCTION void $run(void) {
    int ends[2];
    CHECK(!pipe2(ends, O_NONBLOCK));
    POINT();
    show_result(write(ends[1], &$sent, BETWEEN(1, 8)));
    $sent = 0;
    POINT();
    show_result(read(ends[0], &$received, 8));
    show($received);
    close(ends[0]);
    close(ends[1]);
}

// fragment spliced-pages
/* The pipe holds the page itself, so a fault after vmsplice still reaches the reader. */
uint64_t $lent = RANDOM();
TARGETS($lent)
FUNCTION void $run(void) {
    int ends[2];
    uint64_t received = 0;
    CHECK(!pipe2(ends, O_NONBLOCK));
    show_result(vmsplice(ends[1], &(struct iovec){&$lent, 8}, 1, 0));
    POINT();
    show_result(read(ends[0], &received, 8));
    show(received);
    close(ends[0]);
    close(ends[1]);
}

// fragment socket-pair
uint32_t $message[3] = {1, 2, BETWEEN(0, 999)}, $answer[3];
TARGETS($message[i], $answer[i])
FUNCTION void $run(void) {
    struct msghdr header = {.msg_iov = &(struct iovec){$message, BETWEEN(5, 12)}, .msg_iovlen = 1};
    int ends[2];
    CHECK(!socketpair(AF_UNIX, PICK(SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET), 0, ends));
    POINT();
    show_result(PICK(sendmsg(ends[0], &header, 0), send(ends[0], $message, 10, 0)));
    REPLACE($message);
    POINT();
    show_result(recv(ends[1], $answer, sizeof $answer, MSG_DONTWAIT));
    show_bytes($answer, sizeof $answer);
    close(ends[0]);
    close(ends[1]);
}

// fragment socket-option
int32_t $switch;
TARGETS($switch)
FUNCTION void $run(void) {
    int end = socket(AF_UNIX, SOCK_DGRAM, 0), found;
    POINT();
    setsockopt(end, SOL_SOCKET, SO_PASSCRED, &$switch, sizeof $switch);
    REPLACE($switch);
    getsockopt(end, SOL_SOCKET, SO_PASSCRED, &found, &(socklen_t){sizeof found});
    show(found);
    close(end);
}

// fragment event-counter
uint32_t *$view;
TARGETS($view, *$view)
FUNCTION void $run(void) {
    static uint64_t added = BETWEEN(1, 99);
    uint64_t total = 0;
    int counter = eventfd(1, EFD_NONBLOCK);
    __auto_type viewed = $view = (uint32_t *)&added;
    POINT();
    show_result(write(counter, &added, 8));
    REPLACE(*viewed);
    POINT();
    show_result(read(counter, &total, 8));
    show(total);
    close(counter);
}

// fragment epoll-data
uint64_t *$view;
TARGETS($view, *$view)
FUNCTION void $run(void) {
    static struct epoll_event wanted = {EPOLLIN | EPOLLONESHOT, {.u64 = RANDOM()}};
    struct epoll_event found = {0};
    int poller = epoll_create1(0), counter = eventfd(1, 0);
    __auto_type viewed = $view = (uint64_t *)((char *)&wanted + 4);
    POINT();
    epoll_ctl(poller, EPOLL_CTL_ADD, counter, &wanted);
    REPLACE(*viewed);
    POINT();
    show_result(epoll_wait(poller, &found, 1, 0));
    show(found.data.u64);
    close(poller);
    close(counter);
}

// fragment epoll-timeout sleeps
FUNCTION void $run(void) {
    struct epoll_event event;
    int poller = epoll_create1(0);
    POINT();
    show_result(epoll_wait(poller, &event, 1, BETWEEN(10, 30)));
    close(poller);
}

// fragment socket-timeout sleeps
FUNCTION void $run(void) {
    int ends[2];
    char byte;
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_usec = 20000}, sizeof(struct timeval));
    POINT();
    show_result(PICK(read(ends[0], &byte, 1), readv(ends[0], &(struct iovec){&byte, 1}, 1),
                     recv(ends[0], &byte, 1, 0)));
    close(ends[0]);
    close(ends[1]);
}

// fragment own-pipe plain
/* It leaves bytes in the pipe, which a copy that shared it would pass on to the next. */
uint32_t $sent = BETWEEN(0, 999);
TARGETS($sent)
FUNCTION void $run(void) {
    struct stat before, after;
    int ends[2], unread;
    uint16_t received;
    CHECK(!pipe2(ends, PICK(0, O_CLOEXEC)) && fcntl(ends[0], F_SETPIPE_SZ, PICK(1, 4, 32) * PAGE) > 0);
    int twin = dup(ends[1]);
    CHECK(!fcntl(ends[PICK(0, 1)], F_SETFL, O_NONBLOCK) && !fstat(twin, &before));
    POINT();
    fstat(ends[0], &after);
    show(before.st_ino == after.st_ino && before.st_mode == after.st_mode);
    for (int i = 0; i < 3; i++) show(fcntl(i < 2 ? ends[i] : twin, F_GETFL) * 2 + fcntl(i < 2 ? ends[i] : twin, F_GETFD));
    fcntl(twin, F_SETFL, fcntl(twin, F_GETFL) ^ O_NONBLOCK);
    show(fcntl(ends[1], F_GETFL));
    show(fcntl(twin, F_GETPIPE_SZ));
    show_result(write(twin, &$sent, 4));
    REPLACE($sent);
    show_result(read(ends[0], &received, 2));
    ioctl(ends[0], FIONREAD, &unread);
    show(received);
    show(unread);
    close(ends[0]);
    close(ends[1]);
    close(twin);
}

// fragment half-closed-pipe plain
FUNCTION void $run(void) {
    int ends[2], closed = PICK(0, 1);
    CHECK(!pipe(ends) && !close(ends[closed]));
    struct pollfd left = {ends[!closed], POLLIN | POLLOUT};
    POINT();
    show_result(poll(&left, 1, 0));
    show(left.revents);
    show(fcntl(ends[closed], F_GETFD));
    close(left.fd);
}

// fragment reopened-pipe
/* Its two readers are no duplicates, and so have flags of their own. */
FUNCTION void $run(void) {
    char name[32];
    int ends[2];
    CHECK(!pipe(ends));
    sprintf(name, "/proc/self/fd/%d", ends[0]);
    int other = open(name, O_RDONLY | O_NONBLOCK);
    POINT();
    show(fcntl(ends[0], F_GETFL));
    show(fcntl(other, F_GETFL));
    close(ends[0]);
    close(ends[1]);
    close(other);
}

// fragment passing-sockets plain
/* One pair is closed before the point, and one is opened after it. */
uint32_t $sent = BETWEEN(0, 999);
TARGETS($sent)
FUNCTION void $exchange(void) {
    uint32_t received = 0;
    int ends[2];
    CHECK(!socketpair(AF_UNIX, PICK(SOCK_STREAM, SOCK_DGRAM), 0, ends));
    show_result(send(ends[0], &$sent, 4, 0));
    show_result(recv(ends[1], &received, 4, 0));
    show(received);
    close(ends[0]);
    close(ends[1]);
}
FUNCTION void $run(void) {
    $exchange();
    POINT();
    $exchange();
    REPLACE($sent);
}

// fragment flags-of-a-device
/* A copy shares these with its leader. */
FUNCTION void $run(void) {
    int device = open("/dev/null", O_WRONLY);
    POINT();
    fcntl(device, F_SETFL, fcntl(device, F_GETFL) ^ O_NONBLOCK);
    show(fcntl(device, F_GETFL));
    close(device);
}
