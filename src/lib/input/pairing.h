/* Which tensors go together under --each. All of it is settled before any work. */
#ifndef TNSR_INPUT_PAIRING_H
#define TNSR_INPUT_PAIRING_H

#include "input/selection.h"

struct operand {
    const char *text;
    struct tensor_ref
        tensor; /* it has an entry if it is the same each time, and nothing if it is a literal */
    const char *pattern; /* its NAME, where that has {} in it */
    bool is_paired;
};

/* A name of the lead's container. */
struct pair {
    const char *name;
    const struct tensor_entry *lead;
    const struct tensor_entry **entries; /* one for each operand; NULL where it is not computed */
    const char *seed_name;               /* for its random numbers, where that is not its own */
};

struct pairing {
    struct operand *operands, *lead;
    int operand_count;
    struct pair *pairs; /* in the lead's order */
    int count;
};

tnsr_status pairing_make(struct pairing *pairing, struct session *session, struct words operands);

#endif
