/* Says so if, after a fault in its buffer, its `free` does not begin as it did. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../../include/carolfi.h"

void probe(void) {}

const char *__asan_default_options(void) { return "detect_stack_use_after_return=1"; }

int main(void) {
    char code[16], local[1] = {0}, *block = calloc(1, 1);
    memcpy(code, (void *)free, sizeof code);
    CAROLFI_EXPOSE("block", block, 1);
    CAROLFI_EXPOSE("local", local, 1);
    probe();
    puts((*block || *local) && memcmp(code, (void *)free, sizeof code) ? "patched" : "as built");
}
