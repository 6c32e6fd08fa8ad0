/* The fields of a dataset that is no tensor. It is read in its own type, with no conversion. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "formats/hdf5/h5.h"
#include "tensor/strided.h"

struct reading {
    struct h5_scope scope;
    struct decomposition *d;
    hid_t id;
    struct table paths; /* by address, once a reference has been met */
};

static herr_t note_path(hid_t root, const char *name, const H5O_info_t *info, void *context)
{
    (void)root;
    struct reading *r = context;
    void **place = table_place(&r->paths, r->scope.arena, &info->addr, sizeof info->addr);
    return place && (*place = arena_printf(r->scope.arena, "/%s", name)) ? 0 : -1;
}

/* The corners of its points or blocks. Its encoded form depends on the file's version. */
static tnsr_status emit_selection(const struct h5_scope *scope, struct reading *r, const char *item)
{
    hid_t space;
    TRY(h5_own(scope, space = H5Rget_region(r->id, H5R_DATASET_REGION, item)));
    const H5S_sel_type kind = H5Sget_select_type(space);
    int64_t count;
    if (kind == H5S_SEL_POINTS)
        count = H5Sget_select_elem_npoints(space);
    else if (kind == H5S_SEL_HYPERSLABS)
        count = H5Sget_select_hyper_nblocks(space);
    else
        count = 0;
    TRY(h5_check(scope, count));
    const int64_t numbers =
        count * H5Sget_simple_extent_ndims(space) * (kind == H5S_SEL_POINTS ? 1 : 2);
    hsize_t *corners = ARENA_NEW(scope->arena, hsize_t, numbers + 1);
    TRY_ALLOC(corners, scope->error);
    corners[numbers] = (hsize_t)kind;
    if (count > 0)
        TRY(h5_check(scope, (kind == H5S_SEL_POINTS ? H5Sget_select_elem_pointlist
                                                    : H5Sget_select_hyper_blocklist)(
                                space, 0, (hsize_t)count, corners)));
    return decomposition_emit(r->d, corners, (numbers + 1) * (int64_t)sizeof *corners,
                              scope->error);
}

static tnsr_status encode_reference(struct decomposition *d, const struct field *field,
                                    const char *item, tnsr_error *error)
{
    struct reading *r = field->context;
    const bool is_region = field->size == sizeof(hdset_reg_ref_t);
    union {
        hobj_ref_t object;
        hdset_reg_ref_t region;
    } reference = {0};
    H5O_info_t info = {0};
    copy_bytes(&reference, item, field->size);
    const hid_t target =
        reference.object ? H5Rdereference2(r->id, H5P_DEFAULT,
                                           is_region ? H5R_DATASET_REGION : H5R_OBJECT, &reference)
                         : H5I_INVALID_HID;
    H5Oget_info2(target, &info, H5O_INFO_BASIC);
    H5Oclose(target);
    if (r->paths.count == 0)
        TRY(h5_check(&r->scope, H5Ovisit_by_name2(r->id, "/", H5_INDEX_NAME, H5_ITER_INC, note_path,
                                                  r, H5O_INFO_BASIC, H5P_DEFAULT)));
    const char *path = table_find(&r->paths, &info.addr, sizeof info.addr);
    if (!path)
        return decomposition_emit(d, &reference.object,
                                  reference.object ? sizeof reference.object : 0, error);
    TRY(decomposition_emit(d, path, (int64_t)strlen(path) + 1, error));
    struct arena scratch = {0};
    const tnsr_status status = is_region
                                   ? emit_selection(&(struct h5_scope){&scratch, d->label, error},
                                                    r, (const char *)&reference)
                                   : TNSR_OK;
    arena_free(&scratch);
    return status;
}

static tnsr_status encode_string(struct decomposition *d, const struct field *field,
                                 const char *item, tnsr_error *error)
{
    (void)field;
    const char *text;
    copy_bytes((void *)&text, item, sizeof text);
    return decomposition_emit(d, text, text ? (int64_t)strlen(text) : 0, error);
}

static tnsr_status encode_ended_text(struct decomposition *d, const struct field *field,
                                     const char *item, tnsr_error *error)
{
    return decomposition_emit(d, item, (int64_t)strnlen(item, (size_t)field->size), error);
}

