/* Uses a variable of plugin.c, which the loader therefore copies into the program. */
extern int exported[];
void enter(void (*callback)(void));

void checkpoint(void) {}

int main(void) {
    exported[1] = 20;
    enter(checkpoint);
}
