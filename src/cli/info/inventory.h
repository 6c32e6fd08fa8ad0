/* The list that tnsr info makes of tensors: in which form and order, and their totals. */
#ifndef TNSR_CLI_INVENTORY_H
#define TNSR_CLI_INVENTORY_H

#include "../table.h"
#include "describe.h"

enum info_field {
    FIELD_SHAPE,
    FIELD_DTYPE,
    FIELD_SIZE,
    FIELD_NBYTES,
    FIELD_LAYOUT,
    FIELD_NAME,
    FIELD_HASH
};
enum sort { SORT_NAME, SORT_SIZE, SORT_NBYTES, SORT_MIN, SORT_MAX, SORT_STD };
extern const char *const field_names[], *const sort_names[];

struct inventory {
    struct arena *arena;
    enum { INVENTORY_TEXT, INVENTORY_TABLE, INVENTORY_FIELDS, INVENTORY_JSON } form;
    struct given_integer sort;
    bool has_stats, has_hashes, has_encodings, names_files;
    enum info_field *fields;
    int field_count;

    cJSON *document, *tensors;
    struct columns columns;
    struct inventory_item *items; /* those that wait to be sorted or aligned */
    int count;
    long double tensor_count, size, nbytes, stored_bytes;
};

void inventory_start(struct inventory *inventory);
tnsr_status inventory_add(struct inventory *inventory, const struct description *description,
                          tnsr_error *error);
/* Takes the status of the listing, and returns the command's. */
tnsr_status inventory_finish(struct inventory *inventory, tnsr_status status, tnsr_error *error);

#endif
