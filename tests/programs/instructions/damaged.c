/* Instructions at known offsets. Prints the sum of five calls of `five`, with a pause after the second if it has an
   argument, and what `strays` has done. */
#include <stdio.h>
#include <unistd.h>

int five(void);
int sign(int number);
void strays(char *buffer, const char *file);
__asm__(".intel_syntax noprefix\n"
        ".globl five, sign, strays\n"
        "five: xor eax, eax\n"     /* +0 */
        "mov eax, 5\n"             /* +2 */
        "ret\n"
        "sign: mov eax, 1\n"       /* +0 */
        "test edi, edi\n"          /* +5 */
        "jns 1f\n"                 /* +7 */
        "neg eax\n"
        "1: ret\n"
        "strays: push rbx\n"       /* +0 */
        "mov ecx, 300000\n"        /* +1 */
        "mov al, 1\n"              /* +6 */
        "mov bl, 0xaa\n"           /* +8: with bit 6, `rep stosb` */
        "mov rdi, rsi\n"           /* +10 */
        "xor esi, esi\n"           /* +13 */
        "mov eax, 76\n"            /* +15: truncate */
        ".byte 0x0f, 0x85\n"       /* +20: a `jne` that is not taken; with bit 15, `syscall` and four `nop` */
        ".long 0x90909090\n"
        "pop rbx\n"
        "ret\n"
        ".att_syntax");

static char buffer[300000];

int main(int argc, char **argv) {
    int sum = 0, signs = 0, filled = 0;
    for (int call = 1; call <= 5; call++) {
        sum += five();
        signs += sign(call);
        if (call == 2 && argc > 1)
            usleep(400000);
    }
    for (int call = 1; call <= 2; call++) {
        strays(buffer, "input.dat");
        for (unsigned at = 0; at < sizeof buffer; at++)
            filled += buffer[at], buffer[at] = 0;
    }
    FILE *input = fopen("input.dat", "r");
    printf("%d %d %d %s\n", sum, signs, filled, input && fgetc(input) == EOF ? "emptied" : "whole");
    return 0;
}
