/* Holds the state that a checkpoint must carry over, or one kind that it cannot. `seen` is read only at the end.
 *
 *   stateful HOW < INPUT
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

volatile long seen;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static double total;

static double work(long rounds) {
    double sum = 0;
    for (long round = 1; round < rounds; round++) sum += 1.0 / (double)round;
    return sum;
}

static void *add(void *unused) {
    for (int part = 0; part < 20; part++) {
        double sum = (double)(long)(work(500000) * 1e6);
        pthread_mutex_lock(&mutex);
        total += sum;
        pthread_mutex_unlock(&mutex);
    }
    return unused;
}

static void copy_input(void) {
    char byte;
    mkdir("made", 0777);
    if (chdir("made")) exit(1);
    int log = open("log", O_RDWR | O_CREAT, 0666), twin = dup(log), reader = open("log", O_RDONLY);
    for (int count = 0; read(0, &byte, 1) == 1; count++) {
        work(400000);
        if (write(count % 2 ? log : twin, &byte, 1) != 1 || read(reader, &byte, 1) != 1 || write(1, &byte, 1) != 1) exit(1);
    }
    if (access("log", R_OK)) exit(1);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    const char *how = argv[argc - 1];
    pid_t id = getpid();
    double start = now();
    pthread_t threads[3];
    if (!strcmp(how, "sleep")) usleep(30000);
    if (!strcmp(how, "files")) copy_input();
    else if (!strcmp(how, "threads")) {
        for (int index = 0; index < 3; index++) pthread_create(&threads[index], NULL, add, NULL);
        for (int index = 0; index < 3; index++) pthread_join(threads[index], NULL);
    } else work(12000000);
    if (!strcmp(how, "clock") && now() - start > 15) return 1;
    if (seen && !strcmp(how, "signal")) kill(id, SIGTERM);
    if (seen && !strcmp(how, "group")) kill(0, SIGTERM);
    printf("%f\n", total);
    return 0;
}
