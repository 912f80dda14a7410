// Classes and containers, around a smoothing of `cells`. Usage: zoo [ROUNDS]
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#define KEEP __attribute__((noinline))

KEEP void checkpoint(const void *keep) { __asm__ volatile("" : : "r"(keep) : "memory"); }

namespace physics {
int steps = 5;

struct Body { int mass = 11; };
struct Left : virtual Body { int left = 12; };
struct Right : virtual Body { int right = 13; };
struct Both : Left, Right { int own = 14; static int count; };
int Both::count = 15;

template <typename T> struct Smoother {
    T weight;
    long updates = 0;

    T blend(const T &left, const T &right) const { return left + (right - left) * weight; }

    KEEP void step(std::vector<T> &cells, int round) {
        T previous = round % 3;
        for (T &cell : cells) {
            cell = blend(cell, previous);
            previous = cell;
            if (++updates % 8 == 0) checkpoint(&cell);
        }
    }
};
}

KEEP void inspect(int first) {
    physics::Both both;
    std::vector<int> numbers{first, 8, 9}, none;
    numbers.reserve(100);
    none.reserve(100);
    std::vector<bool> bits(70);
    bits[1] = bits[69] = true;
    std::string brief = "hi", lengthy(20, 'x');
    std::vector<std::vector<short>> rows{{1}, {2, 3}};
    auto end = numbers.end();
    int &alias = numbers[1];
    const void *all[] = {&both, &numbers, &none, &bits, &brief, &lengthy, &rows, &end, &alias};
    checkpoint(all);
    std::vector<int> later{1, 2};
    checkpoint(&later);
}

int main(int argc, char **argv) {
    int rounds = argc > 1 ? atoi(argv[1]) : 1000;
    for (int twice = 0; twice < 2; twice++) inspect(7);
    std::vector<double> cells(24);
    for (size_t i = 0; i < cells.size(); i++) cells[i] = i * i;
    physics::Smoother<double> smoother{1e-5};
    for (int round = 0; round < rounds; round++) smoother.step(cells, round);
    for (double cell : cells) printf("%a\n", cell);
}
