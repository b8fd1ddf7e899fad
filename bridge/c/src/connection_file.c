#include "connection_file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "error.h"

enum { MAX_LINES = 1000 };

static char *place_of(ktune_connection_file *file, const char *name) {
    if (strcmp(name, "address") == 0) return file->address;
    if (strcmp(name, "key") == 0) return file->key;
    if (strcmp(name, "folder") == 0) return file->folder;
    if (strcmp(name, "curve_address") == 0) return file->curve_address;
    if (strcmp(name, "curve_key") == 0) return file->curve_key;
    return NULL;
}

static bool unquote(const char *quoted, char *text) {
    if (*quoted++ != '"') return false;
    for (; *quoted != '"'; *text++ = *quoted++) {
        if (*quoted == '\0') return false;
        if (*quoted == '\\' && *++quoted != '"' && *quoted != '\\') return false;
    }
    *text = '\0';
    return true;
}

static ktune_error *read_lines(FILE *stream, const char *path, ktune_connection_file *file) {
    char line[KTUNE_MAX_TEXT], name[32];
    for (int number = 1; number <= MAX_LINES && fgets(line, sizeof line, stream); number++) {
        int start = 0;
        if (sscanf(line, " %31[a-z_] = %n", name, &start) != 1 || start == 0) continue;
        char *place = place_of(file, name);
        if (place && !unquote(line + start, place))
            return ktune_fail("connection", "%s, line %d: the %s is not plain text in double quotes. "
                              "Copy the file as the core wrote it.", path, number, name);
    }
    if (ferror(stream)) return ktune_fail("connection", "Cannot read %s: %s.", path, strerror(errno));
    if (!*file->address || !*file->key)
        return ktune_fail("connection", "%s is no connection file: it has no %s. Name the file whose path "
                          "ktune-bridge printed.", path, *file->address ? "key" : "address");
    return NULL;
}

ktune_error *ktune_read_connection_file(const char *path, ktune_connection_file *file) {
    memset(file, 0, sizeof *file);
    FILE *stream = fopen(path, "r");
    if (!stream)
        return ktune_fail("connection", "Cannot read the connection file %s: %s. Is that core still running?",
                          path, strerror(errno));
    ktune_error *error = read_lines(stream, path, file);
    fclose(stream);
    return error;
}
