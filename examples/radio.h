/* What the example's UE and BS share: a cell, its slot clock, a channel, and a small codebook. */
#ifndef RADIO_H
#define RADIO_H

#include "csilink.h"

#include <complex.h>
#include <math.h>

/* 106 resource blocks of 30 kHz on an FFT of 1,536, and a panel of 2 columns in 2 polarisations. */
enum { FFT = 1536, BLOCKS = 106, FIRST_CARRIER = FFT - 6 * BLOCKS, SUBBAND = 8, RX = 2, PORTS = 4 };
enum { UE_ID = 17, BEAMS = 32 };
#define OPTIONS "panel=2x1-dualpol&subband_size=8&bits=32&snr_db=10"
#define PI 3.14159265358979323846

/* What a slot carries up. A radio sends the bits, and marks which kind they are. */
typedef struct uplink {
    int slot, is_fallback, beam;
    csilink_report report;
} uplink;

/* The arguments of both programs: SOCKET [SLOTS [SLOT_MS]]. Each end has 40% of a slot. */
typedef struct run {
    int slots;
    int64_t slot_ns, allowed_ns;
} run;

static inline run start(csilink_link *link, int argc, char **argv)
{
    const csilink_config config = {.path = argc > 1 ? argv[1] : NULL,
                                   .options = OPTIONS,
                                   .frequencies = BLOCKS,
                                   .rx = RX,
                                   .ports = PORTS,
                                   .stream = 1,
                                   .bit_order = CSILINK_LSB_FIRST};
    const int64_t slot_ns = (argc > 3 ? atoi(argv[3]) : 5) * CSILINK_MS;
    const csilink_result result = csilink_open(link, &config, csilink_now() + 120 * CSILINK_S);
    /* Without its service a radio still runs, and each call tries to reach it again. */
    if (result)
        fprintf(stderr, "%s: %s\n", argv[0], link->detail);
    if (result == CSILINK_INVALID || result == CSILINK_REFUSED) {
        csilink_close(link);
        exit(1);
    }
    return (run){argc > 2 ? atoi(argv[2]) : 1000, slot_ns, slot_ns * 2 / 5};
}

static inline void sleep_until(int64_t time)
{
    const struct timespec until = {(time_t)(time / CSILINK_S), (long)(time % CSILINK_S)};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR) {
    }
}

/* Three rays, each with its own delay, Doppler shift, angles and polarisation. */
static inline double complex channel(int slot, int block, int rx, int port)
{
    static const struct {
        double gain, per_slot, per_block, per_rx, per_column, per_polarisation;
    } rays[] = {{1.0, 0.05, 0.00, 0.3, 0.9, 0.4},
                {0.8, -0.08, 0.07, 1.1, -1.7, 2.6},
                {0.6, 0.02, 0.16, -0.9, 2.5, -1.5}};
    double complex sum = 0;
    for (size_t n = 0; n < sizeof rays / sizeof *rays; n++) {
        const double phase = rays[n].per_slot * slot - rays[n].per_block * block +
                             rays[n].per_rx * rx + rays[n].per_column * (port % 2) +
                             rays[n].per_polarisation * (port / 2);
        sum += rays[n].gain * (cos(phase) + sin(phase) * (double complex)I);
    }
    return sum;
}

/* The fallback is Type I at rank 1: one of 8 beams and 4 co-phases, for the whole band. */
static inline double complex beam_weight(int beam, int port)
{
    const double phase = 2 * PI * (beam / 4) * (port % 2) / 8 + PI / 2 * (beam % 4) * (port / 2);
    return (cos(phase) + sin(phase) * (double complex)I) / 2;
}

#endif
