/* Uses that a watchpoint misses or misreads. Flipping bit 4 of any of these globals in work() changes the output. */
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE_OF(variable) ((void *)((uintptr_t)&(variable) & ~4095ul))

uint64_t divisor = 16;
/* xor %eax, %eax; ret. The fault makes it an `and`, which keeps the 1 in eax. */
uint64_t code = 0xc3c031;
uint64_t destination;

static void work(void) {
    for (volatile long round = 0; round < 10000000; round++) {}
}

static void on_division_by_zero(int signal) {
    divisor = signal;
    _exit(write(1, "trapped\n", 8) < 0);
}

static long divide(void) {
    long quotient = 64;
    signal(SIGFPE, on_division_by_zero);
    work();
    __asm__ volatile("xor %%edx, %%edx; divq %1" : "+a"(quotient) : "m"(divisor) : "rdx");
    return quotient;
}

static void allow_execution(void) {
    if (mprotect(PAGE_OF(code), 4096, PROT_READ | PROT_WRITE | PROT_EXEC)) abort();
}

static long execute(int is_allowed_early) {
    long result = 1;
    if (is_allowed_early) allow_execution();
    work();
    if (!is_allowed_early) allow_execution();
    __asm__ volatile("call *%1" : "+a"(result) : "r"(&code) : "memory", "cc");
    code = 7;
    return result;
}

/* Two landing places, 16 bytes apart. The second follows a store to `destination` that never runs. */
long landing(void), jump(void);
__asm__(".text; jump: lea destination(%rip), %rdi; jmp *(%rdi)\n"
        ".balign 32; landing: .cfi_startproc; mov $1, %eax; ret\n"
        ".org landing + 13, 0x90; mov %rax, (%rdi); mov $2, %eax; ret; .cfi_endproc");

/* The kernel clears the top byte, so the value has changed by the time that the jump reads it. */
static long jump_after_the_kernel(void) {
    int zeros = open("/dev/zero", O_RDONLY);
    destination = (uintptr_t)landing | 0xfful << 56;
    work();
    if (read(zeros, (char *)&destination + 7, 1) != 1) abort();
    return jump();
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    if (!strcmp(argv[1], "divide")) printf("%ld\n", divide());
    else if (!strcmp(argv[1], "jump")) printf("%ld\n", jump_after_the_kernel());
    else printf("%ld\n", execute(!strcmp(argv[1], "execute")));
    return 0;
}
