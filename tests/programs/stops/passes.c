/* Passes `place` 200 times in each of two threads, with a signal due just after each pass.
   `unused` is never read. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>

long unused;

static void do_nothing(int number) {}

__attribute__((noipa)) void place(void) {}

static void *pass(void *nothing) {
    for (int turn = 0; turn < 200; turn++) {
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 50}}, NULL);
        place();
    }
    return nothing;
}

int main(void) {
    pthread_t thread;
    signal(SIGALRM, do_nothing);
    pthread_create(&thread, NULL, pass, NULL);
    pass(NULL);
    pthread_join(thread, NULL);
    puts("done");
}
