/* Makes calls that a stop would end early, and prints what they gave: broken_off waits|transfers|signals [ignored]
   All the while another thread calls `tick`, or sends this one a signal that it ignores. `unused` is never read. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (dprintf(2, "failed: %s: %m\n", #condition), _exit(98)))
#define MILLISECONDS 12
#define SIZE (1 << 19)

long unused;
static pthread_t main_thread;
static const struct timespec limit = {.tv_nsec = MILLISECONDS * 1000000};
static unsigned char sent[SIZE], received[SIZE];
static int ends[2];

__attribute__((noipa)) void tick(void) { usleep(1500); }

static void *disturb(void *sends_signals) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    for (int turn = 0;; turn++) {
        tick();
        if (sends_signals) pthread_kill(main_thread, turn % 2 ? SIGWINCH : SIGUSR2);
    }
    return NULL;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

static void show(const char *name, long result) { printf("%s: %ld %d\n", name, result, result < 0 ? errno : 0); }

/* A socket's limit is counted in ticks of up to 10 ms, of which the first may be short. */
#define WAIT(call)                                                 \
    do {                                                           \
        double start = now();                                      \
        show(#call, call);                                         \
        if (now() - start < MILLISECONDS - slack) puts("early");   \
    } while (0)

static int with_limits(int socket) {
    struct timeval time = {.tv_usec = MILLISECONDS * 1000};
    CHECK(!setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &time, sizeof time));
    CHECK(!setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &time, sizeof time));
    return socket;
}

/* The second connection finds the listener's queue full. */
static void connect_twice(struct sockaddr *address, socklen_t length, socklen_t room) {
    int slack = 10, family = address->sa_family, listener = with_limits(socket(family, SOCK_STREAM, 0));
    CHECK(!bind(listener, address, length) && !listen(listener, 0) && !getsockname(listener, address, &room));
    WAIT(accept(listener, NULL, NULL));
    CHECK(!connect(socket(family, SOCK_STREAM, 0), address, room));
    CHECK(poll(&(struct pollfd){listener, POLLIN}, 1, -1) == 1);
    WAIT(connect(with_limits(socket(family, SOCK_STREAM, 0)), address, room));
}

static void waits(void) {
    int slack = 0, poller = epoll_create1(0), pipe_ends[2], set = semget(IPC_PRIVATE, 1, 0600);
    struct epoll_event event;
    sigset_t none, one;
    sigemptyset(&none);
    sigemptyset(&one);
    sigaddset(&one, SIGUSR1);
    WAIT(semtimedop(set, &(struct sembuf){.sem_op = -1}, 1, &limit));
    semctl(set, 0, IPC_RMID);
    WAIT(epoll_wait(poller, &event, 1, MILLISECONDS));
    WAIT(epoll_pwait(poller, &event, 1, MILLISECONDS, &one));
    WAIT(sigtimedwait(&one, NULL, &limit));
    aio_context_t context = 0;
    struct io_event done;
    CHECK(!syscall(SYS_io_setup, 1, &context));
    WAIT(syscall(SYS_io_getevents, context, 1, 1, &done, &limit));
    WAIT(syscall(SYS_io_pgetevents, context, 1, 1, &done, &limit, NULL));

    slack = 10;
    struct iovec byte = {received, 1};
    struct mmsghdr message = {{.msg_iov = &byte, .msg_iovlen = 1}};
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends) && !pipe(pipe_ends));
    int end = with_limits(ends[0]);
    WAIT(read(end, received, 1));
    WAIT(readv(end, &byte, 1));
    WAIT(recvmmsg(end, &message, 1, 0, NULL));
    WAIT(splice(end, NULL, pipe_ends[1], NULL, 1, 0));
    while (send(end, sent, SIZE, MSG_DONTWAIT) > 0) {}
    WAIT(write(end, sent, 1));
    WAIT(sendmsg(end, &message.msg_hdr, 0));
    struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    connect_twice((struct sockaddr *)&loopback, sizeof loopback, sizeof loopback);
    connect_twice((struct sockaddr *)&(struct sockaddr_un){AF_UNIX}, sizeof(sa_family_t), sizeof(struct sockaddr_un));
}

static void *read_slowly(void *nothing) {
    for (long length, done = 0; done < SIZE && (length = read(ends[0], received + done, 1 << 16)) > 0; done += length)
        usleep(700);
    return nothing;
}

static void *write_slowly(void *nothing) {
    for (long done = 0; done < SIZE && write(ends[0], sent + done, SIZE / 8) > 0; done += SIZE / 8) usleep(700);
    return nothing;
}

static void *send_datagrams(void *nothing) {
    for (int index = 0; index < 4; index++) usleep(2000), write(ends[0], sent + index, 10 + index);
    return nothing;
}

static void *leave_later(void *nothing) {
    poll(&(struct pollfd){ends[0], POLLIN}, 1, -1);
    usleep(5000);
    shutdown(ends[0], SHUT_RDWR);
    return nothing;
}

