/* Decodes each input as a message's content and, if that works, prints it encoded again.
 *
 * The inputs are lines of hex. For libFuzzer, build it and the client's sources with clang, -DWITH_LIBFUZZER and
 * -fsanitize=fuzzer,address,undefined. msgpack-c reserves what a list claims to hold, so run it with
 * -malloc_limit_mb=1000000 and ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=64.
 */

#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#include "decode.h"
#include "encode.h"

static ktune_frames received, sent;

static ktune_error *round_trip(const uint8_t *data, size_t size) {
    static ktune_array_files files = {.folder = -1, .session = "ours"}, no_files = {.folder = -1};
    if (files.folder < 0) files.folder = open(".", O_RDONLY);
    ktune_clear_frames(&received);
    ktune_clear_frames(&sent);
    for (int at = 0; at <= KTUNE_FIRST_ARRAY; at++) ktune_add_frame(&received, "abcd", 4);
    for (int at = 0; at < KTUNE_FIRST_ARRAY; at++) ktune_add_frame(&sent, NULL, 0);
    ktune_set_frame(&received, KTUNE_CONTENT, data, size);
    if (ktune_is_signed(&received, "key")) abort();

    const ktune_value *value;
    ktune_error *error = ktune_decode(&received, KTUNE_CONTENT, &files, &value);
    if (error) return error;
    ktune_encoder e;
    ktune_begin_encoding(&e, &sent, &no_files, NULL);
    ktune_encode(&e, *value);
    ktune_free_result(value);
    return ktune_end_encoding(&e, KTUNE_CONTENT);
}

#ifdef WITH_LIBFUZZER
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ktune_free_error(round_trip(data, size));
    return 0;
}
#else
int main(void) {
    static char line[1 << 16];
    static uint8_t data[sizeof line / 2];
    for (size_t size; fgets(line, sizeof line, stdin); putchar('\n')) {
        if (sodium_hex2bin(data, sizeof data, line, strlen(line) - 1, NULL, &size, NULL) != 0) return 2;
        ktune_error *error = round_trip(data, size);
        if (error) fputs(error->kind, stdout);
        for (size_t at = KTUNE_CONTENT; !error && at < sent.count; at++)
            printf("%s ", sodium_bin2hex(line, sizeof line, zmq_msg_data(&sent.at[at]), zmq_msg_size(&sent.at[at])));
        ktune_free_error(error);
    }
}
#endif
