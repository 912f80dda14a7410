/* Calls `scale` of library.c: linked to it or, with -DLATE, through a dlopen near the end. */
#include <dlfcn.h>
#include <stdio.h>

long scale(long rounds);

int main(void) {
#ifdef LATE
    for (long i = 0; i < 20000000; i++) __asm__ volatile("" ::: "memory");
    void *library = dlopen("./library", RTLD_NOW);
    printf("%ld\n", ((long (*)(long))dlsym(library, "scale"))(1));
    dlclose(library);
#else
    printf("%ld\n", scale(20000000));
#endif
}
