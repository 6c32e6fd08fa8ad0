/* Arrays of strings: of fixed length, in bytes or UTF-32, or each after its own length. Records are
 * read as strings of fixed length are. */
#include <iconv.h>

#include "base/sizes.h"
#include "base/text.h"
#include "container/decomposition.h"
#include "formats/npy/npy.h"
#include "formats/zarr/zarr.h"
#include "tensor/strided.h"

enum { LARGEST_CHUNK = 1 << 30 };

struct text {
    const char *bytes;
    int64_t size;
};

struct reading {
    const struct zarr_store *store;
    const struct zarr_array *array;
    const char *path;
    struct decomposition *d;
    struct text fill;
    struct coder coder;
    iconv_t converter;
};

static tnsr_status encode_text(struct decomposition *d, const struct field *field, const char *item,
                               tnsr_error *error)
{
    (void)field;
    const struct text *text = (const struct text *)item;
    return decomposition_emit(d, text->bytes, text->size, error);
}

/* Nothing says how large a chunk of varying strings is, so the room is doubled until it fits. */
static tnsr_status decode_chunk(struct reading *r, const struct zarr_value *value,
                                tnsr_error *error)
{
    const struct zarr_array *array = r->array;
    struct pipeline pipeline = {array->filters, array->filter_count, 1,
                                shape_count(&array->chunk) * array->item_bytes};
    TRY(pipeline_prepare(&pipeline, r->d->label, error));
    for (int64_t room = max64(pipeline.chunk_bytes, 4 * value->size + 4096); room <= LARGEST_CHUNK;
         room *= 2) {
        TRY_ALLOC(coder_reserve(&r->coder, room), error);
        TRY(value->bytes->read(value->bytes, 0, r->coder.data, r->coder.size = value->size, error));
        if (!pipeline_decode(&pipeline, 0, &r->coder, NULL) ||
            (array->other == ZARR_VARYING && r->coder.size >= 4))
            return TNSR_OK;
        if (array->other != ZARR_VARYING)
            break;
    }
    return fail_data(error, "%s: the chunk is damaged, or past the limit of 1 GiB",
                     value->bytes->label);
}

/* Cuts the next item out of the decoded chunk. */
static bool next_text(struct reading *r, int64_t *offset, struct text *text)
{
    uint32_t size = (uint32_t)r->array->item_bytes;
    const bool has_length = r->array->other == ZARR_VARYING;
    *offset += has_length ? 4 : 0;
    if (has_length && *offset <= r->coder.size)
        copy_bytes(&size, r->coder.data + *offset - 4, 4);
    char *start = r->coder.data + *offset, *out = r->coder.spare, *in = start;
    *offset += size;
    if (*offset > r->coder.size)
        return false;
    size_t left = size, room = size;
    if (r->array->other == ZARR_UTF32 && iconv(r->converter, &in, &left, &out, &room) == (size_t)-1)
        return false;
    *text = r->array->other == ZARR_UTF32 ? (struct text){r->coder.spare, out - r->coder.spare}
                                          : (struct text){start, size};
    while (r->array->other != ZARR_VARYING && r->array->other != ZARR_RECORDS && text->size > 0 &&
           !text->bytes[text->size - 1])
        text->size--;
    return true;
}

/* Takes the strings or records of one chunk, or the fill value where it is absent. A stored chunk
 * has items past the array's edge too, which are read and dropped. */
static tnsr_status read_chunk(struct reading *r, const int64_t *start, struct arena *scratch,
                              tnsr_error *error)
{
    const struct zarr_array *array = r->array;
    const int rank = array->shape.rank;
    int64_t stored[TNSR_MAX_RANK], index[TNSR_MAX_RANK] = {0}, strides[TNSR_MAX_RANK],
                                   offset = array->other == ZARR_VARYING ? 4 : 0;
    struct zarr_value value;
    TRY(zarr_get(r->store, zarr_chunk_key(array, r->path, start, scratch), scratch, &value, error));
    if (value.bytes)
        TRY(decode_chunk(r, &value, error));
    else if (!r->fill.bytes)
        return fail_data(error, "%s: a chunk is absent, and its fill value is not understood",
                         r->d->label);
    dims_strides(rank, array->shape.dims, strides);
    for (int i = 0; i < rank; i++)
        stored[i] = value.bytes ? array->chunk.dims[array->order[i]]
                                : min64(array->chunk.dims[array->order[i]],
                                        array->shape.dims[array->order[i]]);
    do {
        struct text text = r->fill;
        int64_t place = 0;
        bool is_inside = true;
        if (value.bytes && !next_text(r, &offset, &text))
            return fail_data(error, "%s: the chunk's strings are damaged", value.bytes->label);
        for (int i = 0; i < rank; i++) {
            const int axis = array->order[i];
            is_inside &= start[axis] + index[i] < array->shape.dims[axis];
            place += is_inside ? (start[axis] + index[i]) * strides[axis] : 0;
        }
        if (is_inside && array->other == ZARR_RECORDS)
            TRY(decomposition_take(r->d, place, 1, text.bytes, text.size, error));
        else if (is_inside)
            TRY(decomposition_take(r->d, place, 1, (const char *)&text, sizeof text, error));
    } while (index_advance(rank, index, stored));
    return TNSR_OK;
}

