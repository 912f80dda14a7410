// Classes, references and containers, all in scope at `probe`. The containers have room past their ends.
#include <cstdio>
#include <string>
#include <vector>

namespace space {
int counter = 3;
}

struct Base {
    virtual int size() const { return inherited; }
    int inherited = 1;
};

class Derived : public Base {
    double secret = 2;

  public:
    std::vector<short> inner{1, 2};
    int probe(int &extra) { return secret + extra + space::counter; }
};

int main() {
    std::vector<int> numbers{1, 2, 3}, empty;
    numbers.reserve(1000);
    empty.reserve(1000);
    std::string text = "abc";
    text.reserve(1000);
    Derived derived;
    int extra = 4;
    int sum = derived.probe(extra);
    std::printf("%d %d %d %d %s\n", sum, numbers[0], numbers[1], numbers[2], text.c_str());
}
