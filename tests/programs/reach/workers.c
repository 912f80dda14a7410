/* Threads that compute while the first one waits for them: workers COUNT. A fault in any `kept` changes the output. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static void *work(void *unused) {
    volatile long kept = 0;
    for (volatile long round = 0; round < 200000000; round++) {}
    return (char *)unused + kept;
}

int main(int argc, char **argv) {
    pthread_t threads[8];
    int count = argc == 2 ? atoi(argv[1]) : 0;
    if (count < 1 || count > 8) return 2;
    for (int i = 0; i < count; i++) pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < count; i++) {
        void *result;
        pthread_join(threads[i], &result);
        printf("%p\n", result);
    }
}
