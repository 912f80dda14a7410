/* Its window does nothing but free, below a thousand exposed buffers. */
#include <stdio.h>
#include <stdlib.h>

#include "../../../include/carolfi.h"

int main(void) {
    free(malloc(8));
    for (int i = 0; i < 1000; i++) {
        char name[16];
        sprintf(name, "block%d", i);
        CAROLFI_EXPOSE(name, (char *)calloc(100, 1), 100);
    }
    CAROLFI_WINDOW_BEGIN();
    for (int i = 0; i < 3000000; i++) free(malloc(8));
    CAROLFI_WINDOW_END();
    puts("done");
}
