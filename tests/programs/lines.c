// Prints a result, a residual near zero and a word. With arguments, also writes the result and the word to files.
#include <stdio.h>
#include <sys/stat.h>

volatile double energy = 1.5;
volatile int copies = 1, word = 7;

__attribute__((noinline)) void step(void) { __asm__ volatile("" ::: "memory"); }

int main(int argc, char **argv) {
    step();
    for (int i = 0; i < copies; i++) printf("energy %.17g\r\n", energy);
    printf("residual %g\r\nword %d\r\n", energy - 1.5 + 1e-20, word);
    for (int i = 1; i < argc; i++) {
        char name[64];
        mkdir(argv[i], 0777);
        snprintf(name, sizeof name, "%s/out.txt", argv[i]);
        FILE *file = fopen(name, "w");
        if (i == 1) fprintf(file, "word %d\n", word);
        else fprintf(file, "energy %.17g\n", energy);
        fclose(file);
    }
}
