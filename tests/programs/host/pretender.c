/* Runs a command on what seems another host:  pretender HOST COMMAND [ARG...]
 *
 * A HOST such as 4.18 lacks what later kernels brought. Any other accepts one kind of request, and does nothing.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define ANY (-1)
#define PRETEND 0
#define PAGEMAP_SCAN 0xc0606610

/* A call gives the error if its argument passes the test. */
static const struct { const char *hosts; int call, argument, test; unsigned value; int error; } rules[] = {
    {"4.14 4.18", SYS_ptrace, 0, BPF_JGE, 0x420e, EIO}, /* from PTRACE_GET_SYSCALL_INFO on */
    {"4.14 4.18", SYS_ioctl, 1, BPF_JEQ, PAGEMAP_SCAN, ENOTTY},
    {"4.14 4.18", SYS_madvise, 2, BPF_JGE, 20, EINVAL},
    {"4.14 4.18", SYS_seccomp, 1, BPF_JGE, 8, EINVAL}, /* from the listener on */
    {"4.14", SYS_seccomp, 1, BPF_JGE, 4, EINVAL},
    {"4.14", SYS_rseq, ANY, 0, 0, ENOSYS},
    {"watchpoints", SYS_ptrace, 0, BPF_JEQ, PTRACE_POKEUSER, PRETEND},
    {"registers", SYS_ptrace, 0, BPF_JEQ, PTRACE_SETREGS, PRETEND},
    {"vectors", SYS_ptrace, 0, BPF_JEQ, PTRACE_SETREGSET, PRETEND},
    {"steps", SYS_ptrace, 0, BPF_JEQ, PTRACE_SINGLESTEP, PRETEND},
    {"masks", SYS_ptrace, 0, BPF_JEQ, PTRACE_SETSIGMASK, PRETEND},
    {"interrupts", SYS_ptrace, 0, BPF_JEQ, PTRACE_INTERRUPT, PRETEND},
    {"yama", SYS_ptrace, 0, BPF_JEQ, PTRACE_SEIZE, EPERM},
    {"filter", SYS_seccomp, ANY, 0, 0, PRETEND},
    {"memory", SYS_pwrite64, ANY, 0, 0, EIO},
    {"timers", SYS_timer_settime, 1, BPF_JEQ, TIMER_ABSTIME, PRETEND},
    {"clocks", SYS_clock_getres, 0, BPF_JGE, 0x80000000, EINVAL},
    {"pagemap", SYS_ioctl, 1, BPF_JEQ, PAGEMAP_SCAN, PRETEND},
    {"addresses", SYS_personality, ANY, 0, 0, PRETEND},
};

static struct sock_filter program[128], *next = program;

static void load(unsigned offset) { *next++ = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset); }
static void only_if(int test, unsigned value, int length) {
    *next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | test | BPF_K, value, 0, length);
}
static void answer(unsigned action) { *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, action); }
static void load_argument(int index) { load(offsetof(struct seccomp_data, args) + 8 * index); }

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++) {
        if (!strstr(rules[i].hosts, argv[1])) continue;
        load(offsetof(struct seccomp_data, nr));
        only_if(BPF_JEQ, rules[i].call, rules[i].argument == ANY ? 1 : 3);
        if (rules[i].argument != ANY) {
            load_argument(rules[i].argument);
            only_if(rules[i].test, rules[i].value, 1);
        }
        answer(SECCOMP_RET_ERRNO | rules[i].error);
    }
    if (next == program) return 2;
    if (argv[1][0] == '4') {
        /* pidfd_send_signal, and with it clone3, close_range, openat2 and faccessat2. A tracer skips a call by -1. */
        load(offsetof(struct seccomp_data, nr));
        only_if(BPF_JGE, 0x80000000, 1);
        answer(SECCOMP_RET_ALLOW);
        only_if(BPF_JGE, 424, 1);
        answer(SECCOMP_RET_ERRNO | ENOSYS);
    }
    answer(SECCOMP_RET_ALLOW);
    struct sock_fprog filter = {next - program, program};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0)
        execvp(argv[2], argv + 2);
    perror(argv[2]);
    return 127;
}
