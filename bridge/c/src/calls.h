/* The core's requests to this host, which are calls of its functions. */

#pragma once

#include "session.h"

/* Composes `reply` and sends it. A function that fails is an error for the core, and none for the caller. */
ktune_error *ktune_serve(ktune_session *session, ktune_incoming request, int64_t id, ktune_outgoing *reply);
