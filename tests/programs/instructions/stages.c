/* A check that only a skip of its `xor` passes, made twice. The argument says what comes between the two. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int check(void);
long rounds(void);
long copy(char *to, const char *from, long unused, long length);
__asm__(".globl check, rounds, copy\n"
        "check: mov $1, %eax\n xor %eax, %eax\n ret\n"
        /* Each digit of its result is what a `loop` to itself has left of its count. */
        "rounds: xor %eax, %eax\n mov $2, %edx\n"
        "1: mov $3, %ecx\n 2: loop 2b\n shl $4, %rax\n add %rcx, %rax\n dec %edx\n jg 1b\n ret\n"
        "copy: rep movsb\n mov $5, %eax\n ret\n");

static void *second_check(void *unused) {
    if (check() == 1)
        puts("granted");
    return unused;
}

static void on_signal(int signal) {
    second_check(NULL);
}

int main(int argc, char **argv) {
    const char *between = argv[1];
    char text[8] = "";
    int status;
    pthread_t thread;
    if (!strcmp(between, "rounds"))
        return printf("%lx\n", rounds()) < 0;
    if (!strcmp(between, "copy"))
        return printf("%ld\n", copy(text, "abc", 0, 1)) < 0;
    if (!strcmp(between, "status"))
        return check() == 1 ? 0 : 4;
    /* Its worker exits with 0 whatever it finds. */
    if (!strcmp(between, "worker")) {
        if (!fork())
            _exit(check() == 1 && raise(SIGTERM));
        wait(&status);
        return WIFSIGNALED(status) ? 0 : 4;
    }
    puts("first");
    fflush(stdout);
    if (check() != 1)
        return 0;
    if (!strcmp(between, "again"))
        puts("granted");
    if (!strcmp(between, "exec"))
        execl(argv[0], argv[0], "again", NULL);
    if (!strcmp(between, "fork") && !fork())
        second_check(NULL);
    if (!strcmp(between, "thread") && !pthread_create(&thread, NULL, second_check, NULL))
        pthread_join(thread, NULL);
    if (!strcmp(between, "signal") && signal(SIGUSR1, on_signal) != SIG_ERR)
        raise(SIGUSR1);
    wait(NULL);
    return 0;
}
