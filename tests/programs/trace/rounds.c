/* Spends its time in rounds of `spin`, so it has a landmark in each: rounds [HOW]
 * A fault in `spin` has the same outcome in every round. Each variable is used in one way, after a round or at the end. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

enum { ROUNDS = 60 };

/* Masked: read at the start alone; read in each round to no effect; written at the end before it is read. */
volatile uint64_t dead_early = 1, dead_ignored = 2, dead_rewritten = 3;
uint64_t live_at_end = 5, live_by_kernel = 6, live_by_string = 7, live_by_vector[4] = {8}, live_beside_mask[4] = {9};
uint64_t live_beside_store = 10;
__thread uint64_t live_in_thread = 11;
/* Each is set right again after a round, so only the kernel keeps its trace. */
volatile uint64_t live_skips_write, live_changes_write, live_moves_offset;
/* It is read only if a coin says so. */
volatile uint64_t table = 42;

__attribute__((noipa)) void spin(void) {
    long turns = 500000;
    __asm__ volatile("1: imul %%rax, %%rax; dec %0; jnz 1b" : "+r"(turns) : : "rax", "memory");
}

/* Saves r12 to r14 as any function may. It hands on the copy of r13, and that of r14 from the dead stack.
 * It may read their slots first, as where the frame of a function that has returned lay there. */
__attribute__((naked)) void save(uint64_t *copies, int reads_slots) {
    __asm__("sub $65536, %rsp; test %esi, %esi; jz 1f; mov -8(%rsp), %rax; mov -16(%rsp), %eax; mov -24(%rsp), %rax;"
            "1: push %r12; push %r13; push %r14; xor %r12d, %r12d; mov 8(%rsp), %rax; mov %rax, (%rdi);"
            "pop %r14; pop %r13; pop %r12; mov -24(%rsp), %rax; mov %rax, 8(%rdi); add $65536, %rsp; ret");
}

static int toss(const char *how) {
    struct timespec now;
    struct stat status;
    if (!strcmp(how, "counter")) return __builtin_parityll(__rdtsc());
    if (!strcmp(how, "clock")) return clock_gettime(CLOCK_MONOTONIC, &now), __builtin_parityll(now.tv_nsec);
    if (!strcmp(how, "random")) return getrandom(&now, 1, 0), now.tv_sec & 1;
    if (!strcmp(how, "core")) return sched_getcpu() & 1;
    if (!strcmp(how, "status")) return fstat(1, &status), __builtin_parityll(status.st_ino);
    return 0;
}

static void after_round(void) {
    char digit = '0' + !!live_changes_write;
    if (!live_skips_write && write(1, &digit, 1) != 1) exit(1);
    if (live_moves_offset) lseek(1, -1, SEEK_CUR);
    live_skips_write = live_changes_write = live_moves_offset = 0;
    dead_ignored = 2 + 0 * dead_ignored;
}

int main(int argc, char **argv) {
    const char *how = argc > 1 ? argv[1] : "";
    int is_early = !strncmp(how, "early-", 6), coin = is_early && toss(how + 6), reads_slots = !strcmp(how, "slots");
    uint64_t copies[5], *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *page = dead_early;
    if (!strcmp(how, "large")) free(malloc(64 << 20));
    __asm__ volatile("mov $12, %%r12; mov $13, %%r13; mov $14, %%r14" : : : "memory");
    for (int round = 0; round < ROUNDS; round++) {
        spin();
        after_round();
    }
    save(copies, reads_slots);
    dead_rewritten = 3;
    *(volatile uint8_t *)&live_beside_store = 0;
    void *from = &live_by_string, *to = &copies[2];
    long length = 8;
    __asm__ volatile("rep movsb" : "+S"(from), "+D"(to), "+c"(length) : : "memory");
    __asm__ volatile("pxor %%xmm0, %%xmm0; maskmovdqu %%xmm0, %%xmm0" : : "D"(live_beside_mask) : "xmm0", "memory");
    page = mremap(page, 4096, 1 << 20, MREMAP_MAYMOVE);
    if (write(1, &live_by_kernel, 8) != 8) return 1;
    printf("%lx %lx %lx %lx %lx %lx %lx %lx\n", copies[0], copies[1], copies[2], dead_rewritten, live_at_end,
           live_beside_store, live_in_thread, *page);
    fwrite(live_by_vector, sizeof live_by_vector, 1, stdout);
    fwrite(live_beside_mask, sizeof live_beside_mask, 1, stdout);
    printf("%lx\n", (is_early ? coin : toss(how)) ? table : 42);
}
