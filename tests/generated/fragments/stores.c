// fragment whole-store plain
PICK(uint8_t, uint16_t, uint32_t, uint64_t, int8_t, int32_t, float, double) $word = BETWEEN(0, 100);
TARGETS($word)
FUNCTION void $run(void) {
    POINT();
    $word = BETWEEN(0, 100);
    POINT();
    show_bytes(&$word, sizeof $word);
    POINT();
}

// fragment partial-store plain
uint64_t $word = RANDOM();
TARGETS($word)
FUNCTION void $run(void) {
    POINT();
    PICKS(3, AT(uint8_t, $word, BETWEEN(0, 7)) = BETWEEN(0, 255);,
             AT(uint16_t, $word, BETWEEN(0, 6)) = BETWEEN(0, 65535);,
             AT(uint32_t, $word, BETWEEN(0, 4)) = BETWEEN(0, 65535);)
    POINT();
    show($word);
}

// fragment mixed-accesses plain
uint64_t $words[2] = {RANDOM(), RANDOM()};
TARGETS($words[i])
FUNCTION void $run(void) {
    POINT();
    PICKS(8, AT(uint8_t, $words, BETWEEN(0, 15)) = BETWEEN(0, 255);,
             AT(uint32_t, $words, BETWEEN(0, 12)) = BETWEEN(0, 65535);,
             AT(uint64_t, $words, BETWEEN(0, 8)) = RANDOM();,
             AT(uint64_t, $words, BETWEEN(0, 8)) ^= RANDOM();,
             show(AT(uint16_t, $words, BETWEEN(0, 14)));,
             POINT();)
    show_bytes($words, sizeof $words);
}

// fragment read-then-store plain
uint64_t $word = RANDOM();
TARGETS($word)
FUNCTION void $run(void) {
    POINT();
    uint64_t copy = AT(PICK(uint64_t, uint64_t, uint32_t), $word, 0);
    AT(uint64_t, $word, 0) = RANDOM();
    POINT();
    show(copy);
}

// fragment read-modify-write plain
uint64_t $word = RANDOM();
TARGETS($word)
FUNCTION void $run(void) {
    uint64_t other = RANDOM();
    POINT();
    __asm__ volatile(PICK("add %1, %0", "xchg %1, %0", "lock xadd %1, %0", "and %1, %0", "or %1, %0", "notq %0",
                          "rolq $9, %0", "btcq $5, %0")
                     : "+m"($word), "+r"(other) : : "cc");
    show(other);
    show($word);
    POINT();
}

// fragment compare-and-swap plain
enum { $first = BETWEEN(0, 1000) };
uint64_t $word = $first;
TARGETS($word)
FUNCTION void $run(void) {
    POINT();
    show(__sync_bool_compare_and_swap(&$word, $first, RANDOM()));
    REPLACE($word);
    POINT();
}

// fragment restored-value plain
/* The word has its first value again, so its content does not tell whether the stores have happened. */
enum { $first = PICK(0, BETWEEN(0, 1000000)) };
uint64_t $word = $first;
TARGETS($word)
FUNCTION void $run(void) {
    POINT();
    AT(uint64_t, $word, 0) = RANDOM();
    AT(uint64_t, $word, 0) = $first;
    POINT();
    AT(PICK(uint8_t, uint16_t), $word, BETWEEN(0, 6)) = BETWEEN(1, 255);
    show(AT(uint64_t, $word, 0));
}

// fragment saved-and-restored plain
uint32_t $word = BETWEEN(0, 1000000);
TARGETS($word)
FUNCTION void $run(void) {
    POINT();
    uint32_t saved = $word;
    $word = BETWEEN(0, 9);
    POINT();
    $word = saved;
    POINT();
    show($word);
}

// fragment union-members plain
union { uint64_t whole; uint32_t halves[2]; uint8_t bytes[8]; double real; } $cell = {RANDOM() >> 2};
TARGETS($cell.whole, $cell.halves[i], $cell.bytes[i], $cell.real)
FUNCTION void $run(void) {
    POINT();
    PICKS(2, $cell.halves[BETWEEN(0, 1)] = BETWEEN(0, 999);, $cell.bytes[BETWEEN(0, 7)] = BETWEEN(0, 63);,
             $cell.real = 1.5;)
    POINT();
    show(PICK($cell.whole, $cell.halves[BETWEEN(0, 1)]));
}

// fragment bit-fields plain
struct PICK(, __attribute__((packed))) {
    unsigned low : BETWEEN(1, 9), middle : BETWEEN(2, 17), high : BETWEEN(1, 30);
    uint8_t after;
} $flags = {1, 2, 1, BETWEEN(0, 255)};
TARGETS($flags.low, $flags.middle, $flags.high, $flags.after)
FUNCTION void $run(void) {
    POINT();
    PICKS(2, $flags.low = 0;, $flags.middle = 3;, $flags.high = 0;, $flags.after = 7;)
    POINT();
    PICKS(4, show($flags.low);, show($flags.middle);, show($flags.high);, show($flags.after);)
}

// fragment unaligned-fields plain
struct __attribute__((packed)) {
    uint8_t tag;
    uint32_t count;
    uint16_t kind;
    uint64_t wide;
} $record = {1, 2, 3, RANDOM()};
TARGETS($record.tag, $record.count, $record.kind, $record.wide)
FUNCTION void $run(void) {
    POINT();
    PICKS(2, $record.tag = 9;, $record.count = 99;, $record.kind = 999;, AT(uint32_t, $record, BETWEEN(0, 11)) = 9999;)
    POINT();
    show_bytes(&$record, sizeof $record);
}

// fragment struct-copy plain
struct $type { uint32_t key; uint32_t values[BETWEEN(1, 70)]; } $source = {BETWEEN(0, 99)}, $copy;
TARGETS($source.key, $source.values[i], $copy.key, $copy.values[i])
FUNCTION void $run(void) {
    POINT();
    $copy = $source;
    BARRIER();
    $source = (struct $type){0};
    POINT();
    show_bytes(&$copy, sizeof $copy);
}

// fragment many-accesses plain
/* More accesses than a watch is likely to follow. */
uint64_t $word = RANDOM();
TARGETS($word)
FUNCTION void $run(void) {
    POINT();
    for (int i = 0; i < BETWEEN(20, 400); i++) AT(uint16_t, $word, 0) = i;
    show($word);
}

// fragment local-variable plain
LOCAL($local)
FUNCTION void $run(void) {
    uint64_t $local = RANDOM();
    LOCAL_POINT($local);
    PICKS(2, $local &= RANDOM();, $local = $local * 3 + 1;, $local = (uint32_t)$local;,
             $local = ($local & ~0xfful) | 7;)
    LOCAL_POINT($local);
    show(PICK($local, (uint16_t)$local));
    LOCAL_POINT($local);
}
