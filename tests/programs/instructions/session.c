/* A check that gives 0, or 2 with its `sub` skipped, or 1 with its `xor` skipped. The argument says what 1 leads to. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { SECONDS_VALID = 6 };

int check(void);
__asm__(".globl check\n check: mov $3, %eax\n sub $2, %eax\n xor $1, %eax\n ret\n");

static int expiry(int starts_child) {
    time_t start = time(NULL);
    for (volatile long round = 0; round < 200000000; round++) {}
    int result = check();
    if (result == 2)
        sleep(SECONDS_VALID + 1);
    if (result == 1 && starts_child)
        system("true");
    return puts(result == 1 && time(NULL) - start < SECONDS_VALID ? "granted" : "denied") < 0;
}

static int supervised(void) {
    int status;
    pid_t worker = fork();
    if (!worker)
        _exit(check() == 1 && raise(SIGSTOP));
    waitpid(worker, &status, WUNTRACED);
    if (WIFSTOPPED(status))
        kill(worker, SIGCONT), puts("granted"), wait(NULL);
    return 0;
}

int main(int argc, char **argv) {
    if (!strncmp(argv[1], "expiry", 6))
        return expiry(!strcmp(argv[1], "expiry-after-child"));
    if (!strcmp(argv[1], "stop"))
        return supervised();
    if (!strcmp(argv[1], "file") && check() == 1)
        write(open("state", O_WRONLY), "ok\n", 3);
    if (!strcmp(argv[1], "death") && check() == 1)
        raise(SIGTERM);
    return 0;
}
