#include "decode.h"

#include <msgpack.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "error.h"
#include "value.h"

typedef struct {
    ktune_value root; /* First, since its address stands for the whole. */
    msgpack_zone zone;
} owned_value;

typedef struct {
    msgpack_zone *zone;
    ktune_frames *frames;
    const ktune_array_files *files;
    bool is_taken[KTUNE_MAX_FRAMES];
} decoder;

static ktune_error *convert(decoder *d, msgpack_object object, ktune_value *value);

static ktune_error *malformed(const char *cause) {
    return ktune_fail("protocol", "The core sent a message that this client cannot read: %s.", cause);
}

/* A zone aligns only to a pointer, and an array's elements may need more. */
static void *allocate(decoder *d, size_t count, size_t size) {
    const size_t alignment = alignof(max_align_t);
    if (count > (SIZE_MAX / 2) / size) return NULL;
    char *memory = msgpack_zone_malloc_no_align(d->zone, count * size + alignment);
    return memory ? memory + -(uintptr_t)memory % alignment : NULL;
}

static ktune_error *copy(decoder *d, ktune_type type, const void *bytes, size_t size, ktune_value *value) {
    char *text = allocate(d, size + 1, 1);
    if (!text) return ktune_out_of_memory();
    if (size) memcpy(text, bytes, size);
    text[size] = '\0';
    *value = (ktune_value){type, size, {.text = text}};
    return NULL;
}

/* Puts the bytes in the place of the field that says where they are. */
static ktune_error *fetch_array(decoder *d, ktune_field *fields, size_t size) {
    for (ktune_field *field = fields; field < fields + size; field++) {
        ktune_value place = field->value;
        if (place.type == KTUNE_TYPE_INT && strcmp(field->name, "frame") == 0) {
            uint64_t index = (uint64_t)place.as.integer + KTUNE_FIRST_ARRAY;
            if (place.as.integer < 0 || index >= d->frames->count || d->is_taken[index]) break;
            d->is_taken[index] = true;
            zmq_msg_t *frame = &d->frames->at[index];
            field->name = "data";
            return copy(d, KTUNE_TYPE_BYTES, zmq_msg_data(frame), zmq_msg_size(frame), &field->value);
        }
        if (place.type == KTUNE_TYPE_TEXT && strcmp(field->name, "file") == 0) {
            field->name = "data";
            ktune_error *error = ktune_take_array(d->files, place.as.text, &field->value);
            if (error || msgpack_zone_push_finalizer(d->zone, ktune_unmap_array, &field->value)) return error;
            ktune_unmap_array(&field->value);
            return ktune_out_of_memory();
        }
    }
    return malformed("an array has no frame or file of its own");
}

static ktune_error *convert_map(decoder *d, msgpack_object_map map, ktune_value *value) {
    ktune_field *fields = allocate(d, map.size, sizeof *fields);
    if (!fields) return ktune_out_of_memory();
    for (size_t at = 0; at < map.size; at++) {
        if (map.ptr[at].key.type != MSGPACK_OBJECT_STR) return malformed("a map's key is not text");
        ktune_value name;
        ktune_error *error = convert(d, map.ptr[at].key, &name);
        if (error || (error = convert(d, map.ptr[at].val, &fields[at].value))) return error;
        fields[at].name = name.as.text;
    }
    *value = ktune_map(fields, map.size);
    return ktune_field_is(*value, "$", "array") ? fetch_array(d, fields, map.size) : NULL;
}

static ktune_error *convert_list(decoder *d, msgpack_object_array list, ktune_value *value) {
    ktune_value *items = allocate(d, list.size, sizeof *items);
    if (!items) return ktune_out_of_memory();
    *value = ktune_list(items, list.size);
    ktune_error *error = NULL;
    for (size_t at = 0; !error && at < list.size; at++) error = convert(d, list.ptr[at], &items[at]);
    return error;
}

/* The depth is bounded by msgpack's own limit of 32. */
static ktune_error *convert(decoder *d, msgpack_object object, ktune_value *value) {
    msgpack_object_union via = object.via;
    switch (object.type) {
    case MSGPACK_OBJECT_NIL: *value = ktune_nil(); return NULL;
    case MSGPACK_OBJECT_BOOLEAN: *value = ktune_bool(via.boolean); return NULL;
    case MSGPACK_OBJECT_NEGATIVE_INTEGER: *value = ktune_int(via.i64); return NULL;
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        *value = via.u64 <= INT64_MAX ? ktune_int((int64_t)via.u64) : ktune_float((double)via.u64);
        return NULL;
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64: *value = ktune_float(via.f64); return NULL;
    case MSGPACK_OBJECT_STR: return copy(d, KTUNE_TYPE_TEXT, via.str.ptr, via.str.size, value);
    case MSGPACK_OBJECT_BIN: return copy(d, KTUNE_TYPE_BYTES, via.bin.ptr, via.bin.size, value);
    case MSGPACK_OBJECT_ARRAY: return convert_list(d, via.array, value);
    case MSGPACK_OBJECT_MAP: return convert_map(d, via.map, value);
    default: return malformed("it holds an extension type");
    }
}

static ktune_error *unpack(decoder *d, zmq_msg_t *frame, ktune_value *value) {
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    size_t size = zmq_msg_size(frame), used = 0;
    bool is_whole = msgpack_unpack_next(&unpacked, zmq_msg_data(frame), size, &used) == MSGPACK_UNPACK_SUCCESS;
    ktune_error *error = is_whole && used == size && unpacked.data.type == MSGPACK_OBJECT_MAP
                             ? convert(d, unpacked.data, value)
                             : malformed("it is not one msgpack map, nested at most 32 deep");
    msgpack_unpacked_destroy(&unpacked);
    return error;
}

ktune_error *ktune_decode(ktune_frames *frames, size_t index, const ktune_array_files *files,
                          const ktune_value **result) {
    *result = NULL;
    owned_value *owned = malloc(sizeof *owned);
    if (!owned || !msgpack_zone_init(&owned->zone, MSGPACK_ZONE_CHUNK_SIZE)) {
        free(owned);
        return ktune_out_of_memory();
    }
    decoder d = {.zone = &owned->zone, .frames = frames, .files = files};
    ktune_error *error = unpack(&d, &frames->at[index], &owned->root);
    if (error) ktune_free_result(&owned->root);
    else *result = &owned->root;
    return error;
}

void ktune_free_result(const ktune_value *result) {
    owned_value *owned = (owned_value *)result;
    if (owned) msgpack_zone_destroy(&owned->zone);
    free(owned);
}
