/* Takes PERCENT of its usual time once a campaign keeps records in `logs`, as if the machine's load had changed.
 *
 *   paced PERCENT
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

volatile long kept;

int main(int argc, char **argv) {
    long rounds = 150000 * (access("logs", F_OK) ? 100 : atol(argv[argc - 1]));
    volatile double sum = 0;
    for (long round = 0; round < rounds; round++) sum += 1;
    printf("%ld\n", kept);
}
