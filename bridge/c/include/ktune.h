/* The C client of the tuner. docs/c-client.md is its manual, and bridge/PROTOCOL.md lists the requests. */

#ifndef KTUNE_H
#define KTUNE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define KTUNE_API __attribute__((visibility("default")))
#else
#define KTUNE_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Values. One that you make points at your memory, and owns nothing. */

typedef enum ktune_type {
    KTUNE_TYPE_NIL,
    KTUNE_TYPE_BOOL,
    KTUNE_TYPE_INT,
    KTUNE_TYPE_FLOAT,
    KTUNE_TYPE_TEXT,
    KTUNE_TYPE_BYTES,
    KTUNE_TYPE_LIST,
    KTUNE_TYPE_MAP,
    KTUNE_TYPE_FUNCTION
} ktune_type;

typedef struct ktune_value ktune_value;
typedef struct ktune_field ktune_field;

/* Sets `result` and returns NULL, or returns why it failed. `arguments` is a list that lasts for the call.
 * What it hands back must last until its next call or the request's end. It must not make a request. */
typedef const char *(*ktune_callback)(void *context, ktune_value arguments, ktune_value *result);

struct ktune_value {
    ktune_type type;
    size_t size; /* The number of bytes, items or fields. */
    union {
        bool boolean;
        int64_t integer;
        double real;
        const char *text; /* UTF-8. In a result, a zero byte follows it. */
        const void *bytes;
        const ktune_value *items;
        const ktune_field *fields;
        struct {
            ktune_callback call;
            void *context;
        } function;
    } as;
};

struct ktune_field {
    const char *name;
    ktune_value value;
};

KTUNE_API ktune_value ktune_nil(void);
KTUNE_API ktune_value ktune_bool(bool boolean);
KTUNE_API ktune_value ktune_int(int64_t integer);
KTUNE_API ktune_value ktune_float(double real);
KTUNE_API ktune_value ktune_text(const char *text); /* Nil for NULL. */
KTUNE_API ktune_value ktune_bytes(const void *bytes, size_t size);
KTUNE_API ktune_value ktune_list(const ktune_value *items, size_t size);
KTUNE_API ktune_value ktune_map(const ktune_field *fields, size_t size);
KTUNE_API ktune_value ktune_function(ktune_callback call, void *context);

#ifndef __cplusplus
/* Literals, which last until the end of the enclosing block. */
#define KTUNE_LIST(...) \
    ktune_list((ktune_value[]){__VA_ARGS__}, sizeof((ktune_value[]){__VA_ARGS__}) / sizeof(ktune_value))
#define KTUNE_MAP(...) \
    ktune_map((ktune_field[]){__VA_ARGS__}, sizeof((ktune_field[]){__VA_ARGS__}) / sizeof(ktune_field))
/* An array, sent or received, is the protocol's map with its bytes under "data". */
#define KTUNE_ARRAY(dtype, pointer, count)                                  \
    KTUNE_MAP({"$", ktune_text("array")}, {"dtype", ktune_text(dtype)},     \
              {"shape", KTUNE_LIST(ktune_int((int64_t)(count)))},           \
              {"data", ktune_bytes(pointer, (size_t)(count) * sizeof *(pointer))})
#endif

/* These give nil for what is not there, so that calls can be nested. */
KTUNE_API ktune_value ktune_get(ktune_value map, const char *name);
KTUNE_API ktune_value ktune_at(ktune_value list, size_t index);
/* An integer or a float as a double, and NaN for anything else. */
KTUNE_API double ktune_number(ktune_value value);

/* Errors. A function that can fail returns NULL, or an error for you to free. */

typedef struct ktune_error {
    const char *kind; /* One of the protocol's, or "connection", after which the client is of no more use. */
    const char *message;
} ktune_error;

KTUNE_API void ktune_free_error(ktune_error *error);

/* Clients. Each serves one thread at a time. */

typedef struct ktune_client ktune_client;

/* Zero or NULL stands for the default. */
typedef struct ktune_settings {
    const char *connection_file; /* Of a core to join. By default $KTUNE_BRIDGE, or else one is started. */
    const char *program;         /* Start this, whatever $KTUNE_BRIDGE says. By default "ktune-bridge". */
    double connect_within;       /* Seconds to wait for the core to start, and to greet. By default 60. */
    double resume_within;        /* Seconds for which a broken connection may come back. By default none. */
    /* Gets "stdout", "stderr" or "warning", and text. By default these are printed. */
    void (*output)(void *context, const char *stream, const char *text);
    void *context;
} ktune_settings;

/* `settings` may be NULL. After an error, `*client` is NULL. */
KTUNE_API ktune_error *ktune_connect(const ktune_settings *settings, ktune_client **client);
/* Ends the session, and the core if this client started it. Results stay valid. */
KTUNE_API void ktune_disconnect(ktune_client *client);

/* Sends a request, whose `content` is a map or nil, and waits for its result, which you free.
 * `result` may be NULL. After an error, `*result` is NULL. */
KTUNE_API ktune_error *ktune_request(ktune_client *client, const char *type, ktune_value content,
                                     const ktune_value **result);
KTUNE_API void ktune_free_result(const ktune_value *result);

/* Ends the job in progress with an error of the kind "interrupt". Safe in a signal handler or any thread. */
KTUNE_API void ktune_cancel(ktune_client *client);

#ifdef __cplusplus
}
#endif

#endif
