/* A virtual dataset as a join of its sources. libhdf5 would keep every source open, and decode on
 * one thread, so it is left only what a join cannot say: mappings that are unlimited, irregular or
 * overlapping, and sources of another type. */
#include "base/sizes.h"
#include "base/table.h"
#include "formats/hdf5/h5.h"
#include "store/join.h"
#include "store/lazy.h"
#include "tensor/packing.h"

struct source_store {
    struct lazy_store lazy;
    const struct h5_dataset *whole;
    struct h5_source source;
    bool is_alike; /* its values need no conversion, and lie in its own file */
};

struct assembly {
    const struct h5_scope *scope;
    const struct h5_dataset *whole;
    hid_t creation;
    struct join_recipe recipe;
    struct table sources; /* by name, as many mappings may read one */
    bool is_joinable;
};

static tnsr_status open_locked(const struct h5_scope *scope, struct source_store *source,
                               struct store **store)
{
    struct h5_dataset dataset = {.file = source->whole->file};
    struct tensor_entry entry = {.layout = layout_nd};
    hid_t id, creation;
    TRY(h5_open_source(scope, source->whole->id, &source->source, &id));
    TRY(h5_describe(scope, id, scope->arena, &dataset, &entry));
    TRY(h5_own(scope, creation = H5Dget_create_plist(id)));
    source->is_alike = !entry.unsupported.reason && dataset.type.plain &&
                       H5Pget_external_count(creation) == 0 &&
                       H5Tequal(dataset.type.memory, source->whole->type.memory) > 0;
    dataset.type.dtype = source->whole->type.dtype;
    return source->is_alike ? h5_readable_store(scope, &dataset, store)
                            : memory_store_open(store, scope->arena, "", dataset.type.dtype,
                                                &(struct shape){1, {0}}, scope->error);
}

static tnsr_status open_source(struct lazy_store *lazy, struct arena *arena, struct store **store,
                               tnsr_error *error)
{
    return H5_LOCKED(lazy->store.label,
                     open_locked(&(struct h5_scope){arena, lazy->store.label, error},
                                 (struct source_store *)lazy, store));
}

static tnsr_status find_source(struct assembly *a, const struct h5_source *named,
                               struct source_store **out)
{
    struct arena *arena = a->scope->arena;
    tnsr_error *error = a->scope->error;
    const char *key =
        arena_printf(arena, "%zu %s%s", strlen(named->file), named->file, named->name);
    void **place = key ? table_place(&a->sources, arena, key, strlen(key)) : NULL;
    TRY_ALLOC(place, error);
    *out = *place;
    if (*out)
        return TNSR_OK;
    const char *label =
        arena_printf(arena, "%s, from %s:%s", a->scope->label, named->file, named->name);
    *place = *out = ARENA_NEW(arena, struct source_store, 1);
    TRY_ALLOC(label && *place, error);
    **out = (struct source_store){.whole = a->whole, .source = *named};
    TRY(lazy_store_open(&(*out)->lazy, arena, open_source, label, error));
    lazy_store_close(&(*out)->lazy);
    return TNSR_OK;
}

/* False unless the selection is a box within the shape. */
static bool box_of_selection(hid_t space, const struct shape *shape, struct box *box)
{
    hsize_t start[H5S_MAX_RANK], stride[H5S_MAX_RANK], count[H5S_MAX_RANK], block[H5S_MAX_RANK];
    *box = box_of_whole(shape->rank, shape->dims);
    if (H5Sget_select_type(space) == H5S_SEL_ALL)
        return shape_count(shape) > 0;
    if (H5Sget_select_type(space) != H5S_SEL_HYPERSLABS ||
        H5Sget_simple_extent_ndims(space) != shape->rank || H5Sis_regular_hyperslab(space) <= 0 ||
        H5Sget_regular_hyperslab(space, start, stride, count, block) < 0)
        return false;
    for (int i = 0; i < shape->rank; i++) {
        const hsize_t extent = (hsize_t)shape->dims[i];
        const bool is_dense = count[i] == 1 || stride[i] == block[i];
        if ((!is_dense && block[i] != 1) || count[i] == 0 || block[i] == 0 || start[i] >= extent ||
            (double)(count[i] - 1) * (double)stride[i] + (double)block[i] >
                (double)(extent - start[i]))
            return false;
        box->start[i] = (int64_t)start[i];
        box->step[i] = is_dense ? 1 : (int64_t)stride[i];
        box->count[i] = (int64_t)(count[i] * block[i]);
    }
    return true;
}

