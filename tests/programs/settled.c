/* Depends on where it is and on where things load, and prints both: a repeat that differs in either shows it.
 * Built with -DLIBRARY it is the library that it needs. Usage: settled INPUT OUTPUT */
#ifdef LIBRARY
static volatile unsigned salt;
unsigned salted(void) { return salt; }
unsigned mix(unsigned total, unsigned value) { return total * 33 + value; }
#else
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

unsigned salted(void), mix(unsigned total, unsigned value);
extern char **environ;
unsigned total;
/* Not in an undisturbed output, which must be the same from any shell. */
void *places[6];

int main(int count, char **words) {
    char executable[4096] = "";
    setlocale(LC_ALL, "");
    FILE *input = fopen(words[1], "r"), *output = fopen(words[2], "w");
    if (count != 3 || !input || !output || readlink("/proc/self/exe", executable, 4095) < 0) return 3;
    int first = getc(input);
    char **end = environ;
    while (*end) end++;
    places[0] = malloc(100), places[1] = malloc(1 << 20), places[2] = stdout;
    places[3] = end, places[4] = environ[0], places[5] = (void *)getauxval(AT_EXECFN);
    for (unsigned round = 0; round < 1000000; round++) total = mix(total, first + round);
    fprintf(output, "%s %s %s\n", words[0], executable, (char *)places[5]);
    printf("%s %s %s %u\n", getcwd(NULL, 0), realpath("in.dat", NULL) ?: "-", setlocale(LC_CTYPE, NULL), total);
    /* After any fault in `salt`, the output tells the whole layout. */
    for (int index = 0; index < 6 && salted(); index++) printf("%p\n", places[index]);
    return 0;
}
#endif
