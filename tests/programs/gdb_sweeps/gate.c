/* `gate` executes 17 instructions. It opens if one of the two before its return is
 * skipped, or its last conditional jump goes the other way. `begin` sets every register that a skip could leave unset. */
#include <stdio.h>

char scratch[16];
int begin(void);

#if defined __x86_64__
__asm__(".intel_syntax noprefix\n"
        ".text\n"
        ".globl begin, gate, helper\n"
        "begin: mov eax, 39; mov ecx, 1; mov edx, 1; mov r8d, 1; lea rdi, [rip + scratch]\n"
        "    jmp gate\n"
        "gate: mov edx, 3\n"
        "1:  dec edx\n"
        "    jg 1b\n"
        "    lea rdi, [rip + scratch]\n"
        "    mov ecx, 16\n"
        "    rep stosb\n"
        "    syscall\n" /* getpid */
        "    call helper\n"
        "    test r8d, r8d\n"
        "    jz 2f\n"
        "    xor r8d, r8d\n"
        "    mov eax, r8d\n"
        "2:  ret\n"
        "    ud2\n"
        "helper: mov eax, 1; test eax, eax\n"
        "    ret\n"
        ".att_syntax\n");
#elif defined __aarch64__
__asm__(".text\n"
        ".globl begin, gate, helper\n"
        ".type begin, %function; .type gate, %function; .type helper, %function\n"
        "begin: mov x8, 172; mov w2, 1; mov w9, 1; mov x10, x30\n"
        "    b gate\n"
        "gate: mov w2, 3\n"
        "1:  subs w2, w2, 1\n"
        "    b.gt 1b\n"
        "    mov x8, 172\n"
        "    nop\n"
        "    svc 0\n" /* getpid */
        "    bl helper\n"
        "    nop\n"
        "    nop\n"
        "    cbz w9, 2f\n"
        "    mov w9, 0\n"
        "    mov w0, w9\n"
        "2:  ret x10\n"
        "    udf 0\n"
        "helper: mov w0, 1\n"
        "    ret\n");
#elif defined __thumb2__
/* It also opens if `ite` is skipped. A skip of `movne` that left its condition to `addeq` would do the same. */
__asm__(".text; .syntax unified; .thumb\n"
        ".globl begin, gate, helper\n"
        ".thumb_func; begin: push {r7, lr}; movs r7, 20; movs r1, 1; movs r2, 1; movs r3, 1; adr ip, 5f + 1\n"
        "    bl gate\n"
        "5:  pop {r7, pc}\n"
        ".thumb_func; gate: mov ip, lr\n"
        "1:  subs r2, 1\n"
        "    bgt.w 1b\n"
        "    svc 0\n" /* getpid */
        "    ldr r2, 3f\n"
        "    bl helper\n"
        "    b 4f\n"
        "    .align 2\n"
        "3:  .word 0xf000f000\n"
        "4:  cmp r3, 2\n"
        "    ite ne\n"
        "    movne r2, 0\n"
        "    addeq r1, 1\n"
        "    cmp r1, 2\n"
        "    mov.w r2, 0\n"
        "    beq 2f\n"
        "    movs r3, 0\n"
        "    mov r0, r3\n"
        "2:  bx ip\n"
        "    udf 0\n"
        ".thumb_func; helper: movs r0, 1\n"
        "    bx lr\n");
#endif

int main(void) {
    puts(begin() ? "open" : "shut");
    return 0;
}
