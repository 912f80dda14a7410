/* A PIN check, plain or with -DHARDENED. Usage: pin DIGITS */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS 4
/* Neither is 0 or 1, so a result that was never set is neither. */
#define GRANTED 0x5a3cc3a5
#define DENIED 0x2c4b3d96
#define TAMPERED 3

static const char secret[DIGITS] = {'7', '3', '1', '9'};

#ifndef HARDENED

int check_pin(const char *pin) {
    for (int i = 0; i < DIGITS; i++)
        if (pin[i] != secret[i])
            return DENIED;
    return GRANTED;
}

#else

/* Denies by default, compares twice and in two ways, and counts the digits that it has compared. */
int check_pin(const char *pin) {
    volatile int result = DENIED;
    volatile int difference = 0;
    volatile int matches = 0;
    volatile int i;
    for (i = 0; i < DIGITS; i++) {
        difference |= pin[i] ^ secret[i];
        matches += pin[i] == secret[i];
    }
    if (i != DIGITS)
        exit(TAMPERED);
    if (difference == 0) {
        if (matches != DIGITS)
            exit(TAMPERED);
        result = GRANTED;
    }
    return result;
}

#endif

int main(int argc, char **argv) {
    if (argc != 2 || strlen(argv[1]) != DIGITS) {
        fprintf(stderr, "usage: pin DIGITS, such as 0000\n");
        return 2;
    }
    puts(check_pin(argv[1]) == GRANTED ? "access granted" : "access denied");
    return 0;
}
