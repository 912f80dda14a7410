/* `count` adds 1 in each round of a loop of four instructions. Usage: counter ROUNDS */
#include <stdio.h>
#include <stdlib.h>

long count(long rounds);

__asm__(".intel_syntax noprefix\n"
        ".text\n"
        ".globl count\n"
        "count: xor eax, eax\n"
        "1:  add rax, 1\n" /* count+2 */
        "    imul rdx, rdx\n"
        "    dec rdi\n"
        "    jg 1b\n"
        "    ret\n"
        ".att_syntax\n");

int main(int argc, char **argv) {
    printf("%ld\n", count(atol(argv[1])));
    return 0;
}
