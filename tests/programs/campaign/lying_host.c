/* Preloaded into carolfi, it makes the host go wrong once the header that LIE_AFTER matches has been
 * written, which is after all checks before the first fault.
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

static long (*real)(int, pid_t, void *, void *);

static long first_header;
static _Atomic int has_begun;

/* When it was written, in nanoseconds. 0 if there is none. */
static long header(void) {
    glob_t found;
    struct stat file;
    if (glob(getenv("LIE_AFTER"), 0, NULL, &found)) return 0;
    long time = stat(found.gl_pathv[0], &file) ? 0 : 1000000000 * file.st_mtim.tv_sec + file.st_mtim.tv_nsec;
    globfree(&found);
    return time;
}

__attribute__((constructor)) static void start(void) {
    real = dlsym(RTLD_NEXT, "ptrace");
    first_header = header();
    unsetenv("LD_PRELOAD");
}

static int lies_about(const char *what) {
    if (!has_begun && header() != first_header) has_begun = 1;
    return has_begun && !strcmp(getenv("LIE"), what);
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
