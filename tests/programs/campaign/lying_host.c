/* Preloaded into carolfi, it makes the host go wrong once three runs are in the summary log that LIE_LOG matches.
 *
 *   LIE=forks        a tracee's fork has another `mark` than its parent; see marked.c
 *   LIE=watchpoints  they are accepted, and never fire
 */
#define _GNU_SOURCE
#include <dlfcn.h>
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
#include <signal.h>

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

static int is_at_a_fork(pid_t tracee) {
    siginfo_t info;
    int event = real(PTRACE_GETSIGINFO, tracee, NULL, &info) ? 0 : info.si_code >> 8;
    return event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_CLONE;
}

long ptrace(int request, pid_t tracee, void *address, void *data) {
    int enables = request == PTRACE_POKEUSR && (size_t)address == offsetof(struct user, u_debugreg[7]);
    long result = real(request, tracee, address, enables && lies_about("watchpoints") ? NULL : data);
    if (request == PTRACE_GETEVENTMSG && !result && is_at_a_fork(tracee) && lies_about("forks")) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%lu/mem", *(unsigned long *)data);
        int memory = open(path, O_WRONLY);
        if (pwrite(memory, "b", 1, MARK) != 1) abort();
        close(memory);
    }
    return result;
}
