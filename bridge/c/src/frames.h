/* A message as ZeroMQ frames, and its signature. */

#pragma once

#include <zmq.h>

#include "ktune.h"

enum { KTUNE_SIGNATURE, KTUNE_HEADER, KTUNE_CONTENT, KTUNE_FIRST_ARRAY, KTUNE_MAX_FRAMES = 1024 };

typedef struct {
    size_t count;
    zmq_msg_t at[KTUNE_MAX_FRAMES];
} ktune_frames;

/* Both copy the bytes. */
ktune_error *ktune_add_frame(ktune_frames *frames, const void *bytes, size_t size);
ktune_error *ktune_set_frame(ktune_frames *frames, size_t index, const void *bytes, size_t size);
void ktune_clear_frames(ktune_frames *frames);

ktune_error *ktune_sign(ktune_frames *frames, const char *key);
bool ktune_is_signed(ktune_frames *frames, const char *key);
