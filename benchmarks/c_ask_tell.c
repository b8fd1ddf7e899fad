/* The median microseconds of one ask and tell from C. Its arguments are a connection file and a count.
 * bridge_ask_tell.py builds and runs it. */

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <ktune.h>

enum { VALUES = 400, WARM_UP = 1000 };

static void check(ktune_error *error) {
    if (!error) return;
    fprintf(stderr, "%s\n", error->message);
    exit(1);
}

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e6 * (double)now.tv_sec + 1e-3 * (double)now.tv_nsec;
}

static int ascending(const void *one, const void *other) {
    return (*(const double *)one > *(const double *)other) - (*(const double *)one < *(const double *)other);
}

static ktune_value open_search(ktune_client *client) {
    ktune_value values[VALUES];
    for (int at = 0; at < VALUES; at++) values[at] = ktune_int(at + 1);
    ktune_value x = KTUNE_LIST(ktune_text("x"), ktune_list(values, VALUES));
    ktune_value y = KTUNE_LIST(ktune_text("y"), ktune_list(values, VALUES));
    ktune_value stop = KTUNE_MAP({"trials", ktune_int(VALUES * VALUES)});
    ktune_value options = KTUNE_MAP({"strategy", ktune_text("random_sample")}, {"stop", stop}, {"seed", ktune_int(1)});
    const ktune_value *opened;
    check(ktune_request(client, "open", KTUNE_MAP({"parameters", KTUNE_LIST(x, y)}, {"options", options}), &opened));
    ktune_value search = ktune_get(*opened, "search");
    ktune_free_result(opened);
    return search;
}

int main(int argc, char **argv) {
    int count = argc == 3 ? atoi(argv[2]) : 0;
    if (count < 1 || count > VALUES * VALUES - WARM_UP) {
        fprintf(stderr, "Give a connection file, and a count of at most %d.\n", VALUES * VALUES - WARM_UP);
        return 2;
    }
    ktune_client *client;
    check(ktune_connect(&(ktune_settings){.connection_file = argv[1]}, &client));
    ktune_field search = {"search", open_search(client)};

    static double times[VALUES * VALUES];
    for (int at = 0; at < WARM_UP + count; at++) {
        double start = microseconds();
        const ktune_value *asked;
        check(ktune_request(client, "ask", KTUNE_MAP(search), &asked));
        ktune_value trial = ktune_at(ktune_get(*asked, "trials"), 0);
        ktune_value time = ktune_float(ktune_number(ktune_get(ktune_get(trial, "configuration"), "x")));
        check(ktune_request(client, "tell", KTUNE_MAP(search, {"trial", ktune_get(trial, "trial")}, {"time", time}), NULL));
        ktune_free_result(asked);
        times[at] = microseconds() - start;
    }
    qsort(times + WARM_UP, (size_t)count, sizeof *times, ascending);
    printf("%.1f\n", times[WARM_UP + count / 2]);
    ktune_disconnect(client);
}
