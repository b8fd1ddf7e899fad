#include "session.h"

#include <fcntl.h>
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#include "clock.h"
#include "decode.h"
#include "error.h"
#include "value.h"

ktune_error *ktune_open_session(ktune_session *session, const char *connection_file) {
    ktune_connection_file *file = &session->file;
    ktune_error *error = ktune_read_connection_file(connection_file, file);
    int folder = error ? -1 : open(file->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    session->files = (ktune_array_files){.folder = folder, .session = session->name};
    if (error) return error;
    bool is_encrypted = folder < 0 && *file->curve_address;
    session->address = is_encrypted ? file->curve_address : file->address;
    return ktune_open_socket(&session->socket, session->address, is_encrypted ? file->curve_key : NULL);
}

void ktune_close_session(ktune_session *session) {
    ktune_clear_frames(&session->received);
    ktune_close_socket(&session->socket);
    if (session->address && session->files.folder >= 0) close(session->files.folder);
    free(session->functions.at);
    sodium_memzero(&session->file, sizeof session->file);
}

static ktune_value number_or_nil(int64_t id) { return id ? ktune_int(id) : ktune_nil(); }

static ktune_error *transmit(ktune_session *session, ktune_outgoing *message) {
    ktune_field header[] = {
        {"version", ktune_int(KTUNE_VERSION)},
        {"type", ktune_text(message->type)},
        {"id", ktune_int(++session->sent)},
        {"session", ktune_text(session->name)},
        {"reply_to", number_or_nil(message->reply_to)},
        {"repeats", number_or_nil(message->first_id)},
    };
    ktune_encoder e;
    ktune_begin_encoding(&e, &message->frames, &session->files, &session->functions);
    ktune_encode(&e, ktune_map(header, sizeof header / sizeof *header));
    ktune_error *error = ktune_end_encoding(&e, KTUNE_HEADER);
    if (error || (error = ktune_sign(&message->frames, session->file.key))) return error;
    if (!message->first_id) message->first_id = session->sent;
    return ktune_send_frames(&session->socket, &message->frames);
}

void ktune_compose(ktune_session *session, ktune_outgoing *message, const char *type, int64_t reply_to,
                   ktune_encoder *e) {
    if (session->last == message) session->last = NULL;
    ktune_clear_frames(&message->frames);
    while (message->frames.count < KTUNE_FIRST_ARRAY) zmq_msg_init(&message->frames.at[message->frames.count++]);
    message->type = type;
    message->reply_to = reply_to;
    message->first_id = 0;
    ktune_begin_encoding(e, &message->frames, &session->files, &session->functions);
}

ktune_error *ktune_send(ktune_session *session, ktune_outgoing *message, ktune_encoder *e) {
    /* The news that the connection is back may have lain unread while the application worked. */
    if (session->broken_since != 0) session->broken_since = ktune_seconds();
    ktune_error *error = ktune_end_encoding(e, KTUNE_CONTENT);
    return error ? error : transmit(session, message);
}

static bool is_new(const ktune_session *session, ktune_value header) {
    return ktune_field_is(header, "from", "core") && ktune_field_count(header, "id") > session->seen &&
           (!*session->name || ktune_field_is(header, "session", session->name));
}

static ktune_error *accept_message(ktune_session *session, ktune_incoming *message) {
    ktune_frames *frames = &session->received;
    if (!ktune_is_signed(frames, session->file.key)) return NULL;
    ktune_error *error = ktune_decode(frames, KTUNE_HEADER, &session->files, &message->header);
    if (error || !is_new(session, *message->header)) {
        ktune_free_incoming(message);
        return error;
    }
    /* Until the greeting, a message may be of any session, and its id says nothing about ours. */
    if (*session->name) session->seen = ktune_field_count(*message->header, "id");
    return ktune_decode(frames, KTUNE_CONTENT, &session->files, &message->content);
}

static ktune_error *lost(const ktune_session *session, ktune_event event) {
    if (*session->name)
        return ktune_fail("connection", "The connection to the core at %s is lost: the core has ended, or cannot "
                          "be reached.", session->address);
    if (event == KTUNE_DISCONNECTED)
        return ktune_fail("connection", "The core at %s closed the connection. Each core has new keys: is the "
                          "connection file that of an earlier one?", session->address);
    return ktune_fail("connection", "No core listens at %s. Start ktune-bridge, and use the connection file that "
                      "it prints.", session->address);
}

ktune_error *ktune_receive(ktune_session *session, ktune_incoming *message) {
    *message = (ktune_incoming){NULL, NULL};
    ktune_event event;
    ktune_error *error = ktune_await_event(&session->socket, &session->received, &event);
    if (error) return error;
    if (event == KTUNE_RECEIVED) {
        error = accept_message(session, message);
        ktune_clear_frames(&session->received);
        return error;
    }
    if (event == KTUNE_CONNECTED && session->broken_since != 0) {
        session->broken_since = 0;
        return session->last ? transmit(session, session->last) : NULL;
    }
    if ((event == KTUNE_DISCONNECTED || event == KTUNE_UNREACHABLE) && session->broken_since == 0)
        session->broken_since = ktune_seconds();
    bool is_lost = session->broken_since != 0 && ktune_seconds() - session->broken_since >= session->resume_within;
    return is_lost ? lost(session, event) : NULL;
}

void ktune_free_incoming(ktune_incoming *message) {
    ktune_free_result(message->header);
    ktune_free_result(message->content);
    *message = (ktune_incoming){NULL, NULL};
}
