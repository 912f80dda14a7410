/* Variables of every shape that C has, all in scope at `probe`, which is passed five times. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum colour { RED, GREEN };
struct hidden;
struct node {
    int class;
    unsigned flag : 3;
    int delta : 11;
    union {
        float weight;
        unsigned char raw[4];
    };
    struct {
        short x, y;
    } at;
    struct node *next;
    int (*visit)(int);
};

double grid[3][40];
static struct node nodes[4];
const char *label = "label";
long größe = 7;
_Thread_local int per_thread = 1;

static int probe(int depth) { return depth + 1; }

static long walk(struct node *node, int depth) {
    static unsigned calls;
    long double precise = depth;
    enum colour colour = GREEN;
    bool odd = depth & 1;
    void *opaque = node;
    struct hidden *unknown = (struct hidden *)node;
    int lengths[depth + 1];
    for (int i = 0; i <= depth; i++) lengths[i] = i;
    {
        char depth = 'x';
        calls += probe(depth);
    }
    return precise + colour + odd + (opaque == unknown) + lengths[depth] + calls;
}

int main(void) {
    float *heap = calloc(8, sizeof *heap);
    long sum = 0;
    for (int i = 0; i < 4; i++) nodes[i] = (struct node){.class = i, .delta = -i, .next = &nodes[(i + 1) % 4], .visit = probe};
    for (int round = 0; round < 5; round++) sum += walk(&nodes[round % 4], round);
    printf("%ld %g %g %s %ld %d\n", sum, grid[1][1], heap[0], label, größe, per_thread);
    printf("%u %d\n", nodes[0].flag, nodes[0].delta);
}
