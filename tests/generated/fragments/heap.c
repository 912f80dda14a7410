#include <malloc.h>

// fragment reallocated-block plain
/* The largest size is a mapping, which the kernel moves. */
uint64_t (*$view)[4];
TARGETS($view, (*$view)[i])
FUNCTION void $run(void) {
    size_t size = PICK(32, 4000, 300000);
    void *block = malloc(size), *volatile neighbour = malloc(size);
    fill($view = block, sizeof *$view, RANDOM());
    POINT();
    $view = block = realloc(block, size * BETWEEN(2, 9));
    POINT();
    show_bytes(block, BETWEEN(16, 32));
    $view = NULL;
    free(block);
    free(neighbour);
}

// fragment reused-block plain
uint32_t (*$view)[16];
TARGETS($view, (*$view)[i])
FUNCTION void $run(void) {
    void *block = malloc(sizeof *$view);
    fill($view = block, sizeof *$view, RANDOM());
    POINT();
    free(block);
    $view = block = calloc(1, sizeof *$view);
    POINT();
    show_bytes(block, BETWEEN(8, 64));
    $view = NULL;
    free(block);
}

// fragment trimmed-heap plain
uint64_t *$view;
TARGETS($view, *$view)
FUNCTION void $run(void) {
    uint64_t *kept = malloc(64), *volatile freed = malloc(100000);
    fill(freed, 100000, 1);
    *($view = kept) = RANDOM();
    POINT();
    free(freed);
    malloc_trim(0);
    show(*kept);
    $view = NULL;
    free(kept);
}

// fragment remapped-pages plain
uint64_t *$view;
TARGETS($view, *$view)
FUNCTION void $run(void) {
    uint64_t *old = map(PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    uint64_t *new = map(2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    int index = BETWEEN(0, 511);
    *($view = old + index) = RANDOM();
    POINT();
    CHECK(mremap(old, PICK(1, PAGE), 2 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, new) == new);
    $view = new + index;
    CHECK(mmap(old, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == old);
    REPLACE(old[index]);
    POINT();
    show(new[index]);
    $view = NULL;
    munmap(old, PAGE);
    munmap(new, 2 * PAGE);
}

// fragment discarded-pages plain
uint64_t *$view;
TARGETS($view, *$view)
FUNCTION void $run(void) {
    uint64_t *page = map(PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    *($view = page) = RANDOM();
    POINT();
    PICK(madvise(page, PAGE, MADV_DONTNEED), madvise(page, PAGE, MADV_WILLNEED),
         mmap(page, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
    POINT();
    show(*page);
    $view = NULL;
    munmap(page, PAGE);
}

// fragment protected-pages plain
uint64_t *$view;
TARGETS($view, *$view)
FUNCTION void $run(void) {
    uint64_t *page = map(PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    *($view = page) = RANDOM();
    POINT();
    $view = NULL;
    mprotect(page, PAGE, PROT_NONE);
    POINT();
    mprotect(page, PAGE, PROT_READ);
    show(*page);
    munmap(page, PAGE);
}