/* Over a pipe if `type` is 0. */
#define TRANSFER(type, peer, call)                                         \
    do {                                                                   \
        pthread_t thread;                                                  \
        memset(received, 0, SIZE);                                         \
        CHECK(!(type ? socketpair(AF_UNIX, type, 0, ends) : pipe(ends)));  \
        CHECK(!pthread_create(&thread, NULL, peer, NULL));                 \
        int end = ends[1];                                                 \
        show(#call, call);                                                 \
        close(end);                                                        \
        pthread_join(thread, NULL);                                        \
        close(ends[0]);                                                    \
        printf("same: %d\n", !memcmp(sent, received, SIZE));               \
    } while (0)

static void transfers(void) {
    for (long index = 0; index < SIZE; index++) sent[index] = index * 2654435761 >> 20;
    struct iovec out[] = {{sent, 5}, {sent, 0}, {sent + 5, SIZE / 2 - 5}, {sent + SIZE / 2, SIZE / 2}};
    struct iovec in[] = {{received, 100000}, {received + 100000, SIZE - 100000}};
    struct mmsghdr halves[] = {{{.msg_iov = out, .msg_iovlen = 3}}, {{.msg_iov = out + 3, .msg_iovlen = 1}}};
    struct mmsghdr datagrams[4];
    for (int index = 0; index < 4; index++) datagrams[index] = (struct mmsghdr){{.msg_iov = in, .msg_iovlen = 1}};
    int file = memfd_create("sent", 0), full[2];
    CHECK(write(file, sent, SIZE) == SIZE && !pipe(full) && fcntl(full[1], F_SETPIPE_SZ, SIZE) >= SIZE);
    CHECK(write(full[1], sent, SIZE) == SIZE);
    off_t offset = 0;

    TRANSFER(0, read_slowly, write(end, sent, SIZE));
    TRANSFER(0, read_slowly, pwritev2(end, out, 4, -1, 0));
    TRANSFER(SOCK_STREAM, read_slowly, writev(end, out, 4));
    TRANSFER(SOCK_STREAM, read_slowly, sendmsg(end, &(struct msghdr){.msg_iov = out, .msg_iovlen = 4}, 0));
    TRANSFER(SOCK_STREAM, read_slowly, sendmmsg(end, halves, 2, 0));
    TRANSFER(SOCK_STREAM, read_slowly, sendfile(end, file, &offset, 2 * SIZE));
    TRANSFER(SOCK_STREAM, read_slowly, splice(full[0], NULL, end, NULL, 2 * SIZE, 0));
    TRANSFER(SOCK_STREAM, write_slowly, recv(end, received, SIZE, MSG_WAITALL));
    TRANSFER(SOCK_STREAM, write_slowly, recvmsg(end, &(struct msghdr){.msg_iov = in, .msg_iovlen = 2}, MSG_WAITALL));
    TRANSFER(SOCK_DGRAM, send_datagrams, recvmmsg(end, datagrams, 4, 0, NULL));
    TRANSFER(SOCK_DGRAM, send_datagrams, recv(end, received, SIZE, MSG_WAITALL));
    TRANSFER(SOCK_STREAM, leave_later, send(end, sent, SIZE, MSG_NOSIGNAL) < SIZE);
    printf("%u %u %u %ld\n", halves[0].msg_len, halves[1].msg_len, datagrams[3].msg_len, (long)offset);

    struct iovec large = {malloc(16 * SIZE), 16 * SIZE};
    show("zeros", readv(open("/dev/zero", O_RDONLY), &large, 1));
    show("random", getrandom(large.iov_base, 4 * SIZE, 0));
}

static volatile int deliveries, has_returned;
static void count(int number) { deliveries++; }

/* One signal could come before the wait. */
static void *signal_until_returned(void *nothing) {
    for (usleep(6000); !has_returned; usleep(3000)) pthread_kill(main_thread, SIGUSR1);
    return nothing;
}

#define SIGNALLED(call)                                                      \
    do {                                                                     \
        pthread_t thread;                                                    \
        has_returned = 0;                                                    \
        CHECK(!pthread_create(&thread, NULL, signal_until_returned, NULL));  \
        show(#call, call);                                                   \
        has_returned = 1;                                                    \
        pthread_join(thread, NULL);                                          \
    } while (0)

static int is_in_masked_wait(void) {
    char path[64], line[256] = "";
    sprintf(path, "/proc/self/task/%d/status", getpid());
    FILE *status = fopen(path, "r");
    while (fgets(line, sizeof line, status) && strncmp(line, "SigBlk:", 7)) {}
    fclose(status);
    return strtoull(line + 7, NULL, 16) == 1 << (SIGUSR1 - 1);
}

/* Signals a wait whose own mask blocks that, and ends it later. */
static void *signal_masked_wait(void *nothing) {
    while (!is_in_masked_wait()) usleep(500);
    pthread_kill(main_thread, SIGUSR1);
    usleep(10000);
    printf("delivered within the wait: %d\n", deliveries);
    write(ends[1], "", 1);
    return nothing;
}

static void signals(void) {
    struct epoll_event event;
    pthread_t thread;
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, SIGUSR1);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count, .sa_flags = SA_RESTART}, NULL);
    CHECK(!pipe(ends) && !pthread_create(&thread, NULL, signal_masked_wait, NULL));
    show("ppoll", ppoll(&(struct pollfd){ends[0], POLLIN}, 1, NULL, &one));
    pthread_join(thread, NULL);
    printf("delivered after it: %d\n", deliveries);

    SIGNALLED(epoll_wait(epoll_create1(0), &event, 1, -1));
    CHECK(!pipe(ends));
    SIGNALLED(write(ends[1], sent, SIZE));

    /* Without any handler, the program's own job control ends this wait too. */
    int status;
    pid_t child = fork();
    if (!child) _exit(epoll_wait(epoll_create1(0), &event, 1, -1) < 0 ? errno : 0);
    do {
        usleep(4000);
        kill(child, SIGSTOP);
        waitpid(child, &status, WUNTRACED);
    } while (WIFSTOPPED(status) && !kill(child, SIGCONT));
    printf("child: %d\n", WEXITSTATUS(status));
}

int main(int argc, char **argv) {
    pthread_t thread;
    main_thread = pthread_self();
    signal(SIGUSR2, SIG_IGN);
    CHECK(argc > 1 && !pthread_create(&thread, NULL, disturb, argv[2]));
    (!strcmp(argv[1], "waits") ? waits : !strcmp(argv[1], "transfers") ? transfers : signals)();
    tick();
}
