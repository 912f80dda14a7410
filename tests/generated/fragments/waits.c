#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/time.h>
#include <sys/wait.h>

/* A fault in `$gate` makes each of these wait. Only some of the waits never end. */
#define WAIT_MICROSECONDS 60000

// fragment endless-loop hangs
uint8_t $gate;
TARGETS($gate)
FUNCTION void $run(void) {
    POINT();
    if ($gate & 0x0f) for (about_to_hang();;) PICK(BARRIER(), usleep(1000));
}

// fragment repeating-loop hangs
uint8_t $gate;
TARGETS($gate)
FUNCTION void $run(void) {
    static volatile uint8_t phase;
    POINT();
    if ($gate) for (about_to_hang();;) PICK(phase ^= 1, phase = (phase + 1) % 3, BARRIER());
}

// fragment loop-that-ends slow
/* Its general registers and flags are the same in each turn. */
uint8_t $gate;
TARGETS($gate)
FUNCTION void $run(void) {
    static uint32_t turns;
    POINT();
    turns = $gate && !is_reference ? 1000 * WAIT_MICROSECONDS : 1;
    __asm__ volatile(PICK("1: subl $1, %0; lea 0(%%rip), %%rax; jz 2f; xor %%eax, %%eax; jmp 1b; 2:",
                          "movd %0, %%xmm0; pcmpeqd %%xmm1, %%xmm1; 1: paddd %%xmm1, %%xmm0; movmskps %%xmm0, %%eax;"
                          "test $1, %%al; jz 1b")
                     : "+m"(turns) : : "rax", "xmm0", "xmm1", "cc");
}

// fragment deadlock hangs
uint8_t $gate;
TARGETS($gate)
FUNCTION void $run(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    POINT();
    if ($gate) about_to_hang(), PICK(pthread_mutex_lock(&lock), pause());
}

// fragment wait-with-timeout slow
uint8_t $gate;
TARGETS($gate)
FUNCTION void $run(void) {
    static uint32_t word;
    struct timespec timeout = {.tv_nsec = 1000 * WAIT_MICROSECONDS};
    POINT();
    if ($gate) syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &timeout);
}

// fragment wait-for-timer slow
uint8_t $gate;
TARGETS($gate)
static sem_t $rung;
FUNCTION void $ring(int number) { sem_post(&$rung); }
FUNCTION void $run(void) {
    POINT();
    if (!$gate) return;
    sem_init(&$rung, 0, 0);
    handle(SIGALRM, $ring, 0);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = WAIT_MICROSECONDS}, NULL);
    while (sem_wait(&$rung)) {}
}

// fragment wait-for-child slow
uint8_t $gate;
TARGETS($gate)
FUNCTION void $run(void) {
    POINT();
    if (!$gate) return;
    sem_t *done = map(PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
    sem_init(done, 1, 0);
    if (!fork()) usleep(WAIT_MICROSECONDS), _exit(sem_post(done));
    while (sem_wait(done)) {}
    wait(NULL);
}

// fragment wait-for-thread slow
uint8_t $gate;
TARGETS($gate)
FUNCTION void *$sleeper(void *unused) { return usleep(WAIT_MICROSECONDS), NULL; }
FUNCTION void $run(void) {
    pthread_t thread;
    POINT();
    if ($gate) pthread_create(&thread, NULL, $sleeper, NULL), pthread_join(thread, NULL);
}
