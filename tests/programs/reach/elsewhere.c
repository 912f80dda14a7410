/* Spends its time where `main` is hard to see. Usage: elsewhere signal|generated|switched|child [late] */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static void spin(int unused) {
    for (long i = 0; i < 20000000; i++) __asm__ volatile("" ::: "memory");
}

/* Keeps the old stack pointer in a global, and leaves by a jump, as a coroutine library would. */
void call_on(char *stack, void (*function)(int));
void *saved;
__asm__(".text; call_on: mov %rsp, saved(%rip); mov %rdi, %rsp; call *%rsi; lea 1f(%rip), %rax; jmp *%rax;"
        "1: mov saved(%rip), %rsp; ret");

/* With `late`, nothing qualifies at most moments. */
__attribute__((constructor)) static void before_main(int argc) {
    for (int round = 0; argc > 2 && round < 3; round++) spin(0);
}

int main(int argc, char **argv) {
    volatile long kept = 5;
    char *stack = mmap(NULL, 1 << 16, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!strcmp(argv[1], "signal")) {
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = 1 << 16}, NULL);
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = spin, .sa_flags = SA_ONSTACK}, NULL);
        raise(SIGUSR1);
    } else if (!strcmp(argv[1], "generated")) {
        /* push rbx; sub rsp, 16; call rdi; add rsp, 16; pop rbx; ret */
        memcpy(stack, "\x53\x48\x83\xec\x10\xff\xd7\x48\x83\xc4\x10\x5b\xc3", 13);
        ((void (*)(void (*)(int)))stack)(spin);
    } else if (!strcmp(argv[1], "switched")) {
        call_on(stack + (1 << 16), spin);
    } else if (fork() == 0) {
        spin(0);
        return printf("%ld\n", kept) < 0;
    }
    wait(NULL);
    printf("%ld\n", kept);
}
