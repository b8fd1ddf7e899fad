/* Large arrays pass between processes on one machine as files in the core's folder. */

#pragma once

#include "ktune.h"

enum { KTUNE_MAX_NAME = 256, KTUNE_FILE_FROM_BYTES = 32 * 1024 };

typedef struct {
    int folder; /* A descriptor, or -1 if the core is on another machine. */
    const char *session;
    uint64_t written;
} ktune_array_files;

ktune_error *ktune_write_array(ktune_array_files *files, ktune_value bytes, char name[KTUNE_MAX_NAME]);
/* Removes those from number `first` on, whose message was never sent. */
void ktune_discard_arrays(const ktune_array_files *files, uint64_t first);

/* Maps the file and deletes it. */
ktune_error *ktune_take_array(const ktune_array_files *files, const char *name, ktune_value *bytes);
/* Of a `ktune_value`. */
void ktune_unmap_array(void *bytes);