static tnsr_status encode_spaced_text(struct decomposition *d, const struct field *field,
                                      const char *item, tnsr_error *error)
{
    int64_t length = field->size;
    while (length > 0 && item[length - 1] == ' ')
        length--;
    return decomposition_emit(d, item, length, error);
}

struct sequence {
    struct fields fields;
    int64_t element_bytes;
};

/* Each part is followed by its length, so that no two sequences give the same bytes. */
static tnsr_status encode_sequence(struct decomposition *d, const struct field *field,
                                   const char *item, tnsr_error *error)
{
    const struct sequence *sequence = field->context;
    hvl_t list;
    copy_bytes(&list, item, sizeof list);
    for (const char *element = list.p; list.len > 0;
         list.len--, element += sequence->element_bytes) {
        for (const struct field *part = sequence->fields.items;
             part < sequence->fields.items + sequence->fields.count; part++) {
            for (int64_t i = 0; i < shape_count(&part->shape); i++) {
                const int64_t start = d->heap->size + d->pending->size;
                TRY(part->encode(d, part, element + part->offset + i * part->size, error));
                if (part->kind)
                    TRY(decomposition_emit(d, &(int64_t){d->heap->size + d->pending->size - start},
                                           sizeof(int64_t), error));
            }
        }
    }
    return TNSR_OK;
}

static tnsr_status add_type(struct reading *r, struct fields *fields, hid_t type,
                            struct field field, int depth);

static tnsr_status add_members(struct reading *r, struct fields *fields, hid_t type,
                               const struct field *whole, int depth)
{
    struct arena *arena = r->scope.arena;
    for (int64_t i = 0; i < shape_count(&whole->shape); i++) {
        const char *parent =
            i ? arena_printf(arena, "%s[%" PRId64 "]", whole->name, i) : whole->name;
        TRY_ALLOC(parent, r->scope.error);
        for (unsigned k = 0; (int)k < H5Tget_nmembers(type); k++) {
            char *own = H5Tget_member_name(type, k);
            const struct field member = {.name = own ? field_name(arena, parent, own) : NULL,
                                         .offset = whole->offset + i * whole->size +
                                                   (int64_t)H5Tget_member_offset(type, k)};
            hid_t member_type;
            H5free_memory(own);
            TRY_ALLOC(member.name, r->scope.error);
            TRY(h5_own(&r->scope, member_type = H5Tget_member_type(type, k)));
            TRY(add_type(r, fields, member_type, member, depth + 1));
        }
    }
    return TNSR_OK;
}

static tnsr_status describe_sequence(struct reading *r, hid_t base, struct field *field, int depth)
{
    struct sequence *sequence = field->context = ARENA_NEW(r->scope.arena, struct sequence, 1);
    TRY_ALLOC(sequence, r->scope.error);
    sequence->element_bytes = (int64_t)H5Tget_size(base);
    TRY(add_type(r, &sequence->fields, base, (struct field){.name = ""}, depth + 1));
    field->encode = encode_sequence;
    field->kind = "sequences of";
    for (const struct field *part = sequence->fields.items;
         part < sequence->fields.items + sequence->fields.count; part++) {
        field->kind = arena_printf(r->scope.arena, "%.900s %s%s%s%s", field->kind, part->name,
                                   part->big_endian ? ">" : "",
                                   part->kind ? part->kind : dtype_name(part->dtype),
                                   part->shape.rank ? SHAPE_TEXT(&part->shape) : "");
        TRY_ALLOC(field->kind, r->scope.error);
    }
    return TNSR_OK;
}

/* Adds the fields that a type consists of. An array adds to the field's shape, a compound adds its
 * members, and anything that is no plain number gets an encoder that makes it comparable. */
