#include "calls.h"

#include <string.h>

#include "error.h"
#include "value.h"

/* Each result is encoded at once, so that a function can use the same memory for the next. */
static ktune_error *call(ktune_session *session, ktune_value content, int64_t id, ktune_outgoing *reply) {
    int64_t index = ktune_field_count(content, "function");
    ktune_value calls = ktune_get(content, "calls");
    if (index < 0 || (uint64_t)index >= session->functions.count || calls.type != KTUNE_TYPE_LIST)
        return ktune_fail("protocol", "The call names no function of this host, or has no list of calls.");
    ktune_value function = session->functions.at[index];

    ktune_encoder e;
    ktune_compose(session, reply, "result", id, &e);
    ktune_encode_map_of(&e, 1);
    ktune_encode(&e, ktune_text("results"));
    ktune_encode_list_of(&e, calls.size);
    for (size_t at = 0; !e.error && at < calls.size; at++) {
        ktune_value result = ktune_nil();
        const char *cause = function.as.function.call(function.as.function.context, calls.as.items[at], &result);
        if (cause) e.error = ktune_fail("host", "%s", cause);
        else ktune_encode(&e, result);
    }
    return ktune_send(session, reply, &e);
}

ktune_error *ktune_serve(ktune_session *session, ktune_incoming request, int64_t id, ktune_outgoing *reply) {
    const char *type = ktune_field_text(*request.header, "type");
    ktune_error *error = strcmp(type, "call") == 0
                             ? call(session, *request.content, id, reply)
                             : ktune_fail("protocol", "The C client lends no device, and cannot serve '%s'.", type);
    if (error && strcmp(error->kind, "connection") != 0) {
        ktune_encoder e;
        ktune_compose(session, reply, "error", id, &e);
        ktune_encode(&e, KTUNE_MAP({"kind", ktune_text(error->kind)}, {"message", ktune_text(error->message)}));
        ktune_free_error(error);
        error = ktune_send(session, reply, &e);
    }
    session->last = reply;
    return error;
}
