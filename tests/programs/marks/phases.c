/* Works in and between windows. A fault in `inside` is an SDC.
 *
 *     phases START_UP_TURNS WINDOWS [child | asks | logs | expires]
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "../../../include/carolfi.h"

#define PAGES 6000
#define SPIN(name)                                                                                  \
    __attribute__((noipa)) void name(long turns) {                                                  \
        __asm__ volatile("1: imul %%rax, %%rax; dec %0; jnz 1b" : "+r"(turns) : : "rax", "memory"); \
    }

SPIN(start_up)
SPIN(first_half)
SPIN(second_half)
SPIN(between)

unsigned long inside;
char (*pages)[4096];

/* In a fork, each of these stores takes a page fault unless that was taken ahead. */
__attribute__((noipa)) void touch_pages(void) {
    for (int page = 0; page < PAGES; page++) pages[page][0]++;
}

__attribute__((noipa)) int step(int number) { return number + 1; }

void work(long turns) {
    touch_pages();
    first_half(turns / 2);
    step(1);
    second_half(turns / 2);
}

int main(int argc, char **argv) {
    int windows = atoi(argv[2]);
    const char *mode = argc > 3 ? argv[3] : "";
    /* Short windows may get no checkpoints. */
    long turns = atol(argv[1]) > 10000000 ? 20000000 : 4000000;
    CAROLFI_EXPOSE("inside", &inside, 1);
    pages = mmap(NULL, PAGES * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    touch_pages();
    start_up(atol(argv[1]));
    time_t logged = time(NULL);
    for (int window = 0; window < windows; window++) {
        step(0);
        CAROLFI_WINDOW_BEGIN();
        CAROLFI_WINDOW_BEGIN();
        CAROLFI_WINDOW_END();
        if (strcmp(mode, "child")) {
            work(turns / windows);
        } else if (fork()) {
            wait(NULL);
        } else {
            work(turns / windows);
            printf("%lu\n", inside);
            return 0;
        }
        for (int round = 0; round < 3 && !strcmp(mode, "logs"); round++)
            if (time(NULL) > logged + 12) logged = time(NULL);
        if (!strcmp(mode, "expires") && time(NULL) > logged + 12) puts("expired");
        /* Its page faults then leave no trace. */
        if (window == windows - 1) munmap(pages + 2, (PAGES - 2) * 4096);
        CAROLFI_WINDOW_END();
        between(4000000 / windows);
    }
    /* A checkpoint is dropped at this call, to which only a fault leads. */
    unsigned char is_resident;
    if (inside && !strcmp(mode, "asks")) mincore(pages, 1, &is_resident);
    printf("%lu\n", inside);
}
