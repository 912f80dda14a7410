// Prints a score and a label, and each variable spoils them in a way of its own. With an argument, the label goes to that file.
#include <stdio.h>

volatile double score = 0.75, margin = 1.5;
volatile int label = 4, copies = 1, broken = 0, took = 8, alarm = 0, surplus = 0;

__attribute__((noinline)) void step(void) { __asm__ volatile("" ::: "memory"); }

int main(int argc, char **argv) {
    step();
    FILE *labels = argc > 1 ? fopen(argv[1], "w") : stdout;
    printf("score %.17g\r\n", score + 1e6 * (margin - 1.5));
    for (int i = 0; i < copies; i++) fprintf(labels, "%s %d by %.17g took %d\r\n", broken ? "error" : "label", label + alarm, margin, took);
    if (surplus) fputs(surplus == 1 ? "label 9 by 1\n" : "remark\n", fopen("out/surplus", "w"));
    return alarm ? 3 : 0;
}
