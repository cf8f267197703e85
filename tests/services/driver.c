/* Makes the calls of csilink.h that its standard input names, and answers each with a line.
 *
 * A call is a letter, two blocks of bytes, each behind its size or -1, and ten numbers. The line
 * has, with bytes in hex: the result, the status, the nanoseconds taken,
 * the allocations made, the call's own output and the detail. It is built under AddressSanitizer.
 */
#include "csilink.h"

#include <inttypes.h>

int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t),
                                              void (*)(const volatile void *));

static int allocations;

static void on_malloc(const volatile void *block, size_t size)
{
    (void)block, (void)size;
    allocations++;
}

static void on_free(const volatile void *block)
{
    (void)block;
}

static int64_t number(void)
{
    int64_t value;
    if (scanf("%" SCNd64, &value) != 1)
        exit(2);
    return value;
}

/* In a block of just their size, so that a read past them is caught. */
static char *bytes(void)
{
    const int64_t size = number();
    char *block = size < 0 ? NULL : malloc((size_t)size);
    getchar();
    if (block && fread(block, 1, (size_t)size, stdin) != (size_t)size)
        exit(2);
    return block;
}

static void show(const void *block, size_t size)
{
    for (size_t at = 0; at < size; at++)
        printf("%02x", ((const unsigned char *)block)[at]);
    putchar(' ');
}

int main(void)
{
    csilink_link link = {0};
    char call;
    __sanitizer_install_malloc_and_free_hooks(on_malloc, on_free);
    while (scanf(" %c", &call) == 1) {
        int64_t n[10];
        char *data = bytes(), *options = bytes();
        for (int at = 0; at < 10; at++)
            n[at] = number();
        csilink_report report;
        csilink_csi csi;
        csilink_result result = CSILINK_OK;
        const uint64_t ue = (uint64_t)n[1];
        const int64_t started = csilink_now(), deadline = started + n[0];
        allocations = 0;
        if (call == 'o') {
            const csilink_config config = {
                data,           options,   (uint32_t)n[1],         (uint32_t)n[2],
                (uint32_t)n[3], (int)n[4], (csilink_bit_order)n[5]};
            csilink_close(&link);
            result = csilink_open(&link, &config, deadline);
        } else if (call == 'e') {
            const csilink_estimate estimate = {data ? data + n[2] : NULL,
                                               (csilink_sample_type)n[3],
                                               n[4],
                                               n[5],
                                               n[6],
                                               (uint32_t)n[7],
                                               (uint32_t)n[8],
                                               (uint32_t)n[9]};
            result = csilink_encode(&link, ue, data ? &estimate : NULL, options, &report, deadline);
        } else if (call == 'd') {
            memcpy(&report, data, sizeof report);
            const csilink_estimate uplink = {.samples = data + sizeof report};
            result =
                csilink_decode(&link, ue, &report, n[2] ? &uplink : NULL, options, &csi, deadline);
        } else if (call == 'l') {
            result = csilink_lost(&link, ue, (int)n[2], (uint32_t)n[3], deadline);
        } else if (call == 'x') {
            result = csilink_drop(&link, ue, deadline);
        } else if (call == 'f') {
            /* Take the low descriptors, so that the next socket is past what pselect can hold. */
            for (int fd = 0; fd >= 0 && fd < FD_SETSIZE; fd = dup(0)) {
            }
        }
        const int64_t took = csilink_now() - started;
        const int allocated = allocations;
        printf("%d %d %" PRId64 " %d ", result, link.status, took, allocated);
        if (call == 'o')
            printf("%u %u %u ", link.subbands, link.bits, link.pairing);
        if (call == 'e')
            show(&report, sizeof report);
        if (call == 'd') {
            printf("%u %d %d %.9g %u x", csi.rank, csi.cqi, csi.fresh, csi.quality, csi.subbands);
            show(csi.weights, csi.rank * csi.subbands * link.shape[3] * 2 * sizeof(float));
            putchar('x');
            show(csi.subband_cqi, csi.subband_cqi ? csi.subbands : 0);
        }
        putchar('x');
        show(link.detail, result ? strlen(link.detail) : 0);
        putchar('\n');
        fflush(stdout);
        free(data);
        free(options);
    }
    csilink_close(&link);
    return 0;
}
