/* With FAULT='POINT EXPRESSION INDEX MASK' in its environment, this program applies that fault to itself. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION __attribute__((noipa))
#define BARRIER() __asm__ volatile("" ::: "memory")
#define AT(type, object, offset) (*(volatile type *)((char *)&(object) + (offset)))
#define CHECK(condition) ((condition) ? (void)0 : (dprintf(2, "failed: %s: %m\n", #condition), _exit(98)))
#define PAGE 4096

uint64_t always_matters = 0x0123456789abcdef;
uint64_t never_read = 1;
uint64_t read_and_ignored = 2;
uint64_t replaced_at_end = 3;

static int is_reference;
static struct {
    int point;
    char expression[64];
    size_t index;
    uint64_t mask;
} fault;

/* The conditional gives a bit field an ordinary type. */
#define FLIP(target)                                                        \
    if (!strcmp(fault.expression, #target)) {                               \
        size_t i __attribute__((unused)) = fault.index;                     \
        __auto_type value = 1 ? (target) : (target);                        \
        uint64_t bits = 0;                                                  \
        memcpy(&bits, &value, sizeof value);                                \
        dprintf(2, "before %lx\n", bits);                                   \
        bits ^= fault.mask;                                                 \
        memcpy(&value, &bits, sizeof value);                                \
        (target) = value;                                                   \
    }

static void flip_global(void);

/* The place for injectAt. Nothing happens between it and the spin, so a fault in either has the same effect. */
FUNCTION void mark(int point) {
    if (is_reference) dprintf(2, "point %d\n", point);
    if (is_reference && fault.point == point) flip_global();
    (void)AT(uint64_t, read_and_ignored, 0);
}

/* A chain of multiplications takes three cycles a turn on any processor. */
#define DEFINE_POINT(n)                                                                              \
    FUNCTION void point_##n(void) {                                                                  \
        long turns = is_reference ? 1 : TURNS_##n;                                                   \
        __asm__ volatile("1: imul %%rax, %%rax; dec %0; jnz 1b" : "+r"(turns) : : "rax", "memory");  \
    }
#define POINT(n) (mark(n), point_##n(), ({ BARRIER(); }))
#define LOCAL_POINT(n, local)                                   \
    do {                                                        \
        __asm__ volatile("" : "+r"(local));                     \
        POINT(n);                                               \
        __asm__ volatile("" : "+r"(local));                     \
        if (is_reference && fault.point == n) FLIP(local)       \
    } while (0)

/* Stands before a wait or a loop that never ends, so that the reference run needs no deadline. */
FUNCTION void about_to_hang(void) {
    if (is_reference) dprintf(2, "hang\n"), _exit(0);
}

FUNCTION void show(uint64_t value) { printf("%lx\n", value); }

FUNCTION void show_result(long result) { printf("%ld %d\n", result, result < 0 ? errno : 0); }

FUNCTION void show_bytes(const void *start, size_t length) {
    for (size_t i = 0; i < length; i++) printf("%02x", ((const volatile uint8_t *)start)[i]);
    puts("");
}

FUNCTION int create(const char *name) {
    int file = open(name, O_RDWR | O_CREAT | O_TRUNC, 0644);
    CHECK(file >= 0);
    return file;
}

/* Only standard output is compared, so no file may stay. */
FUNCTION void show_and_remove(const char *name) {
    char content[512];
    int file = open(name, O_RDONLY);
    ssize_t length = read(file, content, sizeof content);
    CHECK(length >= 0 && !close(file) && !unlink(name));
    show_bytes(content, length);
}

FUNCTION void *map(size_t length, int protection, int flags, int file) {
    void *start = mmap(NULL, length, protection, flags, file, 0);
    CHECK(start != MAP_FAILED);
    return start;
}

FUNCTION void fill(void *start, size_t length, uint64_t seed) {
    for (size_t i = 0; i < length; i++) AT(uint8_t, *(char *)start, i) = (seed = seed * 6364136223846793005 + 1) >> 56;
}

/* Follows the last use of a target. A proof that has missed that use then ends the run early, with a wrong verdict. */
#define REPLACE(object) fill(&(object), sizeof(object), 1)

FUNCTION void handle(int number, void (*handler)(int), int flags) {
    CHECK(!sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL));
}

FUNCTION void body(void);

int main(void) {
    const char *text = getenv("FAULT");
    if (text) {
        is_reference = 1;
        sscanf(text, "%d %63s %zu %lx", &fault.point, fault.expression, &fault.index, &fault.mask);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    }
    body();
    AT(uint64_t, replaced_at_end, 0) = 4;
    show(AT(uint64_t, replaced_at_end, 0));
    show(always_matters);
    return 0;
}
