/* A `prctl` that prints each mark, with addresses relative to the first, and then fails as the kernel's does. */
#include "carolfi.h"
#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

int prctl(int option, ...) {
    static int64_t origin;
    va_list rest;
    va_start(rest, option);
    unsigned long operation = va_arg(rest, unsigned long);
    const char *name = va_arg(rest, const char *);
    const int64_t *words = va_arg(rest, const int64_t *);
    unsigned long count = va_arg(rest, unsigned long) / 8;
    va_end(rest);
    if (count && !origin)
        origin = words[0];
    printf("%x %lu %s", option, operation, name ? name : "-");
    for (unsigned long at = 0; at < count; at++)
        printf(" %lld", (long long)(words[at] - (at ? 0 : origin)));
    puts("");
    errno = EINVAL;
    return -1;
}
