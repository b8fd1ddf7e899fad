/* The ZeroMQ socket, and what happens to its connection. */

#pragma once

#include "frames.h"

typedef struct {
    void *context, *dealer, *monitor;
} ktune_socket;

typedef enum {
    KTUNE_NOTHING,
    KTUNE_RECEIVED,
    KTUNE_CONNECTED,
    KTUNE_DISCONNECTED,
    KTUNE_UNREACHABLE,
} ktune_event;

/* `curve_key` is the core's, or NULL for no encryption. Close the socket after an error too. */
ktune_error *ktune_open_socket(ktune_socket *socket, const char *address, const char *curve_key);
void ktune_close_socket(ktune_socket *socket);

/* Leaves the frames as they are, to be sent again. */
ktune_error *ktune_send_frames(ktune_socket *socket, ktune_frames *frames);
/* Waits a tenth of a second at most. */
ktune_error *ktune_await_event(ktune_socket *socket, ktune_frames *received, ktune_event *event);
