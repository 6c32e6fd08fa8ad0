/* What writers put beside a table's numbers: an index, and a row of totals. */
#include <math.h>

#include "base/sizes.h"
#include "formats/text/table.h"
#include "tensor/scalar.h"

enum { BLOCK_CELLS = 8192, CELL_BYTES = 8 };

/* Reads the spool's cells in rising order. */
struct cell_reader {
    const struct text_reading *reading;
    int64_t first, count;
    uint64_t block[BLOCK_CELLS];
};

static tnsr_status read_cell(struct cell_reader *r, int64_t index, long double *value,
                             tnsr_error *error)
{
    struct spool *spool = r->reading->spool;
    if (index >= r->first + r->count) {
        r->count = min64(BLOCK_CELLS, spool->size / CELL_BYTES - (r->first = index));
        TRY(spool->bytes.read(&spool->bytes, index * CELL_BYTES, r->block, r->count * CELL_BYTES,
                              error));
    }
    *value = scalar_get(r->reading->compute_type, r->block, index - r->first);
    return TNSR_OK;
}

/* pandas counts from 0, and R from 1. */
tnsr_status margins_drop_index(struct container *container, struct text_reading *reading,
                               tnsr_error *error)
{
    struct tensor_entry *entry = reading->entry;
    const int64_t rows = entry->shape.dims[0], width = entry->shape.dims[1];
    struct cell_reader reader = {reading};
    long double first = 0, value;
    for (int64_t i = 0; i < rows; i++) {
        TRY(read_cell(&reader, i * width, &value, error));
        first = i == 0 && value == 1 ? 1 : first;
        if (value != first + (long double)i || width < 2)
            return TNSR_OK;
    }
    reading->skips_index = true;
    reading->rows = rows;
    reading->omitted = "its index column";
    return extents_keep(&entry->shape, container->arena, &(struct shape){2, {rows, width - 1}},
                        error);
}

/* Half a unit of the last digit that a sum of such numbers is likely to have been rounded to. */
static long double rounding_of(long double total)
{
    for (int digits = 0; digits < 12; digits++) {
        const long double scaled = total * powl(10, digits);
        if (fabsl(scaled - roundl(scaled)) < 1e-6L)
            return 0.5L / powl(10, digits);
    }
    return 0;
}

tnsr_status margins_find_sum(const struct text_reading *reading, struct arena *scratch,
                             bool *has_sum, tnsr_error *error)
{
    const struct extents shape = reading->entry->shape;
    const int64_t rows = shape.dims[0], width = shape.rank > 1 ? shape.dims[1] : 1;
    long double *sums = ARENA_NEW(scratch, long double, width), value;
    struct cell_reader reader = {reading};
    bool has_any = false;
    TRY_ALLOC(sums, error);
    for (int64_t i = 0; rows > 1 && i < rows * width; i++) {
        long double *sum = &sums[i % width];
        TRY(read_cell(&reader, i, &value, error));
        if (isnan(value))
            continue;
        if (i < (rows - 1) * width) {
            *sum += value;
            continue;
        }
        /* The cells were rounded after they were summed. */
        const long double slack =
            fminl(rounding_of(value) * sqrtl((long double)rows), fabsl(value) / 200);
        const bool is_sum = fabsl(*sum - value) <= slack + fabsl(value) * 1e-12L;
        /* Zeros say little, unless there is nothing else. */
        if (value != 0 || !has_any)
            *has_sum = (has_any && *has_sum) || is_sum;
        has_any |= value != 0;
    }
    return TNSR_OK;
}
