/* What from_c.py times, with the clock on this side. Each gives seconds, or -1 if it failed. */
#include "csilink.h"

static csilink_link ue, bs;
enum { KEPT = 256 };
static csilink_report reports[KEPT];
static char bytes[1 << 22];

static int64_t after_a_pause(void)
{
    const int64_t end = csilink_now() + 50 * CSILINK_US;
    while (csilink_now() < end) {
    }
    return csilink_now();
}

static double since(int64_t started, int failed)
{
    return failed ? -1 : (double)(csilink_now() - started) / CSILINK_S;
}

const char *detail(void)
{
    return ue.detail[0] ? ue.detail : bs.detail;
}

void close_both(void)
{
    csilink_close(&ue);
    csilink_close(&bs);
}

double open_both(const char *ue_path, const char *bs_path, const char *options,
                 uint32_t frequencies, uint32_t rx, uint32_t ports, int stream)
{
    csilink_config config = {ue_path, options, frequencies, rx, ports, stream, CSILINK_MSB_FIRST};
    const int64_t started = csilink_now();
    const int failed = csilink_open(&ue, &config, started + 300 * CSILINK_S);
    config.path = bs_path;
    return since(started, failed || csilink_open(&bs, &config, started + 300 * CSILINK_S));
}

double encode(int step, const void *samples, const char *options)
{
    const csilink_estimate estimate = {.samples = samples, .type = CSILINK_FLOAT32};
    const int64_t started = after_a_pause();
    return since(started, csilink_encode(&ue, 0, &estimate, options, &reports[step % KEPT],
                                         started + 9 * CSILINK_S));
}

double decode(int step)
{
    csilink_csi csi;
    const int64_t started = after_a_pause();
    return since(started, csilink_decode(&bs, 0, &reports[step % KEPT], NULL, NULL, &csi,
                                         started + 9 * CSILINK_S) ||
                              !csi.fresh);
}

/* A bare socket's two ends. A request begins with its own size and its reply's. */
void answer_bare(int fd)
{
    static char own[sizeof bytes];
    int sizes[2];
    for (ssize_t got, all = 0; (got = recv(fd, own + all, sizeof own - (size_t)all, 0)) > 0;) {
        memcpy(sizes, own, sizeof sizes);
        if ((all += got) == sizes[0] && send(fd, own, (size_t)sizes[1], 0) > 0)
            all = 0;
    }
}

double ask_bare(int fd, int request_size, int reply_size)
{
    const int sizes[2] = {request_size, reply_size};
    const int64_t started = after_a_pause();
    memcpy(bytes, sizes, sizeof sizes);
    return since(started, send(fd, bytes, (size_t)request_size, 0) != request_size ||
                              recv(fd, bytes, (size_t)reply_size, MSG_WAITALL) != reply_size);
}
