/* An error is one allocation: the struct, then its two texts. */

#include "error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static ktune_error out_of_memory = {"internal", "The client is out of memory."};

ktune_error *ktune_out_of_memory(void) { return &out_of_memory; }

ktune_error *ktune_fail(const char *kind, const char *format, ...) {
    va_list values;
    va_start(values, format);
    int length = vsnprintf(NULL, 0, format, values);
    va_end(values);
    size_t kind_size = strlen(kind) + 1, message_size = (size_t)length + 1;
    ktune_error *error = length < 0 ? NULL : malloc(sizeof *error + kind_size + message_size);
    if (!error) return &out_of_memory;

    char *texts = (char *)(error + 1);
    error->kind = memcpy(texts, kind, kind_size);
    error->message = texts + kind_size;
    va_start(values, format);
    vsnprintf(texts + kind_size, message_size, format, values);
    va_end(values);
    return error;
}

void ktune_free_error(ktune_error *error) {
    if (error != &out_of_memory) free(error);
}
