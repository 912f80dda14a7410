/* Saves two versions of state.json, and promises each by printing its label.
 *
 *   cc -g sample-code/powercut/writer.c -o writer
 *   carolfi powercut --check 'sh "$CAROLFI_CWD/sample-code/powercut/check.sh"' -- ./writer broken
 *   carolfi powercut --check 'sh "$CAROLFI_CWD/sample-code/powercut/check.sh"' -- ./writer correct
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int must(int result) {
    if (result < 0) {
        perror("writer");
        exit(1);
    }
    return result;
}

/* The rename is atomic, but it can reach the disk before the data, or not at all. */
static void save_broken(int version) {
    int file = must(open("state.tmp", O_WRONLY | O_CREAT | O_TRUNC, 0644));
    must(dprintf(file, "{\"v\": %d}", version));
    must(close(file));
    must(rename("state.tmp", "state.json"));
}

static void save_correct(int version) {
    int file = must(open("state.tmp", O_WRONLY | O_CREAT | O_TRUNC, 0644));
    must(dprintf(file, "{\"v\": %d}", version));
    must(fsync(file));
    must(close(file));
    must(rename("state.tmp", "state.json"));
    int directory = must(open(".", O_RDONLY | O_DIRECTORY));
    must(fsync(directory));
    must(close(directory));
}

int main(int argc, char **argv) {
    int correct = argc == 2 && strcmp(argv[1], "correct") == 0;
    if (!correct && (argc != 2 || strcmp(argv[1], "broken") != 0)) {
        fputs("usage: writer broken|correct\n", stderr);
        return 2;
    }
    for (int version = 1; version <= 2; version++) {
        (correct ? save_correct : save_broken)(version);
        printf("v%d\n", version);
    }
    return 0;
}
