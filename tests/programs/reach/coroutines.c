/* `main` and two coroutines take turns. Each has a variable that is printed. Usage: coroutines ROUNDS WORK */
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

static ucontext_t home, first, second;
static long rounds, work, results[2];

static void spin(void) {
    for (long i = 0; i < work; i++) __asm__ volatile("" ::: "memory");
}

static void produce(void) {
    volatile long produced = 1;
    for (long i = 0; i < rounds; i++) spin(), swapcontext(&first, &second);
    results[0] = produced;
}

static void consume(void) {
    volatile long consumed = 2;
    for (long i = 0; i < rounds; i++) spin(), swapcontext(&second, &home);
    results[1] = consumed;
}

static void make(ucontext_t *context, void (*function)(void), void *stack, ucontext_t *next) {
    getcontext(context);
    context->uc_stack = (stack_t){.ss_sp = stack, .ss_size = 1 << 16};
    context->uc_link = next;
    makecontext(context, function, 0);
}

static void epilogue(void) { spin(); }

int main(int argc, char **argv) {
    char local_stack[1 << 16];
    volatile long kept = 3;
    rounds = atol(argv[1]), work = atol(argv[2]);
    make(&first, produce, malloc(1 << 16), &second);
    make(&second, consume, local_stack, &home);
    for (long i = 0; i <= rounds; i++) swapcontext(&home, &first), spin();
    epilogue();
    printf("%ld %ld %ld\n", results[0], results[1], kept);
}
