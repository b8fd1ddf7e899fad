/* Species that react and diffuse along a tube. As in chemistry codes, the reactions are written out
 * one by one, which is what keeps the compiler busy.
 *
 * Usage: reactor [STEPS]
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define SPECIES 61
#define CELLS 512
#define SMOOTHINGS 6

static double amount[SPECIES][CELLS];

#define REACTION(r) { \
    enum { A = (r) % SPECIES, B = (7 * (r) + 1) % SPECIES, C = (13 * (r) + 5) % SPECIES }; \
    double rate = 1e-3 * (1 + (r) % 9) * y[A] * y[B] / (1 + y[C] / (3 + (r) % 5)); \
    change[A] -= rate, change[B] -= rate, change[C] += 2 * rate; }
#define FOUR(DO, r) DO(4 * (r)) DO(4 * (r) + 1) DO(4 * (r) + 2) DO(4 * (r) + 3)
#define FIVE(DO, r) DO(5 * (r)) DO(5 * (r) + 1) DO(5 * (r) + 2) DO(5 * (r) + 3) DO(5 * (r) + 4)
#define SEVERAL(r) FOUR(REACTION, r)
#define MANY(r) FIVE(SEVERAL, r)
#define MECHANISM(n) \
    __attribute__((noinline)) static void mechanism_##n(const double *y, double *change) { \
        MANY(2 * n) MANY(2 * n + 1) }
#define MECHANISMS(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6)
#define CALL(n) mechanism_##n(y, change);

MECHANISMS(MECHANISM)

static void react(int cell) {
    double y[SPECIES], change[SPECIES] = {0};
    for (int s = 0; s < SPECIES; s++) y[s] = amount[s][cell];
    MECHANISMS(CALL)
    for (int s = 0; s < SPECIES; s++) amount[s][cell] += 0.01 * change[s];
}

static void diffuse(double *y) {
    double flow[CELLS + 1] = {0};
    for (int i = 1; i < CELLS; i++) flow[i] = 0.05 * sqrt(y[i] + y[i - 1]) * (y[i] - y[i - 1]);
    for (int i = 0; i < CELLS; i++) y[i] += flow[i + 1] - flow[i];
}

int main(int argc, char **argv) {
    int steps = argc > 1 ? atoi(argv[1]) : 100;
    for (int s = 0; s < SPECIES; s++)
        for (int i = 0; i < CELLS; i++) amount[s][i] = 1.5 + sin(0.1 * i + s);
    for (int step = 0; step < steps; step++) {
        for (int i = 0; i < CELLS; i++) react(i);
        for (int s = 0; s < SPECIES; s++)
            for (int pass = 0; pass < SMOOTHINGS; pass++) diffuse(amount[s]);
    }
    for (int s = 0; s < SPECIES; s += 10) printf("species %2d: %.12e\n", s, amount[s][CELLS / 2]);
    return 0;
}
