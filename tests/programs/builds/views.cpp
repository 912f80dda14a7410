// Containers and views. Each holds 11, 12 and 13, or "abc", amid other values that are not its own.
#include <array>
#include <cstdio>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <valarray>
#include <vector>

extern "C" __attribute__((noinline)) void checkpoint() { __asm__ volatile("" ::: "memory"); }
extern "C" __attribute__((noinline)) void in_loop(int cell) { std::printf("%d\n", cell); }

int main() {
    int *numbers = new int[10]{99, 11, 12, 13, 99, 99, 11, 12, 13, 99};
    char *letters = new char[5]{'z', 'a', 'b', 'c', 'z'};
    std::span<int, 3> fixed(numbers + 1, 3);
    std::span<int> open(numbers + 6, 3);
    std::string_view view(letters + 1, 3);
    std::initializer_list<int> listed = {11, 12, 13};
    std::vector<int> cells = {11, 12, 13, 99};
    cells.pop_back();
    std::valarray<int> values = {11, 12, 13};
    std::array<int, 3> row = {11, 12, 13};
    std::vector<bool> flags = {true, false, true};
    std::string word = "abc";
    std::string text(300, 'z');
    text = "abc";
    std::wstring wide = L"abc";
    std::string nothing;
    std::unique_ptr<int> owned(new int(11));
    checkpoint();
    for (int i = 0; i < 3; i++) {
        std::printf("%d %d %d %d %d %d %d ", fixed[i], open[i], view[i], listed.begin()[i], cells[i], values[i], row[i]);
        std::printf("%d %d %d %d %d\n", bool(flags[i]), word[i], text[i], wide[i], *owned);
    }
    for (int cell : cells) in_loop(cell);
}
