/* csilink.h: call csilink's UE and BS services from C99 or C++, through their Unix sockets.
 *
 * This file is all there is, and needs only POSIX. It moves bytes, and holds no codec. The
 * manual's "Call it from C" is the guide, and "The socket's frames" specifies what is sent.
 *
 * - A csilink_link belongs to one thread at a time. There is no global state.
 * - Only csilink_open allocates.
 * - A deadline is a time of csilink_now. A call that fails leaves its result empty.
 * - After CSILINK_LATE, CSILINK_DOWN or CSILINK_GARBLED the connection is given up, so that no
 *   answer can reach a later call. The next call makes a new one, on which streams start afresh.
 */
#ifndef CSILINK_H
#define CSILINK_H

#if defined(__STRICT_ANSI__) && !defined(_POSIX_C_SOURCE) && !defined(_XOPEN_SOURCE)
#define _POSIX_C_SOURCE 200809L
#endif

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#if !defined(CLOCK_MONOTONIC) || !defined(MSG_NOSIGNAL)
#error "csilink.h needs POSIX.1-2008. Include it first, or compile with -D_POSIX_C_SOURCE=200809L."
#endif

#define CSILINK_VERSION 1     /* of the frames */
#define CSILINK_MAX_BITS 4096 /* of a report */
#define CSILINK_MAX_RANK 4
#define CSILINK_MAX_OPTIONS 2048 /* bytes of an options string */
#define CSILINK_MAX_DETAIL 511   /* bytes of an error's text */

/* Nanoseconds, to add to csilink_now(). */
#define CSILINK_US INT64_C(1000)
#define CSILINK_MS INT64_C(1000000)
#define CSILINK_S INT64_C(1000000000)

typedef enum csilink_result {
    CSILINK_OK = 0,
    CSILINK_LATE = -1,    /* the deadline came first */
    CSILINK_DOWN = -2,    /* no service listens, or it has closed the connection */
    CSILINK_BUSY = -3,    /* the service is at a limit, or is stopping: try again later */
    CSILINK_REFUSED = -4, /* the service refused these options, this estimate or this report */
    CSILINK_GARBLED = -5, /* the reply is no frame that this header knows */
    CSILINK_INVALID = -6  /* an argument is wrong, or the link is not open; nothing was sent */
} csilink_result;

/* Where in each byte a report's earlier bit lies. */
typedef enum csilink_bit_order { CSILINK_MSB_FIRST, CSILINK_LSB_FIRST } csilink_bit_order;

/* Give the UE and the BS the same, but for `path` and `bit_order`. The strings are copied. */
typedef struct csilink_config {
    const char *path;    /* as in `csilink serve --socket` */
    const char *options; /* a URL's query, like "panel=2x1-dualpol&subband_size=8&bits=32" */
    uint32_t frequencies, rx, ports; /* the shape of every estimate */
    int stream;                      /* whether UEs have a memory, or each report stands alone */
    csilink_bit_order bit_order;
} csilink_config;

typedef enum csilink_sample_type { CSILINK_FLOAT32, CSILINK_INT16 } csilink_sample_type;

/* A channel in the caller's own buffer, at any scale. A sample is I and then Q.
 *
 * Frequency f is the carrier k = (first + f * spacing) % wrap. Its sample of receive antenna r and
 * port p is number k * carrier_stride + r * rx_stride + p * port_stride of `samples`.
 * Zeros give an array [frequency][rx][port]: spacing 0 is 1, wrap 0 is none, and the strides are
 * that array's if all three are 0.
 */
typedef struct csilink_estimate {
    const void *samples;
    csilink_sample_type type;
    ptrdiff_t carrier_stride, rx_stride, port_stride;
    uint32_t first, spacing, wrap;
} csilink_estimate;

/* Only `length` and `bits` are the report. What else the BS needs depends on the kind:
 * nothing for a single report, and `joined` and `step` for a stream's. Other fields may be 0.
 */
