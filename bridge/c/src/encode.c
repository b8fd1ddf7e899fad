#include "encode.h"

#include <stdlib.h>

#include "error.h"
#include "value.h"

enum { MAX_DEPTH = 64, MAX_CONTENT_BYTES = 64 << 20 };

static void pack(ktune_encoder *e, ktune_value value, int depth);

static int append(void *encoder, const char *bytes, size_t size) {
    ktune_encoder *e = encoder;
    if (e->error || size == 0) return 0;
    if (size > MAX_CONTENT_BYTES - e->buffer.size)
        e->error = ktune_fail("protocol", "A message holds at most 64 MiB besides its arrays.");
    else if (msgpack_sbuffer_write(&e->buffer, bytes, size) != 0)
        e->error = ktune_out_of_memory();
    return 0;
}

static bool points_nowhere(ktune_value value) {
    if (value.type == KTUNE_TYPE_FUNCTION) return !value.as.function.call;
    return value.type >= KTUNE_TYPE_TEXT && value.size && !value.as.bytes;
}

static void pack_field(ktune_encoder *e, const char *name, ktune_value value, int depth) {
    pack(e, ktune_text(name), depth);
    pack(e, value, depth);
}

static void pack_array_data(ktune_encoder *e, ktune_value bytes, int depth) {
    if (e->files->folder >= 0 && bytes.size >= KTUNE_FILE_FROM_BYTES) {
        char name[KTUNE_MAX_NAME];
        e->error = ktune_write_array(e->files, bytes, name);
        pack_field(e, "file", ktune_text(name), depth);
    } else {
        e->error = ktune_add_frame(e->frames, bytes.as.bytes, bytes.size);
        pack_field(e, "frame", ktune_int((int64_t)e->frames->count - 1 - KTUNE_FIRST_ARRAY), depth);
    }
}

static void pack_map(ktune_encoder *e, ktune_value map, int depth) {
    bool is_array = ktune_field_is(map, "$", "array");
    msgpack_pack_map(&e->packer, map.size);
    for (size_t at = 0; !e->error && at < map.size; at++) {
        ktune_field field = map.as.fields[at];
        if (!field.name)
            e->error = ktune_fail("problem", "The name of a map's field %zu is NULL.", at);
        else if (is_array && field.value.type == KTUNE_TYPE_BYTES && !points_nowhere(field.value))
            pack_array_data(e, field.value, depth);
        else
            pack_field(e, field.name, field.value, depth);
    }
}

static bool is_same_function(ktune_value one, ktune_value other) {
    return one.as.function.call == other.as.function.call && one.as.function.context == other.as.function.context;
}

static void pack_function(ktune_encoder *e, ktune_value function, int depth) {
    ktune_functions *known = e->functions;
    size_t index = 0;
    while (index < known->count && !is_same_function(known->at[index], function)) index++;
    if (index == known->count) {
        ktune_value *grown = realloc(known->at, (index + 1) * sizeof *grown);
        if (!grown) {
            e->error = ktune_out_of_memory();
            return;
        }
        known->at = grown;
        known->at[known->count++] = function;
    }
    ktune_field fields[] = {
        {"$", ktune_text("function")}, {"index", ktune_int((int64_t)index)}, {"label", ktune_text("a C function")}};
    pack(e, ktune_map(fields, 3), depth);
}

static void pack(ktune_encoder *e, ktune_value value, int depth) {
    if (!e->error && depth > MAX_DEPTH)
        e->error = ktune_fail("protocol", "A value is nested more than %d deep, or holds itself.", MAX_DEPTH);
    if (!e->error && points_nowhere(value))
        e->error = ktune_fail("problem", "A value's data or function is NULL. Its size is %zu.", value.size);
    if (e->error) return;

    msgpack_packer *packer = &e->packer;
    switch (value.type) {
    case KTUNE_TYPE_NIL: msgpack_pack_nil(packer); return;
    case KTUNE_TYPE_BOOL: (value.as.boolean ? msgpack_pack_true : msgpack_pack_false)(packer); return;
    case KTUNE_TYPE_INT: msgpack_pack_int64(packer, value.as.integer); return;
    case KTUNE_TYPE_FLOAT: msgpack_pack_double(packer, value.as.real); return;
    case KTUNE_TYPE_TEXT: msgpack_pack_str_with_body(packer, value.as.text, value.size); return;
    case KTUNE_TYPE_BYTES: msgpack_pack_bin_with_body(packer, value.as.bytes, value.size); return;
    case KTUNE_TYPE_MAP: pack_map(e, value, depth + 1); return;
    case KTUNE_TYPE_FUNCTION: pack_function(e, value, depth); return;
    case KTUNE_TYPE_LIST:
        msgpack_pack_array(packer, value.size);
        for (size_t at = 0; !e->error && at < value.size; at++) pack(e, value.as.items[at], depth + 1);
        return;
    }
    e->error = ktune_fail("problem", "A value has the type %d, which does not exist.", (int)value.type);
}

void ktune_begin_encoding(ktune_encoder *e, ktune_frames *frames, ktune_array_files *files,
                          ktune_functions *functions) {
    *e = (ktune_encoder){.frames = frames, .files = files, .functions = functions, .first_file = files->written};
    msgpack_sbuffer_init(&e->buffer);
    msgpack_packer_init(&e->packer, e, append);
}

void ktune_encode(ktune_encoder *e, ktune_value value) { pack(e, value, 0); }

void ktune_encode_list_of(ktune_encoder *e, size_t size) { msgpack_pack_array(&e->packer, size); }

void ktune_encode_map_of(ktune_encoder *e, size_t size) { msgpack_pack_map(&e->packer, size); }

ktune_error *ktune_end_encoding(ktune_encoder *e, size_t index) {
    if (!e->error) e->error = ktune_set_frame(e->frames, index, e->buffer.data, e->buffer.size);
    if (e->error) ktune_discard_arrays(e->files, e->first_file);
    msgpack_sbuffer_destroy(&e->buffer);
    return e->error;
}
