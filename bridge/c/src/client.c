/* Connecting, and one request at a time. */

#include <math.h>
#include <sodium.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "calls.h"
#include "child.h"
#include "clock.h"
#include "error.h"
#include "value.h"

static const double CONNECT_SECONDS = 60.0, BYE_SECONDS = 1.0;
/* Of the error which says that the session has ended. No later message could be above it. */
static const int64_t LAST_ID = (INT64_C(1) << 53) - 1;

struct ktune_client {
    ktune_settings settings;
    ktune_child child;
    ktune_session session;
    ktune_outgoing request, reply, cancel;
    char nonce[33];
    int64_t served; /* The core's latest request that was answered. */
    bool is_busy, is_lost;
    atomic_bool is_cancelled;
};

static void print(void *context, const char *stream, const char *text) {
    (void)context;
    FILE *file = strcmp(stream, "stdout") == 0 ? stdout : stderr;
    fprintf(file, strcmp(stream, "warning") == 0 ? "ktune: warning: %s\n" : "%s", text);
    fflush(file);
}

/* A core on this machine is told where relative paths start. */
static bool wants_directory(const ktune_client *client, const char *type, ktune_value content) {
    static const char *const types[] = {"open", "tune", "run", "tune_flags", "look_up", "remember", "export"};
    for (size_t at = 0; at < sizeof types / sizeof *types; at++)
        if (strcmp(type, types[at]) == 0)
            return client->session.files.folder >= 0 && ktune_get(content, "directory").type == KTUNE_TYPE_NIL;
    return false;
}

static ktune_error *send_request(ktune_client *client, const char *type, ktune_value content) {
    char directory[KTUNE_MAX_TEXT];
    bool has_directory = wants_directory(client, type, content) && getcwd(directory, sizeof directory);
    ktune_encoder e;
    ktune_compose(&client->session, &client->request, type, 0, &e);
    ktune_encode_map_of(&e, content.size + has_directory);
    for (size_t at = 0; at < content.size; at++) {
        ktune_encode(&e, ktune_text(content.as.fields[at].name));
        ktune_encode(&e, content.as.fields[at].value);
    }
    if (has_directory) {
        ktune_encode(&e, ktune_text("directory"));
        ktune_encode(&e, ktune_text(directory));
    }
    client->session.last = &client->request;
    return ktune_send(&client->session, &client->request, &e);
}

static ktune_error *send_cancel(ktune_client *client) {
    ktune_encoder e;
    ktune_compose(&client->session, &client->cancel, "cancel", 0, &e);
    ktune_encode_map_of(&e, 0);
    return ktune_send(&client->session, &client->cancel, &e);
}

/* The name goes into those of files. */
static bool is_session_name(const char *name) {
    return *name && strlen(name) < KTUNE_MAX_SESSION && !strchr(name, '/');
}

/* Gives the reply's content away to `result`, unless it answers another host's hello. */
static ktune_error *take_reply(ktune_client *client, ktune_incoming *reply, const ktune_value **result) {
    ktune_session *session = &client->session;
    ktune_value header = *reply->header, content = *reply->content;
    if (ktune_field_is(header, "type", "error"))
        return ktune_fail(ktune_field_text(content, "kind"), "%s", ktune_field_text(content, "message"));
    if (!*session->name) {
        if (!ktune_field_is(content, "nonce", client->nonce)) return NULL;
        const char *name = ktune_field_text(header, "session");
        if (ktune_field_count(content, "version") != KTUNE_VERSION || !is_session_name(name))
            return ktune_fail("protocol", "The core offered no session of version %d.", KTUNE_VERSION);
        strcpy(session->name, name);
        session->seen = ktune_field_count(header, "id");
        session->resume_within = client->settings.resume_within;
    }
    *result = reply->content;
    reply->content = NULL;
    return NULL;
}

static ktune_error *handle(ktune_client *client, ktune_incoming *message, const ktune_value **result) {
    ktune_value header = *message->header, content = *message->content;
    if (*client->session.name && ktune_field_count(header, "id") == LAST_ID)
        return ktune_fail("connection", "The core at %s has ended this session, after a bye or a connection that "
                          "was broken for too long. Connect again.", client->session.address);
    int64_t reply_to = ktune_field_count(header, "reply_to");
    if (reply_to == client->request.first_id) return take_reply(client, message, result);
    if (reply_to >= 0 || !*client->session.name) return NULL;

    bool is_warning = ktune_field_is(header, "type", "warning");
    if (is_warning || ktune_field_is(header, "type", "output")) {
        const char *stream = is_warning ? "warning" : ktune_field_text(content, "stream");
        client->settings.output(client->settings.context, stream, ktune_field_text(content, "text"));
        return NULL;
    }
    int64_t id = ktune_field_count(header, ktune_field_count(header, "repeats") > 0 ? "repeats" : "id");
    if (id <= client->served) return NULL;
    client->served = id;
    return ktune_serve(&client->session, *message, id, &client->reply);
}