typedef struct csilink_report {
    uint64_t joined;  /* grows whenever the UE starts afresh */
    uint64_t step;    /* the UE's calls since then, from 0 */
    uint64_t reports; /* how many have been due, with this one */
    uint32_t pairing; /* unless it is 0, a BS with other options or another model refuses it */
    uint32_t length;  /* in bits; 0 if no report is due, or the channel is all zero */
    uint16_t due;
    uint16_t every;  /* if 0, the BS finds reports, due, every and layers from its options */
    uint16_t layers; /* the largest rank that the UE has been allowed */
    uint16_t lost;   /* set it at the BS where a stream's report failed its CRC */
    uint8_t bits[CSILINK_MAX_BITS / 8];
} csilink_report;

/* The pointers are into the link, and hold until its next call. */
typedef struct csilink_csi {
    uint32_t rank; /* 0 if there is no precoder */
    int32_t cqi;   /* 0 to 15, or -1 if the report has none */
    int fresh;     /* whether it is from the report that was last due; if not, send a NACK */
    float quality; /* under monitor=true, the SGCS that the UE found; or else NaN */
    uint32_t subbands;
    const float *weights;       /* [subband][port][rank][I, Q]; each column has unit norm */
    const uint8_t *subband_cqi; /* under cqi=subband; or else NULL */
} csilink_csi;

typedef struct csilink_link {
    /* Once a service has answered: its subbands, the budget, and its reports' pairing. */
    uint32_t subbands, bits, pairing;
    /* Of the last call that failed: the service's HTTP status or 0, and the cause. */
    int status;
    char detail[CSILINK_MAX_DETAIL + 1];

    /* The rest is private. */
    struct sockaddr_un address;
    char options[CSILINK_MAX_OPTIONS + 1];
    uint32_t shape[4]; /* stream, frequencies, rx, ports: the fields of OPEN */
    csilink_bit_order bit_order;
    int fd, is_opened;
    uint32_t number;
    unsigned char *frame; /* a request, and then its reply */
    size_t capacity, received;
} csilink_link;

/* Nanoseconds of CLOCK_MONOTONIC. */
static inline int64_t csilink_now(void);

/* Allocate, connect, and wait while the service loads the model, which can take seconds.
 * Unless this gives CSILINK_INVALID, calls may follow whatever it gives, and each tries again.
 * End with csilink_close in any case. */
static inline csilink_result csilink_open(csilink_link *link, const csilink_config *config,
                                          int64_t deadline);
static inline void csilink_close(csilink_link *link);

/* At the UE. `ue` is an ID in a stream, where a NULL estimate is a period without one.
 * `options`, like "noise_power=40", hold for this call alone, and may be NULL. */
static inline csilink_result csilink_encode(csilink_link *link, uint64_t ue,
                                            const csilink_estimate *estimate, const char *options,
                                            csilink_report *report, int64_t deadline);

/* At the BS. Give it those `options` of the UE's call that change bits, rank or fields.
 * `uplink` is NULL, or a TDD BS's own estimate of the channel, which refines the weights. */
static inline csilink_result csilink_decode(csilink_link *link, uint64_t ue,
                                            const csilink_report *report,
                                            const csilink_estimate *uplink, const char *options,
                                            csilink_csi *csi, int64_t deadline);

/* At a stream's UE: the BS's NACK, or with `lost` 0 its ACK, for the step `ago` before the last. */
static inline csilink_result csilink_lost(csilink_link *link, uint64_t ue, int lost, uint32_t ago,
                                          int64_t deadline);

/* At either end of a stream: forget a UE. One that takes its ID is new. */
static inline csilink_result csilink_drop(csilink_link *link, uint64_t ue, int64_t deadline);

/* ---- Nothing below is for callers. ---- */

enum {
    CSILINK_IMPL_OPEN = 1,
    CSILINK_IMPL_ENCODE,
    CSILINK_IMPL_DECODE,
    CSILINK_IMPL_LOST,
    CSILINK_IMPL_DROP
};

typedef struct csilink_impl_head {
    char magic[4];
    uint16_t version, code;
    uint32_t number, size;
} csilink_impl_head;

