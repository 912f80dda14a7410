// Its comparison is called from deep inside the standard library's templates.
#include <algorithm>
#include <cstdio>

static bool precedes(int left, int right) { return left < right; }

int main() {
    int keys[] = {3, 1, 2};
    std::stable_sort(keys, keys + 3, precedes);
    std::printf("%d %d %d\n", keys[0], keys[1], keys[2]);
}
