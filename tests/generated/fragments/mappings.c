#include <sys/shm.h>

// fragment mapped-input plain
uint8_t (*$view)[8];
TARGETS($view, (*$view)[i])
FUNCTION void $run(void) {
    int file = open("input.dat", O_RDONLY);
    void *text = map(PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, file);
    $view = text;
    POINT();
    PICK(, madvise(text, PAGE, MADV_DONTNEED);)
    show_bytes(text, 8);
    $view = NULL;
    munmap(text, PAGE);
    close(file);
}

// fragment private-mapping-of-written-file
/* A page that the program has not written shows what is later written to the file. */
FUNCTION void $run(void) {
    int file = create("$data");
    CHECK(write(file, "before", 6) == 6);
    char *text = map(PAGE, PROT_READ, MAP_PRIVATE, file);
    POINT();
    CHECK(pwrite(file, "later", 5, BETWEEN(0, 1)) == 5);
    show_bytes(text, 6);
    munmap(text, PAGE);
    close(file);
    show_and_remove("$data");
}

// fragment shared-mapping-of-file plain
uint64_t *$view;
TARGETS($view, *$view)
FUNCTION void $run(void) {
    int file = create("$data");
    CHECK(!ftruncate(file, 16));
    uint64_t *words = map(PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file);
    *($view = words) = RANDOM();
    POINT();
    words[1]++;
    $view = NULL;
    munmap(words, PAGE);
    close(file);
    show_and_remove("$data");
}

// fragment two-views-of-one-page
uint64_t *$view;
TARGETS($view, *$view)
FUNCTION void $run(void) {
    int file = memfd_create("page", 0);
    CHECK(!ftruncate(file, PAGE));
    uint64_t *written = map(PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file);
    uint64_t *read = map(PAGE, PROT_READ, MAP_SHARED, file);
    close(file);
    *($view = written) = RANDOM();
    POINT();
    show(*read);
    *written = 0;
    $view = NULL;
}

// fragment shared-counter
/* A forked copy would add to its parent's counter. */
FUNCTION void $run(void) {
    uint64_t *counter = map(PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
    POINT();
    show(++*counter);
    munmap(counter, PAGE);
}

// fragment system-v-memory
FUNCTION void $run(void) {
    int id = shmget(IPC_PRIVATE, PAGE, 0600);
    uint64_t *counter = shmat(id, NULL, 0);
    CHECK(!shmctl(id, IPC_RMID, NULL) && counter != MAP_FAILED);
    POINT();
    show(++*counter);
    shmdt(counter);
}

// fragment pages-left-out-of-forks
FUNCTION void $run(void) {
    uint64_t *page = map(PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    *page = RANDOM();
    CHECK(!madvise(page, PAGE, PICK(MADV_DONTFORK, MADV_WIPEONFORK)));
    POINT();
    show(*page);
    munmap(page, PAGE);
}

// fragment locked-pages
/* MADV_DONTNEED fails on a locked page, and a fork does not pass the lock on. */
FUNCTION void $run(void) {
    uint64_t *page = map(PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    CHECK(!mlock(page, PAGE));
    POINT();
    show_result(madvise(page, PAGE, MADV_DONTNEED));
    munmap(page, PAGE);
}

// fragment shared-view-of-input plain
FUNCTION void $run(void) {
    int file = open("input.dat", O_RDONLY);
    void *text = map(PAGE, PROT_READ, MAP_SHARED, file);
    close(file);
    POINT();
    show_bytes(text, 8);
    show_result(mprotect(text, PAGE, PROT_READ | PROT_WRITE));
    munmap(text, PAGE);
}

// fragment shared-view-of-written-file plain
/* It shows what is written later. Whether it can be made writable depends on how its file was opened. */
uint32_t $word = BETWEEN(0, 999);
TARGETS($word)
FUNCTION void $run(void) {
    int file = create("$data"), mapped = open("$data", PICK(O_RDONLY, O_RDWR));
    CHECK(pwrite(file, "second page", 11, PAGE) == 11);
    char *text = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, mapped, PAGE);
    CHECK(text != MAP_FAILED && !close(mapped));
    POINT();
    CHECK(pwrite(file, &$word, 4, PAGE + BETWEEN(0, 4)) == 4);
    REPLACE($word);
    show_bytes(text, 11);
    show_result(pread(file, text, 1, 0));
    show_result(mprotect(text, PAGE, PROT_READ | PROT_WRITE));
    munmap(text, PAGE);
    close(file);
    CHECK(!unlink("$data"));
}

// fragment parts-of-one-mapping
/* The kernel joins neighbours that came from one `open`, and `mremap` needs them joined. */
uint64_t $word = RANDOM();
TARGETS($word)
FUNCTION void $run(void) {
    int file = create("$data"), is_split = PICK(0, 1);
    uint64_t before = AT(uint64_t, $word, 0);
    CHECK(!ftruncate(file, 3 * PAGE));
    char *pages = map(2 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file);
    if (is_split) CHECK(!mprotect(pages + PAGE, PAGE, PROT_READ));
    else CHECK(mmap(pages + PAGE, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED);
    POINT();
    if (is_split) CHECK(!mprotect(pages + PAGE, PAGE, PROT_READ | PROT_WRITE));
    else CHECK(mmap(pages + PAGE, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, PAGE) != MAP_FAILED);
    /* Only after a fault, where no unfaulted checkpoint would show the difference. */
    size_t size = AT(uint64_t, $word, 0) == before ? 2 * PAGE : 3 * PAGE;
    if (size > 2 * PAGE) CHECK((pages = mremap(pages, 2 * PAGE, size, MREMAP_MAYMOVE)) != MAP_FAILED);
    munmap(pages, size);
    close(file);
    CHECK(!unlink("$data"));
}