static tnsr_status add_type(struct reading *r, struct fields *fields, hid_t type,
                            struct field field, int depth)
{
    const H5T_class_t class = H5Tget_class(type);
    struct h5_type number;
    hid_t base = H5I_INVALID_HID;
    hsize_t dims[H5S_MAX_RANK];
    if (class == H5T_ARRAY || class == H5T_VLEN)
        TRY(h5_own(&r->scope, base = H5Tget_super(type)));
    const int rank = class == H5T_ARRAY ? H5Tget_array_dims2(type, dims) : 0;
    if (depth > DECOMPOSITION_MAX_DEPTH || field.shape.rank + rank > TNSR_MAX_RANK)
        return fail_data(r->scope.error, "%s: its types nest deeper than the limit of %d",
                         r->scope.label, DECOMPOSITION_MAX_DEPTH);
    for (int i = 0; i < rank; i++)
        field.shape.dims[field.shape.rank++] = (int64_t)dims[i];
    if (class == H5T_ARRAY)
        return add_type(r, fields, base, field, depth + 1);
    field.size = (int64_t)H5Tget_size(type);
    field.encode = encode_bytes;
    TRY(h5_type_read(&r->scope, type, &number));
    if (!number.unsupported && number.plain) {
        field.dtype = number.dtype;
        field.big_endian = number.big_endian;
    } else if (class == H5T_COMPOUND) {
        return add_members(r, fields, type, &field, depth);
    } else if (class == H5T_VLEN) {
        TRY(describe_sequence(r, base, &field, depth));
    } else if (class == H5T_STRING) {
        field.kind = KIND_TEXT;
        if (H5Tis_variable_str(type) > 0)
            field.encode = encode_string;
        else if (H5Tget_strpad(type) == H5T_STR_NULLTERM)
            field.encode = encode_ended_text;
        else if (H5Tget_strpad(type) == H5T_STR_SPACEPAD)
            field.encode = encode_spaced_text;
        else
            field.encode = encode_padded_text;
    } else if (class == H5T_REFERENCE && field.size <= (int64_t)sizeof(hdset_reg_ref_t)) {
        field.kind = "references";
        field.encode = encode_reference;
        field.context = r;
    } else {
        if (class == H5T_OPAQUE)
            field.kind = KIND_OPAQUE;
        else if (number.unsupported)
            field.kind = number.unsupported;
        else
            field.kind = "numbers of an odd size";
        r->d->is_stored_only |= class != H5T_OPAQUE;
    }
    return fields_add(fields, r->d, &field, r->scope.error);
}

static tnsr_status take_slab(const struct h5_scope *scope, const struct h5_slab *slab,
                             void *context)
{
    return decomposition_take(context, slab->first, slab->count, slab->data,
                              (int64_t)H5Tget_size(slab->type), scope->error);
}

/* Chunks that no installed filter decodes. */
static tnsr_status emit_chunks(struct reading *r, hid_t type, const struct tensor_entry *entry)
{
    const struct h5_scope *scope = &r->scope;
    const struct box whole = box_of_whole(r->d->shape.rank, r->d->shape.dims);
    struct box chunk = box_first_cell(&whole, entry->storage.chunk);
    struct spool *stored;
    hid_t creation;
    size_t size = 0;
    TRY(h5_own(scope, creation = H5Dget_create_plist(r->id)));
    TRY(h5_check(scope, H5Tencode(type, NULL, &size)));
    char *head = arena_alloc(scope->arena, 1, size + H5Tget_size(type));
    TRY_ALLOC(head, scope->error);
    TRY(h5_check(scope, H5Tencode(type, head, &size)));
    H5Pget_fill_value(creation, type, head + size);
    TRY(decomposition_emit(r->d, head, (int64_t)(size + H5Tget_size(type)), scope->error));
    TRY(decomposition_emit(r->d, whole.count, whole.rank * (int64_t)sizeof(int64_t), scope->error));
    TRY(decomposition_emit(r->d, entry->storage.chunk, whole.rank * (int64_t)sizeof(int64_t),
                           scope->error));
    for (const struct filter *filter = entry->storage.filters;
         filter < entry->storage.filters + entry->storage.filter_count; filter++) {
        TRY(decomposition_emit(r->d, &filter->id, sizeof filter->id, scope->error));
        TRY(decomposition_emit(r->d, filter->values,
                               filter->value_count * (int64_t)sizeof *filter->values,
                               scope->error));
    }
    TRY(spool_create(&stored, scope->arena, INT64_MAX, scope->error));
    for (bool more = box_count(&whole) > 0; more; more = box_next_cell(&whole, &chunk)) {
        hsize_t offset[TNSR_MAX_RANK + 1] = {0}, bytes = 0;
        uint32_t skipped = 0;
        h5_dims(chunk.rank, chunk.start, offset);
        H5Dget_chunk_storage_size(r->id, offset, &bytes);
        TRY(spool_reserve(stored, (int64_t)bytes, scope->error));
        if (bytes)
            TRY(h5_check(
                scope, H5Dread_chunk(r->id, H5P_DEFAULT, offset, &skipped, stored->bytes.memory)));
        TRY(decomposition_emit(r->d, (uint64_t[]){bytes, skipped}, 2 * sizeof(uint64_t),
                               scope->error));
        TRY(decomposition_emit(r->d, stored->bytes.memory, (int64_t)bytes, scope->error));
    }
    return decomposition_end_stored(r->d, scope->error);
}