static tnsr_status read_chunks(struct reading *r, tnsr_error *error)
{
    const struct box whole = box_of_whole(r->array->shape.rank, r->array->shape.dims);
    struct box cell = box_first_cell(&whole, r->array->chunk.dims);
    r->d->shape = r->array->shape;
    if (r->array->other != ZARR_RECORDS)
        TRY(fields_add(
            &r->d->fields, r->d,
            &(struct field){
                .name = "", .kind = KIND_TEXT, .size = sizeof(struct text), .encode = encode_text},
            error));
    TRY(decomposition_start(r->d, error));
    for (bool more = box_count(&whole) > 0; more; more = box_next_cell(&whole, &cell)) {
        struct arena scratch = {0};
        const tnsr_status status = read_chunk(r, cell.start, &scratch, error);
        arena_free(&scratch);
        TRY(status);
    }
    return TNSR_OK;
}

tnsr_status zarr_decompose_records(const struct zarr_store *store, const char *path,
                                   const struct zarr_node *node, struct zarr_array *array,
                                   struct decomposition *d, bool *is_understood, tnsr_error *error)
{
    struct reading r = {store, array, path, d};
    const char *type;
    TRY(zarr_record_type(node, array->big_endian, d->arena, &type, error));
    TRY(npy_add_fields(type, d, &array->item_bytes, error));
    *is_understood =
        array->item_bytes > 0 && shape_count(&array->chunk) <= LARGEST_CHUNK / array->item_bytes;
    if (!*is_understood)
        return TNSR_OK;
    char *fill = arena_alloc(d->arena, array->item_bytes, 1);
    TRY_ALLOC(fill, error);
    if (zarr_record_fill(json_member(node->metadata, "fill_value"), &d->fields, fill,
                         array->item_bytes))
        r.fill = (struct text){fill, array->item_bytes};
    const tnsr_status status = read_chunks(&r, error);
    coder_free(&r.coder);
    return status;
}

tnsr_status zarr_decompose_texts(const struct zarr_store *store, const char *path,
                                 const struct zarr_node *node, const struct zarr_array *array,
                                 struct decomposition *d, tnsr_error *error)
{
    const char *fill =
        array->other == ZARR_BYTES ? "" : json_member_text(node->metadata, "fill_value");
    struct reading r = {store, array, path, d, {fill, (int64_t)strlen(fill)}};
    const bool converts = array->other == ZARR_UTF32;
    if (converts)
        r.converter = iconv_open("UTF-8", array->big_endian ? "UTF-32BE" : "UTF-32LE");
    if (converts && (intptr_t)r.converter == -1)
        return fail_errno(error, d->label);
    const tnsr_status status = read_chunks(&r, error);
    if (converts)
        iconv_close(r.converter);
    coder_free(&r.coder);
    return status;
}

tnsr_status zarr_encode_texts(const struct tensor_entry *entry, struct zarr_array *array,
                              struct arena *arena, const char **chunk, int64_t *size,
                              tnsr_error *error)
{
    const int64_t count = ELEMENT_COUNT(&entry->shape);
    int64_t total = 0;
    bool varies = entry->text_bytes == 0;
    array->item_bytes = max64(entry->text_bytes, 1);
    for (int64_t i = 0; i < count; i++) {
        total += (int64_t)strlen(entry->request->texts[i]);
        array->item_bytes = max64(array->item_bytes, (int64_t)strlen(entry->request->texts[i]));
        varies &= text_is_utf8(entry->request->texts[i]);
    }
    array->other = varies ? ZARR_VARYING : ZARR_BYTES;
    array->chunk = array->shape;
    for (int i = 0; i < array->shape.rank; i++)
        array->chunk.dims[i] = max64(array->shape.dims[i], 1);
    array->file = array->chunk;
    *size = varies ? 4 + 4 * count + total : count * array->item_bytes;
    if (*size > LARGEST_CHUNK)
        return with_hint(
            fail_data(error, "%s: its strings are past the limit of 1 GiB", entry->name), error,
            "leave it out with --drop");
    char *to = arena_alloc(arena, *size, 1);
    *chunk = to;
    TRY_ALLOC(*chunk, error);
    to = varies ? mempcpy(to, &(uint32_t){(uint32_t)count}, 4) : to;
    for (int64_t i = 0; i < count; i++) {
        const uint32_t length = (uint32_t)strlen(entry->request->texts[i]);
        to = varies ? mempcpy(to, &length, 4) : to;
        copy_bytes(to, entry->request->texts[i], length);
        to += varies ? length : array->item_bytes;
    }
    return TNSR_OK;
}
