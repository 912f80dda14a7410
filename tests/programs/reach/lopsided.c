/* One float beside 64 MB of integers. */
#include <stdio.h>

struct { struct { int key, count; } rows[1 << 23]; } table;
double scale = 1.5;

void checkpoint(void) {}

int main(void) {
    checkpoint();
    printf("%a %d\n", scale, table.rows[0].count);
}
