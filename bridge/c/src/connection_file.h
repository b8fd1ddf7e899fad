/* Where a core listens, and its key. */

#pragma once

#include "ktune.h"

enum { KTUNE_MAX_TEXT = 4096 };

/* What the file does not give is "". */
typedef struct {
    char address[KTUNE_MAX_TEXT];
    char key[KTUNE_MAX_TEXT];
    char folder[KTUNE_MAX_TEXT];
    char curve_address[KTUNE_MAX_TEXT];
    char curve_key[KTUNE_MAX_TEXT];
} ktune_connection_file;

ktune_error *ktune_read_connection_file(const char *path, ktune_connection_file *file);
