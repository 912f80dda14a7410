/* Prints what depends on how it was started. */
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    for (volatile long i = 0; i < 5000000; i++) {}
    printf("%p %p %p %s %s\n", (void *)&argc, malloc(1), (void *)main, argv[0], getenv("X"));
    fprintf(stderr, "%d\n", getchar());
}
