/* Signed and numbered messages to and from one core, over a connection that may break and come back. */

#pragma once

#include "connection_file.h"
#include "encode.h"
#include "socket.h"

enum { KTUNE_VERSION = 1, KTUNE_MAX_SESSION = 128 };

/* A message to send. It is kept, to be repeated if the connection breaks. */
typedef struct {
    ktune_frames frames;
    const char *type;
    int64_t reply_to; /* 0 in a request. */
    int64_t first_id; /* 0 until it is sent. */
} ktune_outgoing;

typedef struct {
    const ktune_value *header, *content;
} ktune_incoming;

typedef struct {
    ktune_connection_file file;
    const char *address;
    char name[KTUNE_MAX_SESSION]; /* "" until the core has greeted. */
    ktune_socket socket;
    ktune_array_files files;
    ktune_functions functions;
    ktune_frames received;
    ktune_outgoing *last;
    int64_t sent, seen;
    double resume_within;
    double broken_since; /* 0 while the connection holds. */
} ktune_session;

/* `session` starts as zeros. Close it after an error too. */
ktune_error *ktune_open_session(ktune_session *session, const char *connection_file);
void ktune_close_session(ktune_session *session);

/* Empties `message`. Its content is what `e` is given until `ktune_send`, which must follow. */
void ktune_compose(ktune_session *session, ktune_outgoing *message, const char *type, int64_t reply_to,
                   ktune_encoder *e);
ktune_error *ktune_send(ktune_session *session, ktune_outgoing *message, ktune_encoder *e);

/* Waits briefly. Unless a genuine, new message came, `header` is NULL. Free the message after an error too. */
ktune_error *ktune_receive(ktune_session *session, ktune_incoming *message);
void ktune_free_incoming(ktune_incoming *message);
