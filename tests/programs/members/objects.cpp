// Fields behind base classes, templates, smart pointers and a lambda.
#include <array>
#include <cstdio>
#include <memory>
#include <vector>

namespace physics {
struct Left { int value = 1; };
struct Right { int value = 2; };
template <class T> struct Field { std::vector<T> data = std::vector<T>(4); };
struct Cell { double heat = 0; };

struct Model : Left, Right {
    Field<double> field;
    std::unique_ptr<Cell> cell = std::make_unique<Cell>();
    std::shared_ptr<long> shared = std::make_shared<long>(3);
    std::pair<int, int> bounds;
    std::array<float, 2> origin{};
    static int count;
};
int Model::count;
}

namespace {
struct Hidden { virtual void call() {} char mark = 0; };
}

void ready() {}

int main() {
    physics::Model model;
    Hidden hidden;
    int captured = 0;
    auto closure = [captured] { return captured; };
    ready();
    std::printf("%d\n", closure());
}
