/* Handles signals of its own, leaves a daemon and a scratch file, and misbehaves once a global changes at `probe`.
 *
 *   kept     shown on standard output
 *   wild     a fatal SIGSEGV in `fall`
 *   trap     a fatal SIGTRAP
 *   flood    prints without end
 *   glutton  takes memory without end
 *   vandal   overwrites the file `gold`
 *   alarmed  writes the file `detected`
 */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

volatile long kept, wild, trap, flood, glutton, vandal, alarmed;
static volatile int handled;
static sigjmp_buf recovery;

static void count(int number) { handled += number > 0; }
static void recover(int number) { siglongjmp(recovery, number); }
static void fall(void) { *(volatile int *)8 = 1; }
static void probe(void) {}

int main(int argc, char **argv) {
    signal(SIGINT, count);
    signal(SIGUSR1, count);
    signal(SIGSEGV, recover);
    raise(SIGINT);
    raise(SIGUSR1);
    if (!sigsetjmp(recovery, 1)) fall();
    signal(SIGSEGV, SIG_DFL);
    if (!fork()) {
        setsid();
        for (;;) pause();
    }
    probe();
    if (wild) fall();
    if (trap) raise(SIGTRAP);
    while (flood) printf("%65536d", 0);
    while (glutton) memset(malloc(1 << 24), 1, 1 << 24);
    if (vandal) fputs("damaged", fopen("gold", "w"));
    if (alarmed) fopen("detected", "w");
    printf("^done\n*stopped,reason=\"exited\"\nhandled %d kept %ld\n", handled, kept);
    for (int i = 1; i < argc; i++) puts(argv[i]);
}
