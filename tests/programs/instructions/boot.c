/* Checks that are easy to misjudge. Its argument names one, and where the verdict goes: `slow` takes its time before it
   says "granted", and `file` writes to a file. It exits with 0 only then. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int verify(int code) {
    return code == 42;
}

int compare(const char *pin, size_t length) {
    return memcmp(pin, "7319", length) == 0 && pin[0];
}

int forward(int (*check)(int)) {
    return check(0) + 0;
}

void flags(void);
__asm__(".globl flags, flags_end\n"
        "flags: pushfq\npopfq\nnop\nnop\n"
        "flags_end: ret");

int main(int argc, char **argv) {
    flags();
    int is_granted = verify(argc) == 1 || compare("0000", argc + 2) || forward(verify);
    if (is_granted && !strcmp(argv[1], "slow"))
        usleep(300000);
    fputs(is_granted ? "granted\n" : "denied\n", strcmp(argv[1], "file") ? stdout : fopen("verdict", "w"));
    return is_granted ? 0 : 4;
}
