/* Bodies move under gravity; prints their kinetic energy at the end.
 *
 * With -DHARDENED it keeps two copies of the bodies, moves both, and exits with DETECTED as soon as they disagree.
 * That doubles its time and its data, so it is hit more often: `carolfi compare` says whether it pays.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BODIES = 512, DETECTED = 77 };
static const double TIME_STEP = 0.01, SOFTENING = 0.01;

struct body {
    double position[3], velocity[3], mass;
};

static struct body *create(void) {
    struct body *bodies = calloc(BODIES, sizeof *bodies);
    if (!bodies) exit(1);
    for (int i = 0; i < BODIES; i++) {
        for (int axis = 0; axis < 3; axis++) bodies[i].position[axis] = sin(i * (axis + 1.7) + axis);
        bodies[i].mass = (1.0 + i % 5) / BODIES;
    }
    return bodies;
}

static void accelerate(struct body *body, const struct body *bodies) {
    for (const struct body *other = bodies; other < bodies + BODIES; other++) {
        double dx = other->position[0] - body->position[0];
        double dy = other->position[1] - body->position[1];
        double dz = other->position[2] - body->position[2];
        double squared = dx * dx + dy * dy + dz * dz + SOFTENING;
        double pull = TIME_STEP * other->mass / (squared * sqrt(squared));
        body->velocity[0] += pull * dx;
        body->velocity[1] += pull * dy;
        body->velocity[2] += pull * dz;
    }
}

static void advance(struct body *bodies) {
    for (int i = 0; i < BODIES; i++) accelerate(&bodies[i], bodies);
    for (int i = 0; i < BODIES; i++)
        for (int axis = 0; axis < 3; axis++) bodies[i].position[axis] += TIME_STEP * bodies[i].velocity[axis];
}

static double kinetic_energy(const struct body *bodies) {
    double energy = 0;
    for (int i = 0; i < BODIES; i++)
        for (int axis = 0; axis < 3; axis++) energy += bodies[i].mass * pow(bodies[i].velocity[axis], 2) / 2;
    return energy;
}

#ifdef HARDENED
static double simulate(int steps) {
    struct body *bodies = create(), *twin = create();
    for (int step = 0; step < steps; step++) {
        advance(bodies);
        advance(twin);
        if (memcmp(bodies, twin, BODIES * sizeof *bodies) != 0) exit(DETECTED);
    }
    double energy = kinetic_energy(bodies);
    if (energy != kinetic_energy(twin)) exit(DETECTED);
    return energy;
}
#else
static double simulate(int steps) {
    struct body *bodies = create();
    for (int step = 0; step < steps; step++) advance(bodies);
    return kinetic_energy(bodies);
}
#endif

int main(int argc, char **argv) {
    int steps = argc == 2 ? atoi(argv[1]) : 0;
    if (steps < 1) {
        fputs("usage: nbody STEPS\n", stderr);
        return 2;
    }
    printf("kinetic energy %.12g\n", simulate(steps));
    return 0;
}
