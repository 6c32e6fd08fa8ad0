/* Reading one tile of a store into a step's buffer. */
#ifndef TNSR_EXEC_LOAD_H
#define TNSR_EXEC_LOAD_H

#include "device/pass.h"

/* Up to `readers` threads share the work, the caller's among them. */
tnsr_status load_tile(const struct step *step, const struct tile *tile, char *to, int readers,
                      plane_copier *copier, tnsr_error *error);

#endif