typedef struct csilink_impl_call {
    uint64_t ue;
    uint32_t flag, ago;
} csilink_impl_call;

typedef struct csilink_impl_indicators {
    uint32_t rank;
    int32_t cqi;
    uint32_t fresh, subband_cqis;
    float quality;
} csilink_impl_indicators;

#define CSILINK_IMPL_HEAD sizeof(csilink_impl_head)
#define CSILINK_IMPL_REPORT offsetof(csilink_report, bits)
#define CSILINK_IMPL_SAMPLE (2 * sizeof(float))
#define CSILINK_IMPL_MAX_SAMPLES (UINT64_C(1) << 24)

/* This fails to compile where a struct is not laid out as its frame. */
typedef char csilink_impl_layouts_hold[CSILINK_IMPL_HEAD == 16 && sizeof(csilink_impl_call) == 16 &&
                                               sizeof(csilink_impl_indicators) == 20 &&
                                               CSILINK_IMPL_REPORT == 40
                                           ? 1
                                           : -1];

static inline int64_t csilink_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * CSILINK_S + now.tv_nsec;
}

static inline csilink_result csilink_impl_fail(csilink_link *link, csilink_result result,
                                               const char *cause)
{
    link->status = 0;
    snprintf(link->detail, sizeof link->detail, "%s", cause);
    return result;
}

static inline void csilink_impl_hang_up(csilink_link *link)
{
    if (link->fd >= 0)
        close(link->fd);
    link->fd = -1;
    link->is_opened = 0;
}

static inline csilink_result csilink_impl_garbled(csilink_link *link)
{
    csilink_impl_hang_up(link);
    return csilink_impl_fail(link, CSILINK_GARBLED, "The reply is no frame of this csilink.h.");
}

/* Sleep until the socket may be ready, unless the deadline has passed. */
static inline csilink_result csilink_impl_wait(csilink_link *link, short event, int64_t deadline)
{
    const int64_t now = csilink_now();
    int64_t left;
    if (deadline <= now)
        return csilink_impl_fail(link, CSILINK_LATE, "The service did not answer by the deadline.");
    left = deadline - now < CSILINK_S ? deadline - now : CSILINK_S - 1;
    if (link->fd < FD_SETSIZE) {
        struct timespec most;
        fd_set own;
        most.tv_sec = 0;
        most.tv_nsec = (long)left;
        FD_ZERO(&own);
        FD_SET(link->fd, &own);
        pselect(link->fd + 1, event == POLLIN ? &own : NULL, event == POLLIN ? NULL : &own, NULL,
                &most, NULL);
    } else {
        /* poll counts in milliseconds, so the last one is spent awake. */
        struct pollfd own;
        own.fd = link->fd;
        own.events = event;
        poll(&own, 1, (int)(left / CSILINK_MS));
    }
    return CSILINK_OK;
}

static inline int csilink_impl_must_wait(void)
{
#if EWOULDBLOCK != EAGAIN
    if (errno == EWOULDBLOCK)
        return 1;
#endif
    return errno == EAGAIN || errno == EINTR;
}

static inline unsigned char *csilink_impl_put(unsigned char *at, const void *bytes, size_t size)
{
    memcpy(at, bytes, size);
    return at + size;
}

/* Send the frame whose body ends at `end`. */
static inline csilink_result csilink_impl_send(csilink_link *link, int kind,
                                               const unsigned char *end, int64_t deadline)
{
    const unsigned char *at = link->frame;
    csilink_result result = CSILINK_OK;
    csilink_impl_head head;
    memcpy(head.magic, "CSIL", sizeof head.magic);
    head.version = CSILINK_VERSION;
    head.code = (uint16_t)kind;
    head.number = ++link->number;
    head.size = (uint32_t)((size_t)(end - at) - CSILINK_IMPL_HEAD);
    memcpy(link->frame, &head, sizeof head);
    link->received = 0;
    while (at < end && !result) {
        const ssize_t sent = send(link->fd, at, (size_t)(end - at), MSG_NOSIGNAL);
        if (sent < 0 && !csilink_impl_must_wait())
            result =
                csilink_impl_fail(link, CSILINK_DOWN, "The service has closed the connection.");
        else if ((at += sent > 0 ? sent : 0) < end)
            result = csilink_impl_wait(link, POLLOUT, deadline);
    }
    if (result)
        csilink_impl_hang_up(link);
    return result;
}

