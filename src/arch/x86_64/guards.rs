//! What C libraries make of the 16 random bytes that the kernel gives each program.

/// The stack canary of glibc, that of musl, and glibc's pointer guard.
pub fn guard_words([first, second]: [u64; 2]) -> [u64; 3] {
    [first & !0xff, first & !0xff00, second]
}

/// The pointer that glibc has stored as this word, as for `atexit` and `setjmp`.
pub fn unguarded_pointer(word: u64, [_, guard]: [u64; 2]) -> u64 {
    word.rotate_right(17) ^ guard
}
