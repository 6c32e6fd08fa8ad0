/* The points that the IQ encodings choose among. */
#ifndef TNSR_CODEC_GRIDS_H
#define TNSR_CODEC_GRIDS_H

#include <stdint.h>

/* Eight values of two bits each. */
extern const uint16_t grid_iq1[2048], grid_iq2_xxs[256], grid_iq2_xs[512], grid_iq2_s[1024];
/* Four values of three bits each. */
extern const uint16_t grid_iq3_xxs[256], grid_iq3_s[512];

#endif