/* Go on receiving the reply to the last frame. Its body then has `*size` bytes. */
static inline csilink_result csilink_impl_receive(csilink_link *link, size_t *size,
                                                  int64_t deadline)
{
    csilink_impl_head head;
    for (;;) {
        ssize_t got;
        if (link->received >= CSILINK_IMPL_HEAD) {
            memcpy(&head, link->frame, sizeof head);
            if (memcmp(head.magic, "CSIL", sizeof head.magic) || head.number != link->number ||
                head.size > link->capacity - CSILINK_IMPL_HEAD ||
                link->received > CSILINK_IMPL_HEAD + head.size)
                return csilink_impl_garbled(link);
            if (link->received == CSILINK_IMPL_HEAD + head.size)
                break;
        }
        if (csilink_impl_wait(link, POLLIN, deadline))
            return CSILINK_LATE;
        got = recv(link->fd, link->frame + link->received, link->capacity - link->received, 0);
        if (got > 0) {
            link->received += (size_t)got;
        } else if (!got || !csilink_impl_must_wait()) {
            csilink_impl_hang_up(link);
            return csilink_impl_fail(link, CSILINK_DOWN, "The service has closed the connection.");
        }
    }
    *size = head.size;
    if (head.code == 200)
        return head.version == CSILINK_VERSION ? CSILINK_OK : csilink_impl_garbled(link);
    if (head.code < 400 || head.code > 599 || head.size > CSILINK_MAX_DETAIL)
        return csilink_impl_garbled(link);
    link->status = head.code;
    *csilink_impl_put((unsigned char *)link->detail, link->frame + CSILINK_IMPL_HEAD, head.size) =
        0;
    if (head.code == 500 || !link->is_opened)
        csilink_impl_hang_up(link);
    return head.code == 503 ? CSILINK_BUSY : head.code == 500 ? CSILINK_DOWN : CSILINK_REFUSED;
}

