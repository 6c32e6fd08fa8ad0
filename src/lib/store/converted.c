/* Merges stores side by side in one dtype, and recodes a store's elements. */
#include "store/converted.h"

#include <stdlib.h>

#include "base/sizes.h"
#include "tensor/scalar.h"
#include "tensor/strided.h"

struct converted {
    struct store store;
    struct store *const *parts;
    int count;
    recoder *recode;
};

#define WIDEN(dtype, type)                                    \
    case dtype:                                               \
        for (int64_t i = 0; i < count; i++)                   \
            to[i * stride] = (double)((const type *)from)[i]; \
        return true

/* The commonest conversions, which are exact. */
static bool widen_to_f64(double *to, int64_t stride, tnsr_dtype dtype, const void *from,
                         int64_t count)
{
    switch (dtype) {
        WIDEN(TNSR_U8, uint8_t);
        WIDEN(TNSR_I16, int16_t);
        WIDEN(TNSR_U16, uint16_t);
        WIDEN(TNSR_I32, int32_t);
        WIDEN(TNSR_F32, float);
    default: return false;
    }
}

bool numbers_convert(tnsr_dtype to_dtype, void *to, int64_t stride, tnsr_dtype from_dtype,
                     const void *from, int64_t count)
{
    const struct dtype_traits *traits = &dtype_table[to_dtype];
    if (to_dtype == from_dtype) {
        plane_copy(
            to, from,
            &(struct plane){.rows = 1, .columns = count, .to_column = stride, .from_column = 1},
            dtype_size(to_dtype));
        return true;
    }
    if (to_dtype == TNSR_F64 && widen_to_f64(to, stride, from_dtype, from, count))
        return true;
    const bool is_rounded = dtype_is_float(from_dtype) && dtype_is_float(to_dtype);
    for (int64_t i = 0; i < count; i++) {
        const long double value = scalar_get(from_dtype, from, i);
        if (dtype_is_integer(to_dtype) && !(value >= traits->min && value <= traits->max))
            return false;
        scalar_set(to_dtype, to, i * stride, value);
        if (!is_rounded && scalar_get(to_dtype, to, i * stride) != value)
            return false;
    }
    return true;
}

static bool has_new_axis(const struct converted *c)
{
    return c->store.shape.rank > c->parts[0]->shape.rank;
}

/* The box as each part sees it, and the parts that it takes, as a box of rank 1. */
static struct box split_box(const struct converted *c, const struct box *box, struct box *taken)
{
    struct box own = *box;
    *taken = (struct box){1, .step = {1}, .count = {c->count}};
    if (has_new_axis(c)) {
        own.rank--;
        *taken = (struct box){
            1, NULL, {box->start[own.rank]}, {box->step[own.rank]}, {box->count[own.rank]}};
    }
    return own;
}

static tnsr_status read_merged(struct store *store, const struct box *box, void *to,
                               tnsr_error *error)
{
    const struct converted *c = (const struct converted *)store;
    const tnsr_dtype dtype = dtype_part(store->dtype);
    struct box taken;
    const struct box own = split_box(c, box, &taken);
    void *scratch = malloc((size_t)box_count(&own) * sizeof(double) + 1);
    tnsr_status status = scratch ? TNSR_OK : fail_memory(error);
    for (int64_t i = 0; i < taken.count[0] && status == TNSR_OK; i++) {
        struct store *part = c->parts[taken.start[0] + i * taken.step[0]];
        status = part->read(part, &own, scratch, error);
        if (status == TNSR_OK &&
            !numbers_convert(dtype, (char *)to + i * dtype_size(dtype), taken.count[0], part->dtype,
                             scratch, box_count(&own)))
            status = fail_data(error, "%s: it has a value of %s that %s cannot hold", part->label,
                               dtype_name(part->dtype), dtype_name(dtype));
    }
    free(scratch);
    return status;
}

static void prefetch_parts(struct store *store, const struct box *box, enum prefetch_step what)
{
    const struct converted *c = (const struct converted *)store;
    struct box taken;
    const struct box own = split_box(c, box, &taken);
    for (int64_t i = 0; i < taken.count[0]; i++)
        store_prefetch(c->parts[taken.start[0] + i * taken.step[0]], &own, what);
}

static struct converted *create(struct arena *arena, struct store *const *parts, int count)
{
    struct converted *c = ARENA_COPY(
        arena, (struct converted){
                   *parts[0], arena_copy(arena, (const void *)parts, count, sizeof(struct store *)),
                   count});
    if (!c || !c->parts)
        return NULL;
    c->store.prefetch = prefetch_parts;
    return c;
}

tnsr_status merged_store_open(struct store **out, struct arena *arena, struct store *const *parts,
                              int count, tnsr_dtype dtype, tnsr_error *error)
{
    *out = parts[0];
    if (count == 1 && parts[0]->dtype == dtype)
        return TNSR_OK;
    struct converted *c = create(arena, parts, count);
    TRY_ALLOC(c, error);
    struct store *store = *out = &c->store;
    store->read = read_merged;
    store->dtype = dtype;
    for (int i = 1; i < count; i++) {
        store->flat &= parts[i]->flat;
        store->open_bytes += parts[i]->open_bytes;
    }
    if (count == 1 || dtype_is_complex(dtype))
        return TNSR_OK;
    if (store->chunk) {
        int64_t *chunk = ARENA_NEW(arena, int64_t, store->shape.rank + 1);
        TRY_ALLOC(chunk, error);
        COPY_ITEMS(chunk, store->chunk, store->shape.rank);
        chunk[store->shape.rank] = 1;
        store->chunk = chunk;
    }
    store->flat = false;
    store->shape.dims[store->shape.rank++] = count;
    return TNSR_OK;
}

static tnsr_status read_recoded(struct store *store, const struct box *box, void *to,
                                tnsr_error *error)
{
    const struct converted *c = (const struct converted *)store;
    TRY(c->parts[0]->read(c->parts[0], box, to, error));
    c->recode(store->dtype, to, box_count(box));
    return TNSR_OK;
}

static tnsr_status write_recoded(struct store *store, const struct box *box, const void *from,
                                 const struct ticket *ticket, tnsr_error *error)
{
    const struct converted *c = (const struct converted *)store;
    const int64_t bytes = box_count(box) * dtype_size(store->dtype);
    void *copy = malloc((size_t)bytes + 1);
    TRY_ALLOC(copy, error);
    copy_bytes(copy, from, bytes);
    c->recode(store->dtype, copy, box_count(box));
    const tnsr_status status = c->parts[0]->write(c->parts[0], box, copy, ticket, error);
    free(copy);
    return status;
}

tnsr_status recoded_store_open(struct store **out, struct arena *arena, struct store *inner,
                               recoder *recode, tnsr_error *error)
{
    struct converted *c = create(arena, &inner, 1);
    TRY_ALLOC(c, error);
    c->store.read = read_recoded;
    c->store.write = write_recoded;
    c->recode = recode;
    *out = &c->store;
    return TNSR_OK;
}
