#include "socket.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "error.h"

static const char MONITOR[] = "inproc://monitor";
enum { WAIT_MILLISECONDS = 100, Z85_KEY_SIZE = 41 };

static ktune_error *failure(const char *action) {
    return ktune_fail("connection", "Cannot %s: %s.", action, zmq_strerror(zmq_errno()));
}

static bool set(void *socket, int option, int value) {
    return zmq_setsockopt(socket, option, &value, sizeof value) == 0;
}

static ktune_error *use_curve(void *dealer, const char *curve_key) {
    char public_key[Z85_KEY_SIZE], secret_key[Z85_KEY_SIZE];
    if (zmq_curve_keypair(public_key, secret_key) != 0)
        return ktune_fail("connection", "This libzmq was built without CURVE. Reach the core through an SSH tunnel.");
    bool is_set = strlen(curve_key) == Z85_KEY_SIZE - 1 &&
                  zmq_setsockopt(dealer, ZMQ_CURVE_SERVERKEY, curve_key, Z85_KEY_SIZE) == 0 &&
                  zmq_setsockopt(dealer, ZMQ_CURVE_PUBLICKEY, public_key, Z85_KEY_SIZE) == 0 &&
                  zmq_setsockopt(dealer, ZMQ_CURVE_SECRETKEY, secret_key, Z85_KEY_SIZE) == 0;
    sodium_memzero(secret_key, sizeof secret_key);
    return is_set ? NULL : ktune_fail("connection", "The connection file's curve_key is not 40 characters of Z85.");
}

static bool configure(void *dealer, void *monitor, const char *address) {
    int events = ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_CONNECT_RETRIED;
    /* No queue has a bound, since the application may not come back to read for hours. */
    return set(dealer, ZMQ_LINGER, 0) && set(dealer, ZMQ_RCVHWM, 0) && set(dealer, ZMQ_SNDHWM, 0) &&
           set(monitor, ZMQ_LINGER, 0) && set(monitor, ZMQ_RCVHWM, 0) &&
           set(dealer, ZMQ_IPV6, strchr(address, '[') != NULL) &&
           /* A machine that vanishes closes no connection. These notice it within a minute. */
           set(dealer, ZMQ_TCP_KEEPALIVE, 1) && set(dealer, ZMQ_TCP_KEEPALIVE_IDLE, 30) &&
           set(dealer, ZMQ_TCP_KEEPALIVE_INTVL, 5) && set(dealer, ZMQ_TCP_KEEPALIVE_CNT, 6) &&
           zmq_socket_monitor(dealer, MONITOR, events) == 0 && zmq_connect(monitor, MONITOR) == 0;
}

ktune_error *ktune_open_socket(ktune_socket *socket, const char *address, const char *curve_key) {
    if (!(socket->context = zmq_ctx_new()) || !(socket->dealer = zmq_socket(socket->context, ZMQ_DEALER)) ||
        !(socket->monitor = zmq_socket(socket->context, ZMQ_PAIR)) ||
        !configure(socket->dealer, socket->monitor, address))
        return failure("make a socket");
    ktune_error *error = curve_key ? use_curve(socket->dealer, curve_key) : NULL;
    if (error || zmq_connect(socket->dealer, address) == 0) return error;
    return ktune_fail("connection", "Cannot connect to %s: %s.", address, zmq_strerror(zmq_errno()));
}

void ktune_close_socket(ktune_socket *socket) {
    if (socket->dealer) {
        /* libzmq's thread would block on an event that nobody is left to take. */
        zmq_socket_monitor(socket->dealer, NULL, 0);
        zmq_close(socket->dealer);
    }
    if (socket->monitor) zmq_close(socket->monitor);
    while (socket->context && zmq_ctx_term(socket->context) != 0 && zmq_errno() == EINTR) continue;
}

ktune_error *ktune_send_frames(ktune_socket *socket, ktune_frames *frames) {
    for (size_t index = 0; index < frames->count; index++) {
        zmq_msg_t shared;
        zmq_msg_init(&shared);
        zmq_msg_copy(&shared, &frames->at[index]);
        int flags = ZMQ_DONTWAIT | (index + 1 < frames->count ? ZMQ_SNDMORE : 0);
        while (zmq_msg_send(&shared, socket->dealer, flags) < 0) {
            if (zmq_errno() == EINTR) continue;
            ktune_error *error = failure("send to the core");
            zmq_msg_close(&shared);
            return error;
        }
    }
    return NULL;
}

/* Of a message with too many frames, the surplus is lost, and with it the signature. */
static ktune_error *receive(void *from, ktune_frames *frames) {
    ktune_clear_frames(frames);
    zmq_msg_t *frame = NULL;
    do {
        if (frames->count < KTUNE_MAX_FRAMES) zmq_msg_init(frame = &frames->at[frames->count++]);
        while (zmq_msg_recv(frame, from, 0) < 0)
            if (zmq_errno() != EINTR) return failure("receive from the core");
    } while (zmq_msg_more(frame));
    return NULL;
}

ktune_error *ktune_await_event(ktune_socket *socket, ktune_frames *received, ktune_event *event) {
    zmq_pollitem_t items[] = {{socket->dealer, 0, ZMQ_POLLIN, 0}, {socket->monitor, 0, ZMQ_POLLIN, 0}};
    *event = KTUNE_NOTHING;
    int ready = zmq_poll(items, 2, WAIT_MILLISECONDS);
    if (ready <= 0) return ready == 0 || zmq_errno() == EINTR ? NULL : failure("wait for the core");
    /* A core's last message may arrive together with the news that it has gone. */
    if (items[0].revents || zmq_poll(items, 1, 0) > 0) {
        *event = KTUNE_RECEIVED;
        return receive(socket->dealer, received);
    }
    ktune_error *error = receive(socket->monitor, received);
    if (error) return error;
    uint16_t number;
    memcpy(&number, zmq_msg_data(&received->at[0]), sizeof number);
    if (number == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) *event = KTUNE_CONNECTED;
    else *event = number == ZMQ_EVENT_DISCONNECTED ? KTUNE_DISCONNECTED : KTUNE_UNREACHABLE;
    return NULL;
}