static ktune_error *await_reply(ktune_client *client, double seconds, const ktune_value **result) {
    ktune_error *error = NULL;
    for (double deadline = ktune_seconds() + seconds; !error && !*result;) {
        if (ktune_seconds() > deadline)
            return ktune_fail("connection", "The core at %s did not answer within %g s. It ignores a wrong key, and "
                              "each core has a new one: is the connection file that of an earlier core?",
                              client->session.address, seconds);
        if (atomic_exchange(&client->is_cancelled, false) && (error = send_cancel(client))) break;
        ktune_incoming message;
        error = ktune_receive(&client->session, &message);
        if (!error && message.header) error = handle(client, &message, result);
        ktune_free_incoming(&message);
    }
    return error;
}

static ktune_error *exchange(ktune_client *client, const char *type, ktune_value content, double seconds,
                             const ktune_value **result) {
    client->is_busy = true;
    atomic_store(&client->is_cancelled, false);
    const ktune_value *reply = NULL;
    ktune_error *error = send_request(client, type, content);
    if (!error) error = await_reply(client, seconds, &reply);
    ktune_clear_frames(&client->request.frames);
    ktune_clear_frames(&client->reply.frames);
    ktune_clear_frames(&client->cancel.frames);
    client->is_busy = false;
    client->is_lost = error && strcmp(error->kind, "connection") == 0;
    if (result) *result = reply;
    else ktune_free_result(reply);
    return error;
}

static ktune_error *greet(ktune_client *client) {
    unsigned char random[16];
    randombytes_buf(random, sizeof random);
    sodium_bin2hex(client->nonce, sizeof client->nonce, random, sizeof random);
    ktune_field hello[] = {
        {"versions", KTUNE_LIST(ktune_int(KTUNE_VERSION))},
        {"nonce", ktune_text(client->nonce)},
        {"shared_memory", ktune_bool(client->session.files.folder >= 0)},
        {"resume_within", ktune_float(client->settings.resume_within)},
    };
    return exchange(client, "hello", ktune_map(hello, 4), client->settings.connect_within, NULL);
}

static ktune_error *start_or_join(ktune_client *client) {
    const ktune_settings *settings = &client->settings;
    const char *path = settings->connection_file;
    if (!path && !settings->program) path = getenv("KTUNE_BRIDGE");
    char printed[KTUNE_MAX_TEXT];
    ktune_error *error = NULL;
    if (!path || !*path) {
        const char *program = settings->program ? settings->program : "ktune-bridge";
        error = ktune_start_child(&client->child, program, settings->connect_within, printed, sizeof printed);
        path = printed;
    }
    if (!error) error = ktune_open_session(&client->session, path);
    return error ? error : greet(client);
}

ktune_error *ktune_connect(const ktune_settings *settings, ktune_client **connected) {
    *connected = NULL;
    if (sodium_init() < 0) return ktune_fail("connection", "libsodium cannot start.");
    ktune_client *client = calloc(1, sizeof *client);
    if (!client) return ktune_out_of_memory();
    if (settings) client->settings = *settings;
    if (!client->settings.output) client->settings.output = print;
    if (!(client->settings.connect_within > 0)) client->settings.connect_within = CONNECT_SECONDS;
    ktune_error *error = start_or_join(client);
    if (error) ktune_disconnect(client);
    else *connected = client;
    return error;
}

void ktune_disconnect(ktune_client *client) {
    if (!client) return;
    if (*client->session.name && !client->is_lost)
        ktune_free_error(exchange(client, "bye", ktune_nil(), BYE_SECONDS, NULL));
    ktune_close_session(&client->session);
    ktune_stop_child(&client->child);
    free(client);
}

ktune_error *ktune_request(ktune_client *client, const char *type, ktune_value content, const ktune_value **result) {
    if (result) *result = NULL;
    if (!client || client->is_lost)
        return ktune_fail("connection", "This client has no connection to a core. Connect again.");
    if (client->is_busy)
        return ktune_fail("problem", "A client makes one request at a time, and none from a function that it calls.");
    if (!type || (content.type != KTUNE_TYPE_MAP && content.type != KTUNE_TYPE_NIL))
        return ktune_fail("problem", "A request needs a type, and its content is a map or nil.");
    return exchange(client, type, content, INFINITY, result);
}

void ktune_cancel(ktune_client *client) {
    if (client) atomic_store(&client->is_cancelled, true);
}
