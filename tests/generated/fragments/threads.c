#include <pthread.h>
#include <semaphore.h>

static pthread_t start(void *(*function)(void *)) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, function, NULL));
    return thread;
}

static void take(sem_t *semaphore) {
    while (sem_wait(semaphore)) {}
}

// fragment read-by-new-thread plain
uint64_t $word = RANDOM();
TARGETS($word)
FUNCTION void *$reader(void *unused) { return show($word), NULL; }
FUNCTION void $run(void) {
    POINT();
    pthread_join(start($reader), NULL);
    $word = 0;
    POINT();
}

// fragment read-by-waiting-thread plain
uint64_t $read = RANDOM(), $replaced = RANDOM();
TARGETS($read, $replaced)
static sem_t $turn;
FUNCTION void *$worker(void *unused) {
    take(&$turn);
    show($read);
    AT(PICK(uint64_t, uint32_t), $replaced, 0) = 1;
    return NULL;
}
FUNCTION void $run(void) {
    sem_init(&$turn, 0, 0);
    pthread_t worker = start($worker);
    POINT();
    sem_post(&$turn);
    pthread_join(worker, NULL);
    $read = 0;
    show($replaced);
}

// fragment written-out-by-thread plain
uint64_t $word = RANDOM();
TARGETS($word)
static sem_t $turn;
FUNCTION void *$writer(void *unused) {
    int file = create("$data");
    take(&$turn);
    show_result(write(file, &$word, sizeof $word));
    REPLACE($word);
    close(file);
    return NULL;
}
FUNCTION void $run(void) {
    sem_init(&$turn, 0, 0);
    pthread_t writer = start($writer);
    POINT();
    sem_post(&$turn);
    pthread_join(writer, NULL);
    show_and_remove("$data");
}

// fragment work-in-thread plain
uint32_t $result = BETWEEN(0, 999);
TARGETS($result)
FUNCTION void *$worker(void *unused) {
    POINT();
    $result = PICK($result * 3, 5);
    POINT();
    return NULL;
}
FUNCTION void $run(void) {
    pthread_join(start($worker), NULL);
    show($result);
}

// fragment barrier plain
enum { $count = BETWEEN(2, 4) };
uint32_t $shares[4] = {1, 2, 3, 4};
TARGETS($shares[i])
static pthread_barrier_t $barrier;
static uint32_t $next, $total;
FUNCTION void *$adder(void *unused) {
    pthread_barrier_wait(&$barrier);
    __sync_fetch_and_add(&$total, $shares[__sync_fetch_and_add(&$next, 1)]);
    return NULL;
}
FUNCTION void $run(void) {
    pthread_t threads[$count];
    pthread_barrier_init(&$barrier, NULL, $count + 1);
    for (int i = 0; i < $count; i++) threads[i] = start($adder);
    POINT();
    pthread_barrier_wait(&$barrier);
    for (int i = 0; i < $count; i++) pthread_join(threads[i], NULL);
    show($total);
}

// fragment thread-state plain
/* What each thread has of its own: variables, a signal mask, a signal stack and a rounding mode. */
static __thread uint64_t $own;
static char $stack[1 << 16];
FUNCTION void *$worker(void *unused) {
    sigset_t mask;
    stack_t stack = {.ss_sp = $stack, .ss_size = sizeof $stack};
    $own = RANDOM();
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &mask, NULL);
    sigaltstack(&stack, NULL);
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 1 << 13);
    POINT();
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    sigaltstack(NULL, &stack);
    show($own + sigismember(&mask, SIGUSR1) + stack.ss_size + (__builtin_ia32_stmxcsr() >> 13));
    return NULL;
}
FUNCTION void $run(void) { pthread_join(start($worker), NULL); }

// fragment owner-died
/* The kernel marks a robust mutex when its owner ends, if it knows the owner's list and id. */
static pthread_mutex_t $lock;
FUNCTION void *$owner(void *unused) {
    pthread_mutex_lock(&$lock);
    POINT();
    return NULL;
}
FUNCTION void $run(void) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&$lock, &attributes);
    pthread_join(start($owner), NULL);
    show(pthread_mutex_trylock(&$lock));
}
