// So many small blocks twice over: rows behind an array of pointers, and a list.
#include <stdio.h>
#include <stdlib.h>

struct node { struct node *next; double weight; long id; };
struct store { double **rows; struct node *head; } store;

static void ready(void) {}

int main(int argc, char **argv) {
    int count = atoi(argv[argc - 1]);
    store.rows = malloc(count * sizeof *store.rows);
    for (int i = 0; i < count; i++) {
        store.rows[i] = calloc(3, sizeof(double));
        struct node *node = malloc(sizeof *node);
        *node = (struct node){store.head, i, i};
        store.head = node;
    }
    ready();
    for (struct node *node = store.head; node; node = node->next) printf("%a\n", node->weight);
}
