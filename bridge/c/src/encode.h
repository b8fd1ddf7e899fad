/* From values to frames. */

#pragma once

#include <msgpack.h>

#include "array_files.h"
#include "frames.h"

/* The functions that the core was offered. It calls them by their place here. */
typedef struct {
    size_t count;
    ktune_value *at;
} ktune_functions;

/* Its first error stays, and nothing is added after it. */
typedef struct {
    msgpack_sbuffer buffer;
    msgpack_packer packer;
    ktune_frames *frames;
    ktune_array_files *files;
    ktune_functions *functions;
    uint64_t first_file;
    ktune_error *error;
} ktune_encoder;

/* Arrays are added to `frames` or written to `files`, as they are met. */
void ktune_begin_encoding(ktune_encoder *e, ktune_frames *frames, ktune_array_files *files,
                          ktune_functions *functions);
void ktune_encode(ktune_encoder *e, ktune_value value);
/* These are followed by that many items, or names and values. */
void ktune_encode_list_of(ktune_encoder *e, size_t size);
void ktune_encode_map_of(ktune_encoder *e, size_t size);
/* Makes what was encoded the frame at `index`. */
ktune_error *ktune_end_encoding(ktune_encoder *e, size_t index);
