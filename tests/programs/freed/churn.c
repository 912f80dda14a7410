/* Threads that spend their time in `free`, while a block is in turn an exposed buffer and something else. Faults in
 * the buffers change nothing that is printed. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../../include/carolfi.h"

enum { LENGTH = 4000, ROUNDS = 20, FREES = 20000 };

static void *churn(void *unused) {
    for (int i = 0; i < FREES; i++) free(malloc(8 + i % 64));
    return unused;
}

static void *churn_on(void *unused) {
    for (int round = 0; round < ROUNDS; round++) churn(0);
    return unused;
}

int main(int count, char **words) {
    char local[1] = {0};
    int changes = 0;
    pthread_t thread;
    if (count > 1) pthread_create(&thread, 0, churn_on, words);
    CAROLFI_EXPOSE("local", local, 1);
    for (int round = 0; round < ROUNDS; round++) {
        char *block = calloc(LENGTH, 1);
        CAROLFI_EXPOSE("block", block + 100, LENGTH - 100);
        churn(0);
        free(block);
        block = memset(malloc(LENGTH), 7, LENGTH);
        churn(0);
        for (int at = 0; at < LENGTH; at++) changes += block[at] != 7;
        free(block);
    }
    if (count > 1) pthread_join(thread, 0);
    printf("%d bytes of reused memory have changed\n", changes);
}
