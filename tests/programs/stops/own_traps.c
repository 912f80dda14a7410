/* Uses SIGTRAP in one way after another, and prints its state after each: own_traps [raise]
   Without the argument it raises no signal, and so may have watchpoints. `pad` is never read. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>

volatile long pad;
static volatile int deliveries;

__attribute__((noipa)) void work(void) {
    for (volatile long turn = 0; turn < 1000000; turn++) {}
}

static void count(int number) { deliveries++; }

static void change_mask(int how) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTRAP);
    sigprocmask(how, &set, NULL);
}

/* Each store is the first to one byte, so a watchpoint stays set through all the changes. */
static void try(const char *name) {
    static int stores;
    sigset_t mask, pending;
    struct sigaction action;
    work();
    ((volatile char *)&pad)[stores % 8] = 0x55 + stores;
    stores++;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    sigpending(&pending);
    sigaction(SIGTRAP, NULL, &action);
    const char *handler = action.sa_handler == count ? "handled" : action.sa_handler == SIG_IGN ? "ignored" : "default";
    printf("%s: %s, blocked %d, pending %d, delivered %d\n", name, handler, sigismember(&mask, SIGTRAP),
           sigismember(&pending, SIGTRAP), deliveries);
}

static void try_in_handler(int number) { try("in a handler that blocks it"); }

#define raise(number) (argc > 1 ? raise(number) : 0)

int main(int argc, char **argv) {
    change_mask(SIG_BLOCK);
    try("blocked");
    signal(SIGTRAP, count);
    try("blocked and handled");
    raise(SIGTRAP);
    try("pending");
    change_mask(SIG_UNBLOCK);
    try("unblocked");
    struct sigaction blocking = {.sa_handler = try_in_handler};
    sigfillset(&blocking.sa_mask);
    sigaction(SIGUSR1, &blocking, NULL);
    raise(SIGUSR1);
    try("after that handler");
    sigaction(SIGTRAP, &(struct sigaction){.sa_handler = count, .sa_flags = SA_RESETHAND}, NULL);
    raise(SIGTRAP);
    try("handled once");
    signal(SIGTRAP, SIG_IGN);
    try("ignored");
    raise(SIGTRAP);
    try("still ignored");
}
