/* Ends buffers in every way, and uses their memory again. At `probe` only the 12 bytes of those called `kept…` are left.
 * A fault in them changes nothing that is printed. It also compiles as C++. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#ifdef __cplusplus
#include <vector>
#endif

#include "../../../include/carolfi.h"

#define APART __attribute__((noinline, noipa))

enum { SMALL = 200, PAGE = 4096, LARGE = 1 << 20, PATTERN = 0x5a };

static char kept_global[1];
static __thread char of_thread[SMALL];
static struct { char *bytes; size_t length; } reused[64];
static int reuses, changes;
static jmp_buf back;

static void expose(const char *name, char *bytes, size_t length) { CAROLFI_EXPOSE(name, bytes, length); }

static void reuse(void *bytes, size_t length) {
    reused[reuses].bytes = (char *)memset(bytes, PATTERN, length);
    reused[reuses++].length = length;
}

APART void probe(void) { __asm__ volatile("" ::: "memory"); }

static void probe_and_verify(void) {
    probe();
    for (int i = 0; i < reuses; i++)
        for (size_t at = 0; at < reused[i].length; at++) changes += reused[i].bytes[at] != PATTERN;
}

static char *block(size_t length) { return (char *)calloc(length, 1); }
static char *pages(void *at, size_t count) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0);
    return (char *)mmap(at, count * PAGE, PROT_READ | PROT_WRITE, flags, -1, 0);
}

static void *free_it(void *bytes) {
    free(bytes);
    return 0;
}

static void on_heap(void) {
    char *before = block(SMALL), *freed = block(SMALL), *after = block(SMALL), *bytes;
    pthread_t thread;
    expose("kept_before", before + SMALL - 1, 1);
    expose("freed", freed, SMALL);
    expose("kept_after", after, 1);
    free(freed);
    reuse(block(SMALL), SMALL);

    expose("field", (bytes = block(3000)) + 2900, 100);
    expose("same_block", bytes + 1000, 100);
    free(bytes);
    reuse(block(3000), 3000);

    expose("large", (bytes = block(LARGE)) + LARGE - SMALL, SMALL);
    free(bytes);
    reuse(block(LARGE), LARGE);
    expose("kept_large", block(LARGE) + LARGE / 2, 1);

    expose("aligned", (bytes = (char *)aligned_alloc(PAGE, 2 * PAGE)) + 2 * PAGE - SMALL, SMALL);
    free(bytes);

    expose("of_another_thread", bytes = block(SMALL), SMALL);
    pthread_create(&thread, 0, free_it, bytes);
    pthread_join(thread, 0);

    expose("exposed_again", bytes = block(SMALL), SMALL);
    expose("exposed_again", block(SMALL), 1);
    free(bytes);
#ifdef REALLOC
    expose("moved", bytes = block(SMALL), SMALL);
    reuse(realloc(bytes, 50000), 50000);
    expose("shrunk", (bytes = block(3000)) + 2000, 1000);
    reuse(realloc(bytes, 100), 100);
    reuse(block(2800), 2800);
#endif
#ifdef __cplusplus
    static std::vector<char> grown(SMALL);
    expose("grown", grown.data(), SMALL);
    grown.resize(50000);
    expose("deleted", (bytes = new char[SMALL]) + 100, 100);
    delete[] bytes;
    reuse(new char[SMALL], SMALL);
#endif
}

static void in_mappings(void) {
    char *bytes = pages(0, 5);
    expose("kept_below", bytes + PAGE - 1, 1);
    expose("unmapped", bytes + PAGE, PAGE);
    expose("kept_above", bytes + 2 * PAGE, 1);
    expose("mapped_over", bytes + 3 * PAGE, PAGE);
    expose("cut_off", bytes + 4 * PAGE, PAGE);
    syscall(SYS_munmap, bytes + PAGE, PAGE);
    reuse(pages(bytes + PAGE, 1), PAGE);
    mremap(bytes + 3 * PAGE, 2 * PAGE, PAGE, 0);
    reuse(pages(bytes + 3 * PAGE, 1), PAGE);

    char *target = pages(0, 1);
    expose("remapped", bytes = pages(0, 1), PAGE);
    expose("remapped_over", target, PAGE);
    reuse(mremap(bytes, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, target), PAGE);
#ifdef DLCLOSE
    void *library = dlopen("./library", RTLD_NOW);
    expose("closed", (char *)dlsym(library, "weights"), SMALL);
    dlclose(library);
#endif
}

static void *exposes_its_own(void *makers) {
    char local[SMALL];
    expose("of_ended_thread", local, SMALL);
    expose("thread_local", of_thread, SMALL);
    expose("kept_of_maker", (char *)makers, 1);
    return 0;
}

APART static void returns(void) {
    char local[SMALL];
    expose("returned", local, SMALL);
}

APART static void jumps(void) {
    char local[SMALL];
    expose("jumped_from", local, SMALL);
    longjmp(back, 1);
}

static inline __attribute__((always_inline)) void inlined(void) {
    char local[SMALL];
    expose("inlined", local, SMALL);
}

APART static void leaves_its_blocks(void) {
    char kept[1];
    expose("kept_outer", kept, 1);
    inlined();
    {
        char local[SMALL];
        expose("of_block", local, SMALL);
    }
    {
        char local[SMALL], also_kept[1];
        expose("kept_inner", also_kept, 1);
        reuse(local, SMALL);
        probe_and_verify();
    }
}

APART static void called_twice(int round) {
    char local[SMALL];
    if (round == 0) {
        expose("of_earlier_call", local, SMALL);
    } else {
        reuse(local, SMALL);
        returns();
        if (!setjmp(back)) jumps();
        leaves_its_blocks();
    }
    __asm__ volatile("" : : "r"(local) : "memory");
}

int main(void) {
    char of_main[2] = {0};
    pthread_t thread;
    expose("kept_global", kept_global, 1);
    expose("kept_of_main", of_main, 1);
    expose("kept_thread_local", of_thread, 1);
    on_heap();
    in_mappings();
    pthread_create(&thread, 0, exposes_its_own, of_main + 1);
    pthread_join(thread, 0);
    for (volatile int round = 0; round < 2; round++) called_twice(round);
    printf("%d bytes of reused memory have changed\n", changes);
}
