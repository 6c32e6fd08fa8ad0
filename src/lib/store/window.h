/* A box of a store, as a store of its own that can be written. */
#ifndef TNSR_STORE_WINDOW_H
#define TNSR_STORE_WINDOW_H

#include "store/store.h"

/* The box must be whole chunks, where the store has chunks. */
tnsr_status window_store_open(struct store **out, struct arena *arena, struct store *whole,
                              const struct box *place, tnsr_error *error);

#endif
