#include "frames.h"

#include <sodium.h>
#include <string.h>

#include "error.h"

static const size_t MAX_FRAME_BYTES = (size_t)1 << 30;

ktune_error *ktune_add_frame(ktune_frames *frames, const void *bytes, size_t size) {
    if (frames->count == KTUNE_MAX_FRAMES)
        return ktune_fail("protocol", "A message holds at most %d arrays.", KTUNE_MAX_FRAMES - KTUNE_FIRST_ARRAY);
    zmq_msg_init(&frames->at[frames->count++]);
    return ktune_set_frame(frames, frames->count - 1, bytes, size);
}

ktune_error *ktune_set_frame(ktune_frames *frames, size_t index, const void *bytes, size_t size) {
    if (size > MAX_FRAME_BYTES)
        return ktune_fail("protocol", "Cannot send %zu bytes in one piece: the limit is 1 GiB, except for an "
                          "array that goes to a core on this machine.", size);
    zmq_msg_t frame;
    if (zmq_msg_init_size(&frame, size) != 0) return ktune_out_of_memory();
    if (size) memcpy(zmq_msg_data(&frame), bytes, size);
    zmq_msg_move(&frames->at[index], &frame);
    zmq_msg_close(&frame);
    return NULL;
}

void ktune_clear_frames(ktune_frames *frames) {
    while (frames->count) zmq_msg_close(&frames->at[--frames->count]);
}

static void compute(ktune_frames *frames, const char *key, unsigned char *signature) {
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, (const unsigned char *)key, strlen(key));
    for (size_t index = KTUNE_HEADER; index < frames->count; index++) {
        uint64_t size = zmq_msg_size(&frames->at[index]);
        unsigned char length[8];
        for (int at = 0; at < 8; at++) length[at] = (unsigned char)(size >> (56 - 8 * at));
        crypto_auth_hmacsha256_update(&state, length, sizeof length);
        crypto_auth_hmacsha256_update(&state, zmq_msg_data(&frames->at[index]), size);
    }
    crypto_auth_hmacsha256_final(&state, signature);
}

ktune_error *ktune_sign(ktune_frames *frames, const char *key) {
    unsigned char signature[crypto_auth_hmacsha256_BYTES];
    compute(frames, key, signature);
    return ktune_set_frame(frames, KTUNE_SIGNATURE, signature, sizeof signature);
}

bool ktune_is_signed(ktune_frames *frames, const char *key) {
    unsigned char signature[crypto_auth_hmacsha256_BYTES];
    zmq_msg_t *claimed = &frames->at[KTUNE_SIGNATURE];
    if (frames->count < KTUNE_FIRST_ARRAY || zmq_msg_size(claimed) != sizeof signature) return false;
    compute(frames, key, signature);
    return sodium_memcmp(signature, zmq_msg_data(claimed), sizeof signature) == 0;
}
