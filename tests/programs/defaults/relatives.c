/* A flip in `flag` shows only in another process or in a library:
   relatives fork|exec|thread|zombie|library|helper|crowd|system|status
   The first process never looks at how its child ended. Built with -DLIBRARY, this is the library. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef LIBRARY
void alarm_bell(void) {
    for (;;) {}
}
#else
volatile long flag;

void work(void) {
    for (volatile long i = 0; i < 8000000; i++) {}
}

void fall(void) { *(volatile int *)0 = 1; }

void *check(void *unused) {
    if (flag) fall();
    return unused;
}

int main(int argc, char **argv) {
    const char *how = argv[1];
    if (!strcmp(how, "child")) return flag = argv[2][0] == '1', check(0), 0;
    work();
    if (!strcmp(how, "library")) {
        void (*bell)(void) = (void (*)(void))dlsym(dlopen("./bell.so", RTLD_NOW), "alarm_bell");
        if (flag) bell();
        return puts("done") < 0;
    }
    for (int i = 0; i < 8 && !strcmp(how, "crowd"); i++)
        if (!fork()) execl("/bin/true", "true", NULL);
    if (!strcmp(how, "system") && system("true | cat")) return 1;
    pid_t child = fork();
    if (!child) {
        pthread_t thread;
        if (!strcmp(how, "helper")) pause();
        if (!strcmp(how, "status")) _exit(flag ? 5 : 4);
        if (!strcmp(how, "exec")) execl("./other", "other", "child", flag ? "1" : "0", NULL);
        if (strcmp(how, "thread")) check(0);
        else pthread_create(&thread, 0, check, 0), pthread_join(thread, 0);
        _exit(0);
    }
    if (!strcmp(how, "helper")) kill(child, flag ? SIGUSR1 : SIGTERM);
    else if (!strcmp(how, "zombie") && flag) pause();
    else while (wait(0) > 0) {}
    puts("done");
}
#endif
