// Nested vectors whose element [row][column] is 1000 * row + column.
#include <cstdio>
#include <cstdlib>
#include <vector>

struct Mesh {
    std::vector<std::vector<long>> cells;
};

__attribute__((noinline)) static void spin(const Mesh &mesh, long rounds) {
    for (volatile long round = 0; round < rounds; round = round + 1) asm volatile("" : : "r"(&mesh) : "memory");
}

int main(int argc, char **argv) {
    Mesh mesh;
    for (long row = 0; row < 5; row++) {
        mesh.cells.emplace_back().reserve(2000);
        for (long column = 0; column < 1000; column++) mesh.cells[row].push_back(row * 1000 + column);
    }
    spin(mesh, std::atol(argv[argc - 1]));
    std::printf("%ld\n", mesh.cells[1][1]);
}
