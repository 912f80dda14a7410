/* The spin holds rbx, rdx, r8, r9, ymm1 and ymm2, which the reference run corrupts as it loads them. A fault has the
 * same effect at any instruction of the spin: `loop` runs once more after it, and repeating it changes nothing. */
uint64_t registers[12], unfaulted[12], spare;

#define MOVE_REGISTERS(move, move_vector)                                                     \
    move(0, rbx) move(8, rdx) move(16, r8) move(24, r9) move_vector(32, ymm1) move_vector(64, ymm2)
#define LOAD(offset, name) "mov " #offset "(%rdi), %" #name ";"
#define LOAD_VECTOR(offset, name) "vmovdqu " #offset "(%rdi), %" #name ";"
#define SAVE(offset, name) "mov %" #name ", " #offset "(%rdi);"
#define SAVE_VECTOR(offset, name) "vmovdqu %" #name ", " #offset "(%rdi);"

#define REGISTER_POINT(n, run, seed, turns_divisor, loop, after)                                      \
    FUNCTION __attribute__((naked)) void point_##n(void) {                                            \
        __asm__("nop; 1:" loop "imul %r11, %r11; dec %rsi; jnz 1b; ret");                             \
    }                                                                                                 \
    FUNCTION __attribute__((naked)) void hold_##n(uint64_t *values, long turns) {                     \
        __asm__("push %rbx; .cfi_adjust_cfa_offset 8; .cfi_offset rbx, -16;"                          \
                MOVE_REGISTERS(LOAD, LOAD_VECTOR) "mov $0x5a5a5a5a, %eax; call point_" #n ";" loop after \
                MOVE_REGISTERS(SAVE, SAVE_VECTOR) "vzeroupper; pop %rbx; .cfi_adjust_cfa_offset -8; ret"); \
    }                                                                                                 \
    FUNCTION void run(void) {                                                                         \
        fill(registers, sizeof registers, seed);                                                      \
        fill(unfaulted, sizeof unfaulted, seed);                                                      \
        spare = 0;                                                                                    \
        mark(n);                                                                                      \
        hold_##n(registers, is_reference ? 1 : TURNS_##n / turns_divisor + 1);                        \
        show_bytes(registers, sizeof registers);                                                      \
    }

// fragment partial-register-writes plain avx2
REGISTER_POINT($run, RANDOM(), 1, "",
    PICK("mov $1, %bl;", "mov $1, %bh;", "mov $1, %bx;", "mov $1, %ebx;", "sete %bl;")
    PICK("mov %al, %dl;", "mov %al, %dh;", "mov %ax, %dx;", "mov %rax, %rdx;", "cwd;", "cqo;")
    PICK("mov %al, %r8b;", "mov %ax, %r8w;", "lea 1(%rax), %r8w;", "xor %r8d, %r8d;")
    PICK("movzbw %al, %r9w;", "xor %r9b, %r9b;", "sub %r9w, %r9w;", "movzbl %r9b, %r9d;")
    PICK("movaps %xmm2, %xmm1;", "movsd %xmm2, %xmm1;", "vmovq %rax, %xmm1;", "pxor %xmm1, %xmm1;")
    PICK("movq %rax, %xmm2;", "cvtsi2sd %eax, %xmm2;", "pinsrw $3, %eax, %xmm2;", "vpxor %xmm2, %xmm2, %xmm2;"))

// fragment register-sequence plain avx2
REGISTER_POINT($run, RANDOM(), 1, "",
    PICKS(8, "mov %rbx, %rdx;", "mov %r8d, %r9d;", "mov %dh, %bl;", "xchg %r8, %rbx;", "mov %rax, %rbx;",
             "mov %eax, %r8d;", "mul %r9;", "shld $8, %r8, %r9;", "bswap %ebx;", "mov %rax, %r9;", "xor %edx, %edx;",
             "vmovq %xmm1, %rdx;", "movhlps %xmm1, %xmm2;", "vextracti128 $1, %ymm2, %xmm1;", "vzeroupper;",
             "vpcmpeqd %ymm1, %ymm1, %ymm1;", "vmovq %r8, %xmm2;", "movss %xmm1, %xmm2;"))

// fragment conditional-register-writes plain avx2
REGISTER_POINT($run, RANDOM(), 1, "",
    "test %eax, %eax;" PICK("cmovz %rax, %rbx;", "cmovnz %rax, %rbx;", "cmovz %eax, %ebx;")
    PICK("jz", "jnz") " 2f; mov %rax, %rdx; 2:"
    PICK("jz", "jnz") " 3f; mov %r8, %r9; 3: mov %rax, %r8;"
    PICK("vpblendd $0x5a, %ymm2, %ymm1, %ymm1;", "vinserti128 $1, %xmm2, %ymm1, %ymm1;") "vpxor %xmm2, %xmm2, %xmm2;")

// fragment registers-read-elsewhere plain avx2
/* Each register is replaced in the end, but only after a callee, an indirect jump or a push has read it. */
REGISTER_POINT($run, RANDOM(), 1, "",
    "call 4f; jmp 5f; 4: mov %r8, %r10; ret; 5: mov %rax, %r8;"
    "lea 6f(%rip), %rcx; jmp *%rcx; mov %rax, %r9; 6: xor %r9, %r10; mov %rax, %r9;"
    "push %rbx; mov %rax, %rbx; pop %rcx; xor %rcx, %r10; mov %r10, %rdx;"
    PICK("vzeroall;", "vzeroupper;"))

// fragment masking-loop plain avx2
/* The loop reads each register and drops some of its bits. */
REGISTER_POINT($run, RANDOM(), 1,
    PICK("and $0xff, %rbx;", "movzwl %bx, %ebx;") PICK("or $-256, %rdx;", "and $-256, %rdx;")
    PICK("cmp %r8, %rax;", "and %rax, %r8;") "movzbl %r9b, %r9d;" PICK("vmovq %xmm1, %xmm1;", "vmovaps %xmm1, %xmm1;"),
    PICK("", "mov %rax, %r8;"))

// fragment swapping-loop plain avx2
/* A fault moves between a register and memory, and at every other turn all registers are right. */
REGISTER_POINT($run, RANDOM(), 8,
    "xchg %rbx, spare(%rip);" PICK("xchg %r8, %r9;", ""),
    "xor spare(%rip), %rbx; xor %r8, %r9; mov %rax, %r8; mov %rax, %rdx;")

// fragment loop-with-detours plain avx2
/* A wrong register is put right, and sends the loop another way, which may leave a trace in memory or in a register. */
#define DETOUR(offset, name, trace) \
    "mov unfaulted+" #offset "(%rip), %rcx; xchg %rcx, %" #name "; cmp unfaulted+" #offset "(%rip), %rcx; je 2f;" trace "2:"
REGISTER_POINT($run, RANDOM(), 2,
    DETOUR(0, rbx, PICK("nop;", "movb $1, spare(%rip);", "or $4, %rax;"))
    DETOUR(8, rdx, PICK("nop; nop;", "movb $1, spare+7(%rip);"))
    DETOUR(16, r8, PICK("mov %rax, %rcx;", "or $1, %rax;", "movb $2, spare+3(%rip);")),
    "xor spare(%rip), %rbx; mov %rax, %rdx;")
