/* Shortest paths in a random graph, with a binary heap. Prints the sum of the distances from each source. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum { NODES = 20000, DEGREE = 6 };

struct edge {
    int to, length;
};

struct entry {
    int node, distance;
};

struct queue {
    struct entry *entries;
    int size;
};

static void push(struct queue *queue, struct entry entry) {
    int at = queue->size++;
    for (; at > 0 && queue->entries[(at - 1) / 2].distance > entry.distance; at = (at - 1) / 2)
        queue->entries[at] = queue->entries[(at - 1) / 2];
    queue->entries[at] = entry;
}

static struct entry pop(struct queue *queue) {
    struct entry nearest = queue->entries[0], last = queue->entries[--queue->size];
    int at = 0;
    for (int child = 1; child < queue->size; at = child, child = 2 * at + 1) {
        if (child + 1 < queue->size && queue->entries[child + 1].distance < queue->entries[child].distance) child++;
        if (queue->entries[child].distance >= last.distance) break;
        queue->entries[at] = queue->entries[child];
    }
    queue->entries[at] = last;
    return nearest;
}

static long search(const struct edge *edges, int source, int *distances, struct queue *queue) {
    long sum = 0;
    for (int node = 0; node < NODES; node++) distances[node] = INT_MAX;
    distances[source] = 0;
    push(queue, (struct entry){source, 0});
    while (queue->size > 0) {
        struct entry nearest = pop(queue);
        if (nearest.distance > distances[nearest.node]) continue;
        sum += nearest.distance;
        for (int i = 0; i < DEGREE; i++) {
            struct edge edge = edges[nearest.node * DEGREE + i];
            if (nearest.distance + edge.length < distances[edge.to]) {
                distances[edge.to] = nearest.distance + edge.length;
                push(queue, (struct entry){edge.to, distances[edge.to]});
            }
        }
    }
    return sum;
}

int main(int argc, char **argv) {
    int sources = argc > 1 ? atoi(argv[1]) : 1;
    struct edge *edges = malloc(NODES * DEGREE * sizeof *edges);
    int *distances = malloc(NODES * sizeof *distances);
    struct queue queue = {malloc((NODES * DEGREE + 1) * sizeof *queue.entries), 0};
    if (!edges || !distances || !queue.entries) return 1;
    srand(1);
    for (int i = 0; i < NODES * DEGREE; i++) {
        edges[i].to = rand() % NODES;
        edges[i].length = 1 + rand() % 100;
    }
    for (int source = 0; source < sources; source++)
        printf("%d: %ld\n", source, search(edges, source % NODES, distances, &queue));
    return 0;
}
