/* Makes the call that its argument names, which a stop would end early. It prints what it prints without a debugger
   only if no stop shows. `unused` is never read. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIZE (1 << 20)
#define IS(name) !strcmp(mode, name)

long unused;
static const char *mode;
static unsigned char sent[SIZE], received[SIZE];
static int ends[2], caller_state;

void probe(void) {}

/* Until the first thread sleeps in its call. */
static void await_caller(void) {
    char line[256] = "";
    while (!strstr(line, ") S ")) usleep(500), pread(caller_state, line, sizeof line - 1, 0);
}

static void *other_end(void *nothing) {
    if (IS("waitall")) write(ends[0], sent, 1000);
    await_caller();
    probe();
    await_caller();
    probe();
    if (IS("epoll")) dlopen("libm.so.6", RTLD_NOW);
    if (IS("epoll") || IS("socket") || IS("signal")) {
        await_caller();
        if (IS("signal")) kill(getpid(), SIGUSR1);
        else write(ends[0], "x", 1);
    } else if (IS("waitall")) write(ends[0], sent + 1000, SIZE - 1000);
    else for (long at = 0, count; (count = read(ends[0], received + at, SIZE - at)) > 0;) at += count;
    return NULL;
}

static long call(void) {
    struct iovec parts[] = {{sent, 10}, {sent + 10, SIZE / 2}, {sent, 0}, {sent + 10 + SIZE / 2, SIZE / 2 - 10}};
    struct mmsghdr messages[] = {{{.msg_iov = parts, .msg_iovlen = 1}}, {{.msg_iov = parts + 1, .msg_iovlen = 1}},
                                 {{.msg_iov = parts + 3, .msg_iovlen = 1}}, {{.msg_iov = parts, .msg_iovlen = 1}}};
    struct epoll_event event = {EPOLLIN};
    sigset_t mask;
    if (IS("write")) return write(ends[1], sent, SIZE);
    if (IS("writev")) return writev(ends[1], parts, 4);
    if (IS("sendmsg")) return sendmsg(ends[1], &(struct msghdr){.msg_iov = parts, .msg_iovlen = 4}, 0);
    if (IS("sendmmsg")) return sendmmsg(ends[1], messages, 3, 0);
    if (IS("waitall")) return recv(ends[1], received, SIZE, MSG_WAITALL);
    if (IS("socket")) return recv(ends[1], received, 1, 0);
    if (IS("signal")) return sigprocmask(0, NULL, &mask), sigtimedwait(&mask, NULL, &(struct timespec){100});
    if (IS("sendfile")) {
        int file = memfd_create("", 0);
        pwrite(file, sent, SIZE, 0);
        return sendfile(ends[1], file, NULL, SIZE);
    }
    int poller = epoll_create1(0);
    epoll_ctl(poller, EPOLL_CTL_ADD, ends[1], &event);
    return epoll_wait(poller, &event, 1, -1);
}

int main(int argc, char **argv) {
    pthread_t thread;
    sigset_t mask;
    mode = argv[1];
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    sigprocmask(SIG_BLOCK, &mask, NULL);
    for (int i = 0; i < SIZE; i += 97) sent[i] = i % 251;
    if (IS("write") || IS("writev")) pipe(ends);
    else socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    if (IS("socket")) setsockopt(ends[1], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){100}, sizeof(struct timeval));
    caller_state = open("/proc/thread-self/stat", O_RDONLY);
    pthread_create(&thread, NULL, other_end, NULL);
    long result = call();
    printf("%ld %d", result, result < 0 ? errno : 0);
    fflush(stdout);
    if (result < 0) return 1;
    close(ends[1]);
    pthread_join(thread, NULL);
    printf(" %d\n", !memcmp(sent, received, SIZE));
}
