// Declarations that share a line with their use, and initialisers that run while the last round's value is still there.
#include <cstdio>
#include <vector>

#define PLACE(name) extern "C" __attribute__((noinline)) int name(int n) { __asm__ volatile("" : "+r"(n) : "i"(__LINE__) : "memory"); return n; }
PLACE(in_use)
PLACE(in_initialiser)
PLACE(in_long_initialiser)
PLACE(in_second_member)
PLACE(in_array)
PLACE(in_pointer)
PLACE(before_pointer)

struct Pair { std::vector<int> left, right; };
int anchor = 11;

__attribute__((noinline)) void show(const int *cells, int n) { while (n--) std::printf("%d\n", cells[n]); }
__attribute__((noinline)) void show(const std::vector<int> &cells) { show(cells.data(), cells.size()); }
__attribute__((noinline)) std::vector<int> make(int n) { return std::vector<int>(n, 11); }

__attribute__((noinline)) void line(int n) { std::vector<int> cells = make(in_initialiser(n)); for (int i = 0; i < 2; i++) { in_use(i); show(cells); } }

__attribute__((noinline)) void lines(int n) {
    std::vector<int> cells =
        make(
            in_long_initialiser(n));
    show(cells);
}

__attribute__((noinline)) void members(int n) { Pair cells{make(n), make(in_second_member(n))}; show(cells.left); show(cells.right); }

__attribute__((noinline)) void sized(int n) { int cells[n]; for (int i = 0; i < n; i++) cells[i] = 11; in_array(n); show(cells, n); }

__attribute__((noinline)) void aimed(int n) { int *cells = &anchor + before_pointer(n - 3); in_pointer(n); show(cells, 1); }

int main(int count, char **) {
    // The second call finds the first one's variables in its frame.
    for (auto function : {line, lines, members, sized, aimed}) {
        for (int round = 0; round < 2; round++) function(count + 2);
    }
}
