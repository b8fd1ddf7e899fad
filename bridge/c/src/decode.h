/* From a frame to a value. */

#pragma once

#include "array_files.h"
#include "frames.h"

/* The frame at `index` must hold a map. The result owns all its memory: see `ktune_free_result`. */
ktune_error *ktune_decode(ktune_frames *frames, size_t index, const ktune_array_files *files,
                          const ktune_value **result);
