/* A library with variables of its own. */
int exported[3] = {1, 2, 3};
static __thread int visits = 40;

void enter(void (*callback)(void)) {
    visits += 2;
    callback();
    visits += exported[0];
}