/* A sparse matrix is its height and its three arrays, which MATLAB writes in only one way. */
static tnsr_status emit_sparse_matrix(struct reading *r, struct container *container,
                                      const struct tensor_entry *entry)
{
    static const char *const parts[] = {"data", "ir", "jc"};
    const struct h5_scope *scope = &r->scope;
    const struct attribute *height = attributes_find(&entry->attributes, "MATLAB_sparse");
    if (!height->texts && ELEMENT_COUNT(&height->shape) > 0)
        TRY(decomposition_emit(r->d, height->numbers, dtype_size(height->dtype), scope->error));
    for (int i = 0; i < COUNT_OF(parts); i++) {
        struct decomposition part;
        const struct tensor_entry named = {
            .name = arena_printf(scope->arena, "%s/%s", entry->name, parts[i])};
        TRY_ALLOC(named.name, scope->error);
        TRY(decomposition_open(&part, scope->arena, scope->label, 0, scope->error));
        if (H5Lexists(r->id, parts[i], H5P_DEFAULT) > 0)
            TRY(h5_decompose(container, &named, &part, scope->error));
        for (const struct field *field = part.fields.items;
             field < part.fields.items + part.fields.count; field++)
            TRY(decomposition_emit_range(r->d, &part.items->bytes, field->region,
                                         shape_count(&part.shape) *
                                             min64(field->size, sizeof(struct heap_span)),
                                         scope->error));
        TRY(decomposition_emit(r->d, &(int64_t){part.fields.count ? shape_count(&part.shape) : 0},
                               sizeof(int64_t), scope->error));
    }
    return decomposition_end_stored(r->d, scope->error);
}

static tnsr_status decompose_locked(struct reading *r, struct container *container,
                                    const struct tensor_entry *entry)
{
    const struct h5_scope *scope = &r->scope;
    hid_t type, space;
    if (h5_is_broken_link(entry)) {
        TRY(decomposition_emit(r->d, entry->unsupported.reason,
                               (int64_t)strlen(entry->unsupported.reason), scope->error));
        return decomposition_end_stored(r->d, scope->error);
    }
    const hid_t file = ((const struct h5_file *)container->state)->id;
    const bool is_sparse = attributes_find(&entry->attributes, "MATLAB_sparse");
    if (is_sparse)
        r->id = H5Gopen2(file, entry->name, H5P_DEFAULT);
    if (is_sparse && r->id >= 0) {
        TRY(h5_own(scope, r->id));
        return emit_sparse_matrix(r, container, entry);
    }
    TRY(h5_open_for_values(scope, file, entry, &r->id));
    TRY(h5_check_sources(scope, r->id, ((const struct h5_file *)container->state)->container));
    TRY(h5_own(scope, type = H5Dget_type(r->id)));
    TRY(h5_own(scope, space = H5Dget_space(r->id)));
    if (H5Sget_simple_extent_type(space) == H5S_NULL)
        return decomposition_end_stored(r->d, scope->error);
    if (!h5_space_shape(space, &r->d->shape))
        return fail_data(scope->error, "%s: its size or rank is past the limit", scope->label);
    for (int i = 0; i < entry->storage.filter_count; i++)
        if (entry->storage.chunk && H5Zfilter_avail(entry->storage.filters[i].id) <= 0)
            return emit_chunks(r, type, entry);
    TRY(add_type(r, &r->d->fields, type, (struct field){.name = ""}, 0));
    /* These are numbers, but stand for something else. */
    r->d->is_stored_only |=
        entry->unsupported.is_fault || attributes_find(&entry->attributes, "MATLAB_object_decode");
    TRY(decomposition_start(r->d, scope->error));
    return h5_read_slabs(scope, r->id, take_slab, r->d);
}

tnsr_status h5_decompose(struct container *container, const struct tensor_entry *entry,
                         struct decomposition *d, tnsr_error *error)
{
    return H5_LOCKED(
        d->label, decompose_locked(&(struct reading){.scope = {d->arena, d->label, error}, .d = d},
                                   container, entry));
}
