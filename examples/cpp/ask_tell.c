/* Ask and tell from C: find the size of piece in which memory is copied fastest. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <ktune.h>

enum { TOTAL = 1 << 22 };
static char source[TOTAL], target[TOTAL];

static double copy_in_pieces(size_t piece) {
    clock_t start = clock();
    for (size_t at = 0; at < TOTAL; at += piece) memcpy(target + at, source + at, piece);
    return 1e3 * (double)(clock() - start) / CLOCKS_PER_SEC;
}

static void check(ktune_error *error) {
    if (!error) return;
    fprintf(stderr, "%s\n", error->message);
    exit(1);
}

int main(void) {
    ktune_client *client;
    const ktune_value *opened, *asked, *closed;
    check(ktune_connect(NULL, &client));

    ktune_value pieces = KTUNE_LIST(ktune_int(16), ktune_int(256), ktune_int(4096), ktune_int(65536));
    ktune_value parameters = KTUNE_LIST(KTUNE_LIST(ktune_text("piece"), pieces));
    check(ktune_request(client, "open", KTUNE_MAP({"parameters", parameters}), &opened));
    ktune_field search = {"search", ktune_get(*opened, "search")};

    for (bool is_over = false; !is_over; ktune_free_result(asked)) {
        check(ktune_request(client, "ask", KTUNE_MAP(search), &asked));
        ktune_value trial = ktune_at(ktune_get(*asked, "trials"), 0);
        if ((is_over = trial.type == KTUNE_TYPE_NIL)) continue;
        double time = copy_in_pieces((size_t)ktune_get(ktune_get(trial, "configuration"), "piece").as.integer);
        ktune_value outcome = KTUNE_MAP(search, {"trial", ktune_get(trial, "trial")}, {"time", ktune_float(time)});
        check(ktune_request(client, "tell", outcome, NULL));
    }

    check(ktune_request(client, "close", KTUNE_MAP(search), &closed));
    ktune_value best = ktune_get(ktune_get(*closed, "env"), "best_config");
    printf("Best: piece=%.0f, %.3f ms\n", ktune_number(ktune_get(best, "piece")), ktune_number(ktune_get(best, "time")));
    ktune_free_result(opened);
    ktune_free_result(closed);
    ktune_disconnect(client);
}
