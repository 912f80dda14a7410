/* LZW compression of generated text, block by block. Prints the size and a checksum of the codes. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK = 1 << 16, SLOTS = 1 << 14, CODES = 1 << 12 };

struct slot {
    int prefix, code;
    unsigned char last;
};

static struct slot table[SLOTS];
static uint32_t seed = 1;

static void write_text(unsigned char *text) {
    static const char *const words[] = {"a ", "bit ", "flips ", "in ", "memory ", "and ", "nobody ", "notices.\n"};
    for (int length = 0; length < BLOCK;) {
        seed = seed * 1664525 + 1013904223;
        for (const char *letter = words[seed >> 29]; *letter && length < BLOCK; letter++) text[length++] = *letter;
    }
}

static struct slot *find(int prefix, unsigned char last) {
    unsigned index = (prefix * 257u + last) * 2654435761u >> 18;
    while (table[index].code && (table[index].prefix != prefix || table[index].last != last))
        index = (index + 1) % SLOTS;
    return &table[index];
}

static int compress(const unsigned char *text, uint16_t *codes) {
    int count = 0, next_code = 256, prefix = text[0];
    memset(table, 0, sizeof table);
    for (int i = 1; i < BLOCK; i++) {
        struct slot *slot = find(prefix, text[i]);
        if (slot->code) {
            prefix = slot->code;
            continue;
        }
        codes[count++] = prefix;
        if (next_code < CODES) *slot = (struct slot){prefix, next_code++, text[i]};
        prefix = text[i];
    }
    codes[count++] = prefix;
    return count;
}

int main(int argc, char **argv) {
    int blocks = argc > 1 ? atoi(argv[1]) : 1;
    unsigned char *text = malloc(BLOCK);
    uint16_t *codes = malloc(BLOCK * sizeof *codes);
    if (!text || !codes) return 1;
    uint64_t total = 0, checksum = 0;
    for (int block = 0; block < blocks; block++) {
        write_text(text);
        int count = compress(text, codes);
        for (int i = 0; i < count; i++) checksum = checksum * 31 + codes[i];
        total += count;
    }
    printf("%lu codes, checksum %016lx\n", total, checksum);
    return 0;
}
