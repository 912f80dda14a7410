/* Hashes a table for a few milliseconds. Each padding lowers its SDC rate, and none makes it more reliable.
 *
 *   ./padded none|sleep|spin|memory
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { WORDS = 262144, ROUNDS = 64, PADDING = 7 };

static uint64_t table[WORDS];

static uint64_t hash(int rounds) {
    uint64_t sum = 0;
    for (int round = 0; round < rounds; round++)
        for (int i = 0; i < WORDS; i++) sum = sum * 31 + table[i];
    return sum;
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    if (!strcmp(argv[1], "memory")) {
        char *volatile unused = malloc(PADDING * sizeof table / 2), *volatile more = malloc(PADDING * sizeof table / 2);
        memset(unused, 1, PADDING * sizeof table / 2);
        memset(more, 1, PADDING * sizeof table / 2);
    }
    for (int i = 0; i < WORDS; i++) table[i] = i;
    printf("%llx\n", (unsigned long long)hash(ROUNDS));
    fflush(stdout);
    if (!strcmp(argv[1], "sleep")) usleep(PADDING * clock());
    if (!strcmp(argv[1], "spin")) {
        volatile uint64_t ignored = hash(PADDING * ROUNDS);
        (void)ignored;
    }
    return 0;
}
