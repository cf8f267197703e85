/* A UE on a slot clock. It reports through csilink, or from its codebook where that is late.
 *
 *     ue SOCKET [SLOTS [SLOT_MS [RECORDING]]]
 *
 * Standard output is the uplink, and standard input the downlink. RECORDING gets each slot's
 * estimates and report.
 */
#include "radio.h"

/* As OpenAirInterface keeps them: FFT bins with the centre first, so that the band wraps. */
static int16_t estimates[RX][PORTS][FFT][2];

static int carrier(int block)
{
    return (FIRST_CARRIER + 12 * block) % FFT;
}

static void measure(int slot)
{
    for (int rx = 0; rx < RX; rx++)
        for (int port = 0; port < PORTS; port++)
            for (int block = 0; block < BLOCKS; block++) {
                const double complex h = 2000 * channel(slot, block, rx, port);
                estimates[rx][port][carrier(block)][0] = (int16_t)lrint(creal(h));
                estimates[rx][port][carrier(block)][1] = (int16_t)lrint(cimag(h));
            }
}

static int best_beam(void)
{
    int best = 0;
    double most = -1;
    for (int beam = 0; beam < BEAMS; beam++) {
        double complex weights[PORTS];
        double power = 0;
        for (int port = 0; port < PORTS; port++)
            weights[port] = beam_weight(beam, port);
        for (int rx = 0; rx < RX; rx++)
            for (int block = 0; block < BLOCKS; block++) {
                double complex sum = 0;
                for (int port = 0; port < PORTS; port++) {
                    const int16_t *h = estimates[rx][port][carrier(block)];
                    sum += (h[0] + h[1] * (double complex)I) * weights[port];
                }
                power += creal(sum * conj(sum));
            }
        if (power > most)
            most = power, best = beam;
    }
    return best;
}

int main(int argc, char **argv)
{
    const csilink_estimate estimate = {.samples = estimates,
                                       .type = CSILINK_INT16,
                                       .carrier_stride = 1,
                                       .port_stride = FFT,
                                       .rx_stride = PORTS * FFT,
                                       .first = FIRST_CARRIER,
                                       .spacing = 12,
                                       .wrap = FFT};
    csilink_link link;
    const run cell = start(&link, argc, argv);
    FILE *recording = argc > 4 ? fopen(argv[4], "wb") : NULL;
    int64_t slot_start = csilink_now();
    int fallbacks = 0, slot;

    if (argc > 4 && !recording) {
        perror(argv[4]);
        csilink_close(&link);
        return 1;
    }
    for (slot = 0; slot < cell.slots; slot++) {
        uplink up = {.slot = slot};
        measure(slot);
        const int64_t deadline = slot_start + cell.allowed_ns;
        if (csilink_encode(&link, UE_ID, &estimate, NULL, &up.report, deadline) != CSILINK_OK) {
            up.is_fallback = 1;
            up.beam = best_beam();
            fallbacks++;
        }
        if (recording) {
            fwrite(estimates, sizeof estimates, 1, recording);
            fwrite(&up.report, sizeof up.report, 1, recording);
        }
        fwrite(&up, sizeof up, 1, stdout);
        fflush(stdout);
        const int nack = getchar();
        if (nack == EOF)
            break;
        /* A slot that was overrun is not made up for. */
        const int64_t next = slot_start + cell.slot_ns, now = csilink_now();
        slot_start = next > now ? next : now;
        if (!up.is_fallback)
            csilink_lost(&link, UE_ID, nack, 0, slot_start + cell.allowed_ns);
        sleep_until(slot_start);
    }
    fprintf(stderr, "ue: %d slots, %d from the codebook\n", slot, fallbacks);
    csilink_close(&link);
    return recording && fclose(recording);
}