static inline csilink_result csilink_impl_connect(csilink_link *link, int64_t deadline)
{
    /* So that a whole frame fits the system's buffer, if it allows that. */
    const int room = (int)link->capacity;
    int has = 0;
    socklen_t size = sizeof has;
    unsigned char *end =
        csilink_impl_put(link->frame + CSILINK_IMPL_HEAD, link->shape, sizeof link->shape);
    link->fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (link->fd < 0 || fcntl(link->fd, F_SETFD, FD_CLOEXEC) ||
        fcntl(link->fd, F_SETFL, O_NONBLOCK) ||
        connect(link->fd, (const struct sockaddr *)(void *)&link->address, sizeof link->address)) {
        const int cause = errno;
        csilink_impl_hang_up(link);
        link->status = 0;
        snprintf(link->detail, sizeof link->detail, "Cannot connect to %s: %s (errno %d).",
                 link->address.sun_path,
                 cause == ENOENT         ? "there is no such socket"
                 : cause == ECONNREFUSED ? "no service listens there"
                 : cause == EACCES       ? "this user may not open it"
                                         : "the system refused",
                 cause);
        return CSILINK_DOWN;
    }
    if (!getsockopt(link->fd, SOL_SOCKET, SO_SNDBUF, &has, &size) && has < 2 * room)
        setsockopt(link->fd, SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
    end = csilink_impl_put(end, link->options, strlen(link->options));
    return csilink_impl_send(link, CSILINK_IMPL_OPEN, end, deadline);
}

/* An OPEN that is late is not given up, or a service that takes longer to load a model than one
 * call may take would never be reached. The next call goes on waiting for it. */
static inline csilink_result csilink_impl_ready(csilink_link *link, int64_t deadline)
{
    uint32_t opened[3];
    size_t size = 0;
    csilink_result result;
    if (!link->frame)
        return csilink_impl_fail(link, CSILINK_INVALID, "The link is not open.");
    if (link->is_opened)
        return CSILINK_OK;
    result = link->fd < 0 ? csilink_impl_connect(link, deadline) : CSILINK_OK;
    if (result || (result = csilink_impl_receive(link, &size, deadline)))
        return result;
    memcpy(opened, link->frame + CSILINK_IMPL_HEAD, sizeof opened);
    if (size != sizeof opened || !opened[0] || opened[0] > link->shape[1])
        return csilink_impl_garbled(link);
    link->subbands = opened[0];
    link->bits = opened[1];
    link->pairing = opened[2];
    link->is_opened = 1;
    return CSILINK_OK;
}

/* Write an estimate as float32 [frequency][rx][port][I, Q]. */
static inline unsigned char *csilink_impl_gather(const csilink_link *link,
                                                 const csilink_estimate *from, unsigned char *to)
{
    const ptrdiff_t rx = (ptrdiff_t)link->shape[2], ports = (ptrdiff_t)link->shape[3];
    const int is_plain = !from->carrier_stride && !from->rx_stride && !from->port_stride;
    const ptrdiff_t carrier_stride = is_plain ? rx * ports : from->carrier_stride;
    const ptrdiff_t rx_stride = is_plain ? ports : from->rx_stride;
    const ptrdiff_t port_stride = is_plain ? 1 : from->port_stride;
    float *out = (float *)(void *)to;
    uint64_t frequency;
    ptrdiff_t antenna, port;
    for (frequency = 0; frequency < link->shape[1]; frequency++) {
        uint64_t carrier = from->first + frequency * (from->spacing ? from->spacing : 1);
        if (from->wrap)
            carrier %= from->wrap;
        for (antenna = 0; antenna < rx; antenna++, out += 2 * ports) {
            const ptrdiff_t row = 2 * ((ptrdiff_t)carrier * carrier_stride + antenna * rx_stride);
            /* By memcpy, since callers keep their samples in types of their own. */
            if (from->type == CSILINK_INT16) {
                const char *in = (const char *)from->samples + row * 2;
                for (port = 0; port < ports; port++) {
                    int16_t parts[2];
                    memcpy(parts, in + port * port_stride * 4, sizeof parts);
                    out[2 * port] = parts[0];
                    out[2 * port + 1] = parts[1];
                }
            } else {
                const char *in = (const char *)from->samples + row * 4;
                if (port_stride == 1)
                    memcpy(out, in, (size_t)ports * CSILINK_IMPL_SAMPLE);
                else
                    for (port = 0; port < ports; port++)
                        memcpy(out + 2 * port, in + port * port_stride * 8, CSILINK_IMPL_SAMPLE);
            }
        }
    }
    return (unsigned char *)out;
}

/* Begin a call's frame, with its estimate if it has one. `*end` is then where its body goes on. */
static inline csilink_result csilink_impl_begin(csilink_link *link, uint64_t ue,
                                                const csilink_estimate *estimate, int flag,
                                                uint32_t ago, const char *options,
                                                unsigned char **end, int64_t deadline)
{
    csilink_impl_call call;
    csilink_result result;
    if (options && strlen(options) > CSILINK_MAX_OPTIONS)
        return csilink_impl_fail(link, CSILINK_INVALID,
                                 "The options are over CSILINK_MAX_OPTIONS.");
    if (estimate && (!estimate->samples || (unsigned)estimate->type > CSILINK_INT16))
        return csilink_impl_fail(link, CSILINK_INVALID, "The estimate has no samples, or no type.");
    if ((result = csilink_impl_ready(link, deadline)))
        return result;
    call.ue = ue;
    call.flag = flag || estimate;
    call.ago = ago;
    *end = csilink_impl_put(link->frame + CSILINK_IMPL_HEAD, &call, sizeof call);
    if (estimate)
        *end = csilink_impl_gather(link, estimate, *end);
    return CSILINK_OK;
}

/* End it with the options, send it, and receive its reply. */
static inline csilink_result csilink_impl_finish(csilink_link *link, int kind, unsigned char *end,
                                                 const char *options, size_t *size,
                                                 int64_t deadline)
{
    csilink_result result;
    if (options)
        end = csilink_impl_put(end, options, strlen(options));
    result = csilink_impl_send(link, kind, end, deadline);
    if (!result && (result = csilink_impl_receive(link, size, deadline)) == CSILINK_LATE)
        csilink_impl_hang_up(link);
    return result;
}

/* Between the frames' order of bits and the caller's, either way. */
static inline void csilink_impl_copy_bits(const csilink_link *link, unsigned char *to,
                                          const unsigned char *from, size_t bytes)
{
    size_t at;
    for (at = 0; at < bytes; at++) {
        unsigned byte = from[at];
        if (link->bit_order == CSILINK_LSB_FIRST) {
            byte = (byte & 0xF0u) >> 4 | (byte & 0x0Fu) << 4;
            byte = (byte & 0xCCu) >> 2 | (byte & 0x33u) << 2;
            byte = (byte & 0xAAu) >> 1 | (byte & 0x55u) << 1;
        }
        to[at] = (unsigned char)byte;
    }
}

static inline csilink_result csilink_open(csilink_link *link, const csilink_config *config,
                                          int64_t deadline)
{
    const char *options = config->options ? config->options : "";
    const uint64_t cells = (uint64_t)config->frequencies * config->ports;
    memset(link, 0, sizeof *link);
    link->fd = -1;
    if (!config->path || !*config->path || strlen(config->path) >= sizeof link->address.sun_path)
        return csilink_impl_fail(link, CSILINK_INVALID,
                                 "The path is empty, or too long for a socket.");
    if (strlen(options) > CSILINK_MAX_OPTIONS)
        return csilink_impl_fail(link, CSILINK_INVALID,
                                 "The options are over CSILINK_MAX_OPTIONS.");
    if (!cells || !config->rx || cells > CSILINK_IMPL_MAX_SAMPLES / config->rx)
        return csilink_impl_fail(link, CSILINK_INVALID, "An estimate has from 1 to 2^24 samples.");
    link->address.sun_family = AF_UNIX;
    memcpy(link->address.sun_path, config->path, strlen(config->path));
    memcpy(link->options, options, strlen(options));
    link->shape[0] = config->stream != 0;
    link->shape[1] = config->frequencies;
    link->shape[2] = config->rx;
    link->shape[3] = config->ports;
    link->bit_order = config->bit_order;
    /* An estimate or the weights, whichever is larger, and all that can stand beside them. */
    link->capacity = (size_t)cells * CSILINK_IMPL_SAMPLE *
                     (config->rx > CSILINK_MAX_RANK ? config->rx : CSILINK_MAX_RANK);
    link->capacity += CSILINK_IMPL_HEAD + sizeof(csilink_impl_call) + sizeof(csilink_report) +
                      CSILINK_MAX_OPTIONS + config->frequencies;
    if (!(link->frame = (unsigned char *)malloc(link->capacity)))
        return csilink_impl_fail(link, CSILINK_INVALID, "There is no memory for a frame.");
    /* Not zeros, which a compiler may leave to the system: no call shall fault a page in. */
    memset(link->frame, 1, link->capacity);
    return csilink_impl_ready(link, deadline);
}

static inline void csilink_close(csilink_link *link)
{
    if (link->frame)
        csilink_impl_hang_up(link);
    free(link->frame);
    link->frame = NULL;
}

static inline csilink_result csilink_encode(csilink_link *link, uint64_t ue,
                                            const csilink_estimate *estimate, const char *options,
                                            csilink_report *report, int64_t deadline)
{
    unsigned char *end = NULL;
    const unsigned char *body;
    size_t size = 0;
    uint32_t length;
    csilink_result result;
    memset(report, 0, sizeof *report);
    if ((result = csilink_impl_begin(link, ue, estimate, 0, 0, options, &end, deadline)))
        return result;
    if ((result = csilink_impl_finish(link, CSILINK_IMPL_ENCODE, end, options, &size, deadline)))
        return result;
    body = link->frame + CSILINK_IMPL_HEAD;
    memcpy(&length, body + offsetof(csilink_report, length), sizeof length);
    if (length > CSILINK_MAX_BITS || size != CSILINK_IMPL_REPORT + (length + 7) / 8)
        return csilink_impl_garbled(link);
    memcpy(report, body, CSILINK_IMPL_REPORT);
    csilink_impl_copy_bits(link, report->bits, body + CSILINK_IMPL_REPORT, (length + 7) / 8);
    return CSILINK_OK;
}

static inline csilink_result csilink_decode(csilink_link *link, uint64_t ue,
                                            const csilink_report *report,
                                            const csilink_estimate *uplink, const char *options,
                                            csilink_csi *csi, int64_t deadline)
{
    const size_t bytes = ((size_t)report->length + 7) / 8;
    unsigned char *end = NULL;
    const unsigned char *weights;
    size_t size = 0, weight_bytes;
    csilink_impl_indicators told;
    csilink_result result;
    memset(csi, 0, sizeof *csi);
    csi->cqi = -1;
    if (report->length > CSILINK_MAX_BITS)
        return csilink_impl_fail(link, CSILINK_INVALID, "The report is over CSILINK_MAX_BITS.");
    if ((result = csilink_impl_begin(link, ue, uplink, 0, 0, options, &end, deadline)))
        return result;
    end = csilink_impl_put(end, report, CSILINK_IMPL_REPORT);
    csilink_impl_copy_bits(link, end, report->bits, bytes);
    if ((result =
             csilink_impl_finish(link, CSILINK_IMPL_DECODE, end + bytes, options, &size, deadline)))
        return result;
    memcpy(&told, link->frame + CSILINK_IMPL_HEAD, sizeof told);
    if (told.rank > CSILINK_MAX_RANK || told.cqi < -1 || told.cqi > 15 ||
        (told.subband_cqis && told.subband_cqis != link->subbands))
        return csilink_impl_garbled(link);
    weight_bytes = (size_t)link->subbands * link->shape[3] * told.rank * CSILINK_IMPL_SAMPLE;
    if (size != sizeof told + weight_bytes + told.subband_cqis)
        return csilink_impl_garbled(link);
    weights = link->frame + CSILINK_IMPL_HEAD + sizeof told;
    csi->rank = told.rank;
    csi->cqi = told.cqi;
    csi->fresh = told.fresh != 0;
    csi->quality = told.quality;
    csi->subbands = link->subbands;
    csi->weights = told.rank ? (const float *)(const void *)weights : NULL;
    csi->subband_cqi = told.subband_cqis ? weights + weight_bytes : NULL;
    return CSILINK_OK;
}

static inline csilink_result csilink_impl_tell(csilink_link *link, int kind, uint64_t ue, int flag,
                                               uint32_t ago, int64_t deadline)
{
    unsigned char *end = NULL;
    size_t size = 0;
    csilink_result result = csilink_impl_begin(link, ue, NULL, flag, ago, NULL, &end, deadline);
    if (result || (result = csilink_impl_finish(link, kind, end, NULL, &size, deadline)))
        return result;
    return size ? csilink_impl_garbled(link) : CSILINK_OK;
}

static inline csilink_result csilink_lost(csilink_link *link, uint64_t ue, int lost, uint32_t ago,
                                          int64_t deadline)
{
    return csilink_impl_tell(link, CSILINK_IMPL_LOST, ue, lost, ago, deadline);
}

static inline csilink_result csilink_drop(csilink_link *link, uint64_t ue, int64_t deadline)
{
    return csilink_impl_tell(link, CSILINK_IMPL_DROP, ue, 0, 0, deadline);
}

#endif
