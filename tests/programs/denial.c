/* A gate that must stay shut, with few enough instructions to know what skipping each one does. */
#include <stdio.h>

__attribute__((naked)) int gate(void) {
    __asm__("mov $1, %eax");
#ifndef REWRITTEN
    __asm__("xor %eax, %eax"); /* <b>deny</b> */
#else
    __asm__("and $0, %eax");
#endif
#ifdef TWICE
    __asm__("sub %eax, %eax");
#endif
#ifdef HOLE
    __asm__("add $2, %eax");
    __asm__("add $-2, %eax");
#endif
    __asm__("ret");
    __asm__("ud2");
}

int main(void) {
    puts(gate() ? "open" : "shut");
    return 0;
}
