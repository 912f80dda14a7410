/* Preloaded into carolfi, it makes the host go wrong once three runs are in the summary log that LIE_LOG matches.
 *
 *   LIE=forks        a tracee's fork has another `mark` than its parent; see marked.c
 *   LIE=watchpoints  they are accepted, and never fire
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/user.h>
#include <unistd.h>
#include <linux/ptrace.h>

#define PF_FORKNOEXEC 0x40
#define MARK 0x10000000
/* An entry has some 90 bytes. */
#define THREE_ENTRIES 240

static long (*real)(int, pid_t, void *, void *);

__attribute__((constructor)) static void start(void) {
    real = dlsym(RTLD_NEXT, "ptrace");
    unsetenv("LD_PRELOAD");
}

static int lies_about(const char *what) {
    glob_t logs;
    struct stat log;
    if (strcmp(getenv("LIE"), what) || glob(getenv("LIE_LOG"), 0, NULL, &logs)) return 0;
    int has_begun = !stat(logs.gl_pathv[0], &log) && log.st_size >= THREE_ENTRIES;
    globfree(&logs);
    return has_begun;
}

/* It has not called exec since it was forked. */
static void damage_if_forked(pid_t tracee) {
    char path[64];
    unsigned flags = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", tracee);
    FILE *stat = fopen(path, "re");
    if (!stat) return;
    int is_fork = fscanf(stat, "%*d (marked) %*c %*d %*d %*d %*d %*d %u", &flags) == 1 && flags & PF_FORKNOEXEC;
    fclose(stat);
    if (!is_fork) return;
    snprintf(path, sizeof path, "/proc/%d/mem", tracee);
    int memory = open(path, O_WRONLY | O_CLOEXEC);
    (void)!pwrite(memory, "b", 1, MARK);
    close(memory);
}

long ptrace(int request, pid_t tracee, void *address, void *data) {
    static __thread pid_t last;
    if (tracee != last && lies_about("forks")) damage_if_forked(tracee);
    last = tracee;
    int enables = request == PTRACE_POKEUSR && (size_t)address == offsetof(struct user, u_debugreg[7]);
    if (enables && lies_about("watchpoints")) data = NULL;
    /* The result of a peek is told from an error by this alone. */
    errno = 0;
    return real(request, tracee, address, data);
}
