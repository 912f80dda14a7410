/* Checks that are easy to misjudge. Its argument names one, and where the verdict goes: `slow` takes its time before it
   says "granted", `file` writes to a file, `serve` works long within the check, and `cores` prints its affinity. It
   exits with 0 only when it grants. */
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

int verify(int code) {
    return code == 42;
}

int compare(const char *pin, size_t length) {
    return memcmp(pin, "7319", length) == 0 && pin[0];
}

int serve(int code) {
    if (code != 42)
        return 4;
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 4;)
        for (volatile int round = 0; round < 3000000; round++) {}
    return 0;
}

int forward(int (*check)(int)) {
    return check(0) + 0;
}

void flags(void);
__asm__(".globl flags, flags_end\n"
        "flags: pushfq\npopfq\nnop\nnop\n"
        "flags_end: ret");

static void print_cores(FILE *status) {
    for (char line[4096]; fgets(line, sizeof line, status);)
        if (strstr(line, "Cpus_allowed_list"))
            fputs(line, stdout);
}

int main(int argc, char **argv) {
    flags();
    if (!strcmp(argv[1], "serve"))
        return serve(argc);
    FILE *status = strcmp(argv[1], "cores") ? NULL : fopen("/proc/self/status", "r");
    int is_granted = verify(argc) == 1 || compare("0000", argc + 2) || forward(verify);
    if (is_granted && !strcmp(argv[1], "slow"))
        usleep(300000);
    if (status)
        print_cores(status), print_cores(fopen("/proc/self/status", "r"));
    fputs(is_granted ? "granted\n" : "denied\n", strcmp(argv[1], "file") ? stdout : fopen("verdict", "w"));
    return is_granted ? 0 : 4;
}
