long factor = 3;

long scale(long rounds) {
    volatile long inside = 7;
    for (long i = 0; i < rounds; i++) __asm__ volatile("" ::: "memory");
    return inside * factor;
}
