/* Places at which a step or a breakpoint needs care. `unused` is never read. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

long unused;

/* With the trap flag in the saved word, `popf` would raise SIGTRAP. */
__attribute__((naked)) void save_flags(void) { __asm__("pushf\n popf\n ret"); }

__attribute__((naked)) void enter_kernel(void) { __asm__("syscall\n ret"); }

__attribute__((noipa)) void in_child(void) {}

int main(void) {
    for (int pass = 0; pass < 3; pass++) {
        save_flags();
        __asm__ volatile("mov $24, %%eax\n call enter_kernel" ::: "rax", "rcx", "r11", "memory");
        if (!vfork()) {
            in_child();
            _exit(0);
        }
        wait(NULL);
    }
    puts("done");
}
