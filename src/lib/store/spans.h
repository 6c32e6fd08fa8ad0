/* Reading a box through a library that gives only elements with no gaps between them. */
#ifndef TNSR_STORE_SPANS_H
#define TNSR_STORE_SPANS_H

#include "store/store.h"

/* The span has steps of 1, and lies within one of the store's chunks. */
typedef tnsr_status span_reader(void *context, const struct box *span, void *to, tnsr_error *);

/* With `whole_rows`, each span has all of every axis but the first, as the chunks must too. */
tnsr_status spans_read(const struct store *store, const struct box *box, void *to, bool whole_rows,
                       span_reader *read, void *context, tnsr_error *error);

#endif
