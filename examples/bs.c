/* A BS that takes a report in each slot. Where it gets no precoder, it keeps the last one.
 *
 *     bs SOCKET [SLOTS [SLOT_MS]]
 *
 * Standard input is the uplink, and standard output the downlink, which carries the NACKs.
 */
#include "radio.h"

static double complex precoder[BLOCKS][PORTS];

static void use_beam(int beam)
{
    for (int block = 0; block < BLOCKS; block++)
        for (int port = 0; port < PORTS; port++)
            precoder[block][port] = beam_weight(beam, port);
}

static void use_first_layer(const csilink_csi *csi)
{
    for (size_t block = 0; block < BLOCKS; block++)
        for (size_t port = 0; port < PORTS; port++) {
            const float *w = csi->weights + 2 * csi->rank * (block / SUBBAND * PORTS + port);
            precoder[block][port] = (double)w[0] + (double)w[1] * (double complex)I;
        }
}

/* The power that the UE receives, over what one port would give it. */
static double gain(int slot)
{
    double precoded = 0, plain = 0;
    for (int block = 0; block < BLOCKS; block++)
        for (int rx = 0; rx < RX; rx++) {
            double complex sum = 0;
            for (int port = 0; port < PORTS; port++) {
                const double complex h = channel(slot, block, rx, port);
                sum += h * precoder[block][port];
                plain += creal(h * conj(h)) / PORTS;
            }
            precoded += creal(sum * conj(sum));
        }
    return precoded / plain;
}

int main(int argc, char **argv)
{
    csilink_link link;
    const run cell = start(&link, argc, argv);
    int slots = 0, decoded = 0, fallbacks = 0;
    double gains = 0;
    uplink up;

    use_beam(0);
    while (slots < cell.slots && fread(&up, sizeof up, 1, stdin) == 1) {
        const int64_t deadline = csilink_now() + cell.allowed_ns;
        csilink_csi csi = {0};
        if (up.is_fallback) {
            use_beam(up.beam);
            fallbacks++;
        } else if (csilink_decode(&link, UE_ID, &up.report, NULL, NULL, &csi, deadline) ==
                       CSILINK_OK &&
                   csi.fresh) {
            use_first_layer(&csi);
            decoded++;
        }
        putchar(!csi.fresh);
        fflush(stdout);
        gains += gain(up.slot);
        slots++;
    }
    fprintf(stderr, "bs: %d slots, %d decoded, %d from the codebook, gain %.1f dB\n", slots,
            decoded, fallbacks, 10 * log10(gains / slots));
    csilink_close(&link);
    return 0;
}
