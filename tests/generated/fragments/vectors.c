/* immintrin.h takes longer to compile than all the rest, so only the fragments that need it include it. */
#include <emmintrin.h>

// fragment rep-stos plain
uint64_t $block[8] = {RANDOM(), RANDOM(), RANDOM(), RANDOM()};
TARGETS($block[i])
FUNCTION void $run(void) {
    POINT();
    void *to = (char *)$block + BETWEEN(0, 7);
    long count = BETWEEN(0, 7);
    __asm__ volatile(PICK("rep stosb", "rep stosl", "rep stosq", "stosq")
                     : "+D"(to), "+c"(count) : "a"(RANDOM()) : "memory");
    POINT();
    show_bytes($block, sizeof $block);
}

// fragment rep-movs plain
uint64_t $source[4] = {RANDOM(), RANDOM(), RANDOM(), RANDOM()}, $copy[4];
TARGETS($source[i], $copy[i])
FUNCTION void $run(void) {
    POINT();
    void *from = $source, *to = $copy;
    long count = BETWEEN(9, 32);
    __asm__ volatile("rep movsb" : "+S"(from), "+D"(to), "+c"(count) : : "memory");
    memset($source, 0, sizeof $source);
    POINT();
    show_bytes($copy, sizeof $copy);
}

// fragment backward-movs plain
uint32_t $block[6] = {1, 2, 3, 4, 5, 6};
TARGETS($block[i])
FUNCTION void $run(void) {
    POINT();
    void *from = &$block[3], *to = &$block[BETWEEN(4, 5)];
    long count = BETWEEN(1, 4);
    __asm__ volatile("std; rep movsl; cld" : "+S"(from), "+D"(to), "+c"(count) : : "memory");
    show_bytes($block, sizeof $block);
}

// fragment string-search plain
uint8_t $text[16] = "generated text";
TARGETS($text[i])
FUNCTION void $run(void) {
    POINT();
    const void *at = $text, *other = "generated test!";
    long count = sizeof $text;
    __asm__ volatile(PICK("repe cmpsb", "repne scasb")
                     : "+D"(at), "+S"(other), "+c"(count) : "a"('x') : "memory", "cc");
    REPLACE($text);
    show(count);
}

// fragment library-strings plain
uint8_t $text[96] = "The C library picks its vector instructions for the processor at hand.";
TARGETS($text[i])
FUNCTION void $run(void) {
    volatile size_t length = BETWEEN(1, 64);
    POINT();
    PICKS(2, memset($text + BETWEEN(0, 31), 'x', length);,
             memmove($text + BETWEEN(0, 31), $text + BETWEEN(0, 31), length);,
             show(strnlen((char *)$text, length));)
    POINT();
    show_bytes($text, sizeof $text);
}

// fragment sse-stores plain
uint64_t $block[4] = {RANDOM(), RANDOM(), RANDOM(), RANDOM()};
TARGETS($block[i])
FUNCTION void $run(void) {
    POINT();
    PICKS(2, __asm__ volatile(PICK("movdqu %1, (%0)", "movq %1, (%0)", "movhps %1, (%0)", "movss %1, (%0)")
                              : : "r"((char *)$block + BETWEEN(0, 16)), "x"(_mm_set1_epi64x(RANDOM())) : "memory");)
    POINT();
    show_bytes($block, sizeof $block);
}

// fragment sse-loads plain
uint32_t $lanes[4] = {BETWEEN(0, 99), 2, 3, 4};
TARGETS($lanes[i])
FUNCTION void $run(void) {
    POINT();
    __m128i loaded = _mm_loadu_si128((void *)$lanes);
    BARRIER();
    _mm_storeu_si128((void *)$lanes, _mm_set1_epi32(77));
    show(_mm_cvtsi128_si64(_mm_shuffle_epi32(loaded, BETWEEN(0, 255))));
}

// fragment sse-masked-store plain
uint64_t $block[2] = {RANDOM(), RANDOM()};
TARGETS($block[i])
FUNCTION void $run(void) {
    POINT();
    _mm_maskmoveu_si128(_mm_set1_epi8(BETWEEN(1, 99)), _mm_set_epi64x(RANDOM(), RANDOM()), (char *)$block);
    _mm_sfence();
    show_bytes($block, sizeof $block);
}

// fragment x87-values plain
double $real = BETWEEN(1, 99) / 7.0;
float $single = 1.5;
TARGETS($real, $single)
FUNCTION void $run(void) {
    POINT();
    __asm__ volatile("fldl %1; fstps %0" : "=m"($single) : "m"($real) : "st(7)");
    REPLACE($real);
    POINT();
    show_bytes(&$single, sizeof $single);
}

// fragment avx-masked-store plain avx2
#include <immintrin.h>
uint64_t $block[4] = {RANDOM(), RANDOM(), RANDOM(), RANDOM()};
TARGETS($block[i])
FUNCTION __attribute__((target("avx2"))) void $run(void) {
    POINT();
    _mm256_maskstore_epi32((int *)$block, _mm256_set_epi64x(RANDOM(), RANDOM(), RANDOM(), RANDOM()),
                           _mm256_set1_epi32(5));
    show_bytes($block, sizeof $block);
}

// fragment avx-gather plain avx2
#include <immintrin.h>
int32_t $table[8] = {1, 2, 3, 4, 5, 6, 7, 8};
TARGETS($table[i])
FUNCTION __attribute__((target("avx2"))) void $run(void) {
    POINT();
    __m256i indices = _mm256_and_si256(_mm256_set_epi64x(RANDOM(), RANDOM(), RANDOM(), RANDOM()), _mm256_set1_epi32(7));
    __m256i gathered = _mm256_i32gather_epi32($table, indices, 4);
    BARRIER();
    _mm256_storeu_si256((void *)$table, _mm256_set1_epi32(9));
    show_bytes(&gathered, sizeof gathered);
}

// fragment avx512-masked-store plain avx512
#include <immintrin.h>
uint64_t $block[8] = {RANDOM(), RANDOM(), RANDOM(), RANDOM()};
TARGETS($block[i])
FUNCTION __attribute__((target("avx512f,avx512bw"))) void $run(void) {
    POINT();
    PICK(_mm512_mask_storeu_epi8($block, RANDOM(), _mm512_set1_epi8(3)),
         _mm512_mask_compressstoreu_epi32($block, BETWEEN(1, 65535), _mm512_set1_epi8(3)));
    show_bytes($block, sizeof $block);
}

// fragment avx512-scatter plain avx512
#include <immintrin.h>
uint64_t $block[4] = {RANDOM(), RANDOM(), RANDOM(), RANDOM()};
TARGETS($block[i])
FUNCTION __attribute__((target("avx512f"))) void $run(void) {
    POINT();
    __m512i indices = _mm512_and_si512(_mm512_set1_epi64(RANDOM()), _mm512_set1_epi32(7));
    _mm512_mask_i32scatter_epi32($block, BETWEEN(1, 65535), indices, _mm512_set1_epi32(3), 4);
    show_bytes($block, sizeof $block);
}
