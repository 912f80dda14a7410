// Exposes two buffers. It prints one of them, and only a copy of the other.
#include <carolfi.h>
#include <stdio.h>

float used[4] = {1, 2, 3, 4}, packed[4] = {5, 6, 7, 8}, copy[4];

__attribute__((noinline)) void step(void) { __asm__ volatile("" ::: "memory"); }

int main(void) {
    CAROLFI_EXPOSE("fc.used", used, 4);
    CAROLFI_EXPOSE("fc.packed", packed, 4);
    for (int i = 0; i < 4; i++) copy[i] = packed[i];
    step();
    for (int i = 0; i < 4; i++) printf("sign %d\nvalues %a %a\n", used[i] < 0, used[i], copy[i]);
}
