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

#define TURNS 4000000
#define PAGES 2000
#define SPIN(name)                                                                                  \
    __attribute__((noipa)) void name(long turns) {                                                  \
        __asm__ volatile("1: imul %%rax, %%rax; dec %0; jnz 1b" : "+r"(turns) : : "rax", "memory"); \
    }

SPIN(start_up)
SPIN(first_half)
SPIN(second_half)
SPIN(between)

unsigned long inside;
char pages[PAGES][4096];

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
    CAROLFI_EXPOSE("inside", &inside, 1);
    touch_pages();
    start_up(atol(argv[1]));
    time_t logged = time(NULL);
    for (int window = 0; window < windows; window++) {
        step(0);
        CAROLFI_WINDOW_BEGIN();
        CAROLFI_WINDOW_BEGIN();
        CAROLFI_WINDOW_END();
        if (strcmp(mode, "child")) {
            work(TURNS / windows);
        } else if (fork()) {
            wait(NULL);
        } else {
            work(TURNS / windows);
            printf("%lu\n", inside);
            return 0;
        }
        for (int round = 0; round < 3 && !strcmp(mode, "logs"); round++)
            if (time(NULL) > logged + 12) logged = time(NULL);
        if (!strcmp(mode, "expires") && time(NULL) > logged + 12) puts("expired");
        CAROLFI_WINDOW_END();
        between(TURNS / windows);
    }
    /* A checkpoint is dropped at this call, to which only a fault leads. */
    unsigned char is_resident;
    if (inside && !strcmp(mode, "asks")) mincore((void *)((long)pages[1] & -4096), 1, &is_resident);
    printf("%lu\n", inside);
}
