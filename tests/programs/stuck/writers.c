/* Writes zeros over `cell` in every way there is, and prints what it then reads. An argument sets up SIGTRAP first. */
#define _GNU_SOURCE
#include <emmintrin.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096

volatile unsigned char *cell;
static unsigned char *pages;
static volatile int seen, traps;

static void show(const char *writer) { printf("%s %d\n", writer, *cell); }
static void on_trap(int signal) { traps += signal == SIGTRAP; }
static void on_signal(int signal) { seen = *cell + signal - SIGUSR1; }

/* The stack is placed so that the cell is the upper byte of the frame's `si_errno`. */
static void *frame;
static void find_frame(int signal, siginfo_t *info, void *context) { frame = (char *)&info->si_errno + 3, on_signal(signal); }
static void signal_on_stack(char *start) {
    sigaltstack(&(stack_t){.ss_sp = start, .ss_size = 8 * PAGE}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = find_frame, .sa_flags = SA_ONSTACK | SA_SIGINFO}, NULL);
    raise(SIGUSR1);
}

void ready(void) {}

int main(int count, char **arguments) {
    const char *trap = count > 1 ? arguments[1] : "";
    sigset_t only_trap, mask;
    struct sigaction action;
    sigemptyset(&only_trap), sigaddset(&only_trap, SIGTRAP);
    if (strstr(trap, "handle")) signal(SIGTRAP, on_trap);
    if (strstr(trap, "ignore")) signal(SIGTRAP, SIG_IGN);
    if (strstr(trap, "block")) sigprocmask(SIG_BLOCK, &only_trap, NULL), raise(SIGTRAP);
    pages = mmap(NULL, 8 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cell = pages;
    signal_on_stack((char *)pages);
    cell = frame;
    ready();

    *cell = 0, show("store");
    _mm_storeu_si128((void *)(cell - 5), _mm_setzero_si128()), show("vector");
    __atomic_and_fetch(cell, 0, __ATOMIC_SEQ_CST), show("atomic");
    void *to = pages;
    size_t bytes = 8 * PAGE;
    __asm__ volatile("rep stosb" : "+D"(to), "+c"(bytes) : "a"(0) : "memory");
    show("stos");
    static char zeros[8 * PAGE];
    void *from = zeros;
    to = pages, bytes = sizeof zeros;
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
    show("movs");
    /* The top byte of the nanoseconds. */
    clock_gettime(CLOCK_MONOTONIC, (void *)(cell - 15)), show("vdso");
    read(open("/dev/zero", O_RDONLY), pages, 8 * PAGE), show("read");
    close(creat("made", 0600));
    stat("made", (void *)(cell - __builtin_offsetof(struct stat, st_size))), show("redirected");
    madvise(pages, 8 * PAGE, MADV_DONTNEED), show("madvise");
    munmap(pages, 8 * PAGE);
    mmap(pages, 8 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0), show("mmap");
    raise(SIGUSR1), printf("frame %d\n", seen);
    fflush(stdout);
    if (!fork()) *cell = 0, show("fork"), exit(0);
    wait(NULL);
    if (!vfork()) *cell = 0, seen = *cell, _exit(0);
    wait(NULL), printf("vfork %d\n", seen);

    sigprocmask(SIG_UNBLOCK, &only_trap, &mask);
    sigaction(SIGTRAP, NULL, &action);
    if (action.sa_handler != SIG_DFL) raise(SIGTRAP);
    printf("SIGTRAP: blocked=%d ignored=%d handled=%d\n", sigismember(&mask, SIGTRAP), action.sa_handler == SIG_IGN, traps);
    fflush(stdout);
    execlp("echo", "echo", "exec", NULL);
}
