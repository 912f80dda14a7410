/* Small cases with known answers. The first argument names one, and each calls `ready` for its fault. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

volatile unsigned cell;
volatile unsigned char *shared;
_Alignas(4096) unsigned char page[4096];

void ready(void) {}

void rewrite(void) {
    cell = 6;
    cell = cell + 1;
}

void receive(void) { read(0, (void *)&cell, 1); }

static void *nothing(void *argument) { return argument; }

static void start_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, nothing, NULL), pthread_join(thread, NULL);
}

static void work(double seconds) {
    for (clock_t end = clock() + seconds * CLOCKS_PER_SEC; clock() < end;)
        for (volatile int round = 0; round < 1000000; round++) {}
}

int main(int count, char **arguments) {
#define IS(name) !strcmp(arguments[1], name)
    unsigned rounds = count > 2 ? atoi(arguments[2]) : 0;
    unsigned long context = 0;
    if (IS("remap")) shared = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (IS("thread")) start_thread();
    if (IS("aio")) syscall(SYS_io_setup, 1, &context);
    if (IS("poke") && !fork()) process_vm_writev(getppid(), NULL, 0, NULL, 0, 0), _exit(0);
    wait(NULL);
    if (IS("parity")) cell = 0x1234;
    if (IS("rewrite"))
        for (volatile unsigned round = 0; round < rounds; round++) {}
    ready();
    if (IS("rewrite")) rewrite(), printf("%u\n", cell);
    if (IS("receive")) receive(), printf("%u\n", cell);
    if (IS("parity")) {
        if (__builtin_parity(cell) != __builtin_parity(0x1234)) abort();
        printf("%u\n", cell);
    }
    if (IS("busy"))
        for (unsigned round = 0; round < rounds; round++) cell = round;
    if (IS("count"))
        for (cell = 0; cell < rounds; cell++) {}
    if (IS("spin"))
        while (cell) {}
    if (IS("surprise") && cell) start_thread();
    if (IS("remap")) {
        mmap(page, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
        printf("%d\n", memchr(page, 8, sizeof page) != NULL);
    }
    if (IS("later")) {
        for (unsigned round = 0; round < rounds; round++) cell = 0;
        printf("%u\n", cell);
        work(0.15);
        cell = 0, printf("%u\n", cell);
    }
    if (IS("twice")) ready(), cell = 0, printf("%u\n", cell);
    puts("done");
}
