#include <pthread.h>
#include <sys/socket.h>
#include <sys/uio.h>

// fragment long-message sleeps
/* More than a socket holds, so a stop finds it half sent. */
static char $sent[1 << 19];
static int $ends[2];
FUNCTION void *$drain(void *nothing) {
    static char received[1 << 16];
    while (read($ends[0], received, sizeof received) > 0) usleep(500);
    return nothing;
}
FUNCTION void $run(void) {
    pthread_t reader;
    struct iovec parts[] = {{$sent, BETWEEN(1, 999)}, {$sent, sizeof $sent}};
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, $ends));
    POINT();
    CHECK(!pthread_create(&reader, NULL, $drain, NULL));
    show_result(PICK(sendmsg($ends[1], &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0),
                     writev($ends[1], parts, 2), send($ends[1], $sent, sizeof $sent, 0)));
    close($ends[1]);
    pthread_join(reader, NULL);
    close($ends[0]);
}

// fragment ignored-trap no-gdb
uint64_t $word = RANDOM();
TARGETS($word)
FUNCTION void $run(void) {
    struct sigaction action;
    handle(SIGTRAP, SIG_IGN, 0);
    POINT();
    show($word & RANDOM());
    POINT();
    sigaction(SIGTRAP, &(struct sigaction){.sa_handler = SIG_DFL}, &action);
    show(action.sa_handler == SIG_IGN);
}