static tnsr_status add_mapping(struct assembly *a, size_t index, struct arena *scratch)
{
    const struct h5_scope scope = {scratch, a->scope->label, a->scope->error};
    struct h5_source named;
    struct source_store *source;
    struct box place, taken;
    hid_t in_whole, in_source;
    TRY(h5_name_source(a->scope, a->creation, index, &named));
    TRY(h5_own(&scope, in_whole = H5Pget_virtual_vspace(a->creation, index)));
    if (H5Sget_select_type(in_whole) == H5S_SEL_NONE)
        return TNSR_OK;
    a->is_joinable = !named.is_pattern && box_of_selection(in_whole, &a->whole->shape, &place);
    if (!a->is_joinable)
        return TNSR_OK;
    TRY(h5_own(&scope, in_source = H5Pget_virtual_srcspace(a->creation, index)));
    TRY(find_source(a, &named, &source));
    struct store *store = &source->lazy.store;
    a->is_joinable = source->is_alike && box_of_selection(in_source, &store->shape, &taken) &&
                     join_boxes_match(&place, &taken);
    return a->is_joinable
               ? join_add(&a->recipe, a->scope->arena, &place, store, &taken, scope.error)
               : TNSR_OK;
}

/* Leaves `*store` NULL where no join can stand for the dataset. */
static tnsr_status assemble(struct assembly *a, struct store **store)
{
    const struct h5_type *type = &a->whole->type;
    H5D_fill_value_t fill_state;
    char fill[16] = {0};
    size_t count;
    TRY(h5_check(a->scope, H5Pget_virtual_count(a->creation, &count)));
    for (size_t i = 0; i < count && a->is_joinable; i++) {
        struct arena scratch = {0};
        const tnsr_status status = add_mapping(a, i, &scratch);
        arena_free(&scratch);
        TRY(status);
    }
    if (!a->is_joinable || a->recipe.count == 0)
        return TNSR_OK;
    TRY(h5_check(a->scope, H5Pfill_value_defined(a->creation, &fill_state)));
    if (fill_state == H5D_FILL_VALUE_USER_DEFINED)
        TRY(h5_check(a->scope, H5Pget_fill_value(a->creation, type->memory, fill)));
    if (type->big_endian)
        packing_swap_bytes(type->dtype, fill, 1);
    struct join_recipe recipe = a->recipe;
    recipe.fill = fill;
    return join_store_open(store, a->scope->arena, &recipe, a->scope->label, a->scope->error);
}

tnsr_status h5_readable_store(const struct h5_scope *scope, const struct h5_dataset *dataset,
                              struct store **store)
{
    struct assembly assembly = {.scope = scope,
                                .recipe = {.dtype = dataset->type.dtype, .shape = dataset->shape},
                                .is_joinable = true};
    *store = NULL;
    TRY(h5_own(scope, assembly.creation = H5Dget_create_plist(dataset->id)));
    if (H5Pget_layout(assembly.creation) == H5D_VIRTUAL && dataset->shape.rank > 0 &&
        dataset->type.plain && dataset->type.array.rank == 0) {
        assembly.whole = arena_copy(scope->arena, dataset, 1, sizeof *dataset);
        TRY_ALLOC(assembly.whole, scope->error);
        TRY(assemble(&assembly, store));
    }
    return *store ? TNSR_OK : h5_dataset_store(scope, dataset, store);
}
