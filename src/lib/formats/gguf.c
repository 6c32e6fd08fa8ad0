/* GGUF: metadata, a list of tensors, and then their bytes. */
#include <inttypes.h>

#include "base/sizes.h"
#include "codec/quantised.h"
#include "container/format.h"
#include "formats/checkpoint/checkpoint.h"
#include "io/cursor.h"
#include "tensor/scalar.h"

enum { MAX_HEADER = 64 << 20, MAX_KEYS = 16384, MAX_DEPTH = 8, USUAL_ALIGNMENT = 32 };
enum { VALUE_STRING = 8, VALUE_ARRAY = 9, VALUE_TYPES = 13 };

static const tnsr_dtype value_dtypes[VALUE_TYPES] = {
    TNSR_U8,  TNSR_I8,   TNSR_U16,        TNSR_I16, TNSR_U32, TNSR_I32,
    TNSR_F32, TNSR_BOOL, [10] = TNSR_U64, TNSR_I64, TNSR_F64};

/* Fails unless the file has that many more items, within the header's limit. */
static tnsr_status need(struct cursor *c, int64_t count, int64_t size)
{
    TRY(cursor_need(c, count, size));
    return cursor_limit(c, c->position + count * size, MAX_HEADER, "bytes");
}

static const char *read_string(struct cursor *c, struct arena *arena)
{
    const int64_t length = cursor_integer(c, 8);
    return need(c, length, 1) == TNSR_OK ? cursor_text(c, arena, length) : "";
}

/* A list of lists is no attribute, and is left with neither texts nor numbers. */
static tnsr_status read_value(struct cursor *c, struct arena *arena, int64_t type, int depth,
                              struct attribute *value)
{
    int64_t count = 1;
    TRY(cursor_limit(c, depth, MAX_DEPTH, "levels of lists"));
    if (type == VALUE_ARRAY) {
        type = cursor_integer(c, 4);
        count = cursor_integer(c, 8);
        TRY(cursor_check_memory(c, value->shape.dims = arena_copy(arena, &count, 1, sizeof count)));
        value->shape.rank = 1;
    }
    if (type >= VALUE_TYPES)
        return cursor_fail(c, "a value has the unknown type %" PRId64, type);
    const int size = type == VALUE_STRING || type == VALUE_ARRAY
                         ? 8
                         : dtype_size(value->dtype = value_dtypes[type]);
    TRY(need(c, count, size));
    if (type == VALUE_ARRAY) {
        for (int64_t i = 0; i < count; i++)
            TRY(read_value(c, arena, type, depth + 1, &(struct attribute){0}));
        return TNSR_OK;
    }
    void *items = arena_alloc(arena, count, (size_t)size);
    TRY_ALLOC(items, c->error);
    if (type != VALUE_STRING)
        return cursor_read(c, (void *)(value->numbers = items), count * size);
    value->texts = items;
    for (int64_t i = 0; i < count && c->status == TNSR_OK; i++)
        value->texts[i] = read_string(c, arena);
    return c->status;
}

static tnsr_status note_other(struct cursor *c, int64_t start, struct attributes *attributes)
{
    const int64_t end = c->position;
    uint64_t digest = 0;
    for (c->position = start; c->position < end && c->status == TNSR_OK;) {
        char piece[256];
        const int64_t size = min64(sizeof piece, end - c->position);
        cursor_read(c, piece, size);
        digest = hash_bytes(digest, piece, (size_t)size);
    }
    attributes->is_partial = true;
    attributes->others_digest += digest;
    return c->status;
}

/* The parts of a split model are found by their names. */
static tnsr_status refuse_lone_part(const struct container *container,
                                    const struct attributes *metadata, tnsr_error *error)
{
    const struct attribute *count = attributes_find(metadata, "split.count");
    const long double parts = count && count->numbers && count->shape.rank == 0
                                  ? scalar_get(count->dtype, count->numbers, 0)
                                  : 0;
    if (!(parts > 1) || checkpoint_count_splits(container->input->path) == parts)
        return TNSR_OK;
    return with_hint(
        fail_data(error, "%s: it is one of %.0Lf parts of a model", container->input->path, parts),
        error,
        "give the parts the names that llama.cpp does, such as NAME-00001-of-%05.0Lf.gguf, and "
        "name any of them",
        parts);
}

static tnsr_status read_metadata(struct cursor *c, struct container *container, int64_t count,
                                 int64_t *alignment)
{
    struct group root = {.name = "/"};
    TRY(cursor_limit(c, count, MAX_KEYS, "keys"));
    for (int64_t i = 0; i < count; i++) {
        const int64_t start = c->position;
        struct attribute value = {.name = read_string(c, container->arena)};
        TRY(read_value(c, container->arena, cursor_integer(c, 4), 0, &value));
        if (value.texts || value.numbers)
            TRY_ALLOC(attributes_add(&root.attributes, container->arena, &value), c->error);
        else
            TRY(note_other(c, start, &root.attributes));
    }
    const struct attribute *given = attributes_find(&root.attributes, "general.alignment");
    int64_t asked;
    if (!given)
        asked = USUAL_ALIGNMENT;
    else if (given->dtype == TNSR_U32 && given->shape.rank == 0)
        asked = (int64_t)scalar_get(TNSR_U32, given->numbers, 0);
    else
        asked = 0;
    if (asked == 0)
        return cursor_fail(c, "general.alignment is no positive 32-bit number");
    *alignment = asked;
    TRY(refuse_lone_part(container, &root.attributes, c->error));
    return container_add_group(container, root, c->error);
}

static tnsr_status read_tensor(struct cursor *c, struct container *container)
{
    const char *name = read_string(c, container->arena);
    const int64_t rank = cursor_integer(c, 4);
    struct tensor_entry *entry;
    TRY(cursor_limit(c, rank, TNSR_MAX_RANK, "axes"));
    struct shape shape = {(int)rank};
    for (int i = shape.rank - 1; i >= 0; i--)
        shape.dims[i] = cursor_integer(c, 8);
    const int64_t number = cursor_integer(c, 4), offset = cursor_integer(c, 8);
    const struct ggml_type *own = ggml_type_find(number);
    TRY(c->status);
    if (offset < 0 || offset > SHAPE_MAX_COUNT ||
        (own->values && (rank ? shape.dims[rank - 1] : 1) % own->values))
        return cursor_fail(c, "'%s' has a wrong offset, or rows that are not whole blocks", name);
    TRY(container_add_tensor(container, name, own->dtype, &shape, &entry, c->error));
    entry->location = offset;
    entry->storage.bytes = own->values ? shape_count(&shape) / own->values * own->bytes : 0;
    entry->decoding.encoding = own->values == 1 ? NULL : own->name;
    if (!own->name)
        return entry_refuse(entry, container->arena, c->error, "the unknown ggml type %" PRId64,
                            number);
    return own->values == 1 || own->decode
               ? TNSR_OK
               : entry_refuse(entry, container->arena, c->error,
                              "the encoding %s, which tnsr does not read", own->name);
}

static tnsr_status gguf_open(struct container *container, tnsr_error *error)
{
    struct input *input = container->input;
    TRY(input_make_seekable(input, error));
    struct cursor c = {&input->bytes, 4, input->size, "the GGUF header", error};
    const int64_t version = cursor_integer(&c, 4);
    if (version > UINT16_MAX)
        return fail_data(error, "%s: it is big-endian GGUF, which tnsr does not read", input->path);
    if (c.status == TNSR_OK && version != 2 && version != 3)
        return fail_data(error, "%s: it is GGUF version %" PRId64 ", and tnsr reads 2 and 3",
                         input->path, version);
    const int64_t count = cursor_integer(&c, 8), keys = cursor_integer(&c, 8);
    int64_t alignment = USUAL_ALIGNMENT;
    TRY(cursor_limit(&c, count, CONTAINER_MAX_ENTRIES, "tensors"));
    TRY(read_metadata(&c, container, keys, &alignment));
    for (int64_t i = 0; i < count; i++)
        TRY(read_tensor(&c, container));
    for (int i = 0; i < container->count; i++) {
        struct tensor_entry *entry = container->entries[i];
        entry->location += round_up(c.position, alignment);
        /* Without its size, an unknown type cannot even be compared. */
        entry->unsupported.is_damaged = !entry_is_tensor(entry) && entry->storage.bytes == 0;
        if (entry->storage.bytes)
            TRY(container_check_end(container, entry, entry->location + entry->storage.bytes,
                                    error));
    }
    return container_check_names(container, error);
}

static tnsr_status gguf_open_store(struct container *container, const struct tensor_entry *entry,
                                   struct arena *arena, struct store **store, tnsr_error *error)
{
    struct bytes *bytes = &container->input->bytes;
    if (entry->decoding.encoding)
        TRY(quantised_open(&bytes, arena, entry->decoding.encoding, bytes, entry->location, error));
    return entry_open_flat(entry, bytes, entry->decoding.encoding ? 0 : entry->location, arena,
                           store, error);
}

static tnsr_status gguf_decompose(struct container *container, const struct tensor_entry *entry,
                                  struct decomposition *d, tnsr_error *error)
{
    TRY(decomposition_emit(d, entry->shape.dims,
                           entry->shape.rank * (int64_t)sizeof *entry->shape.dims, error));
    TRY(decomposition_emit_range(d, &container->input->bytes, entry->location, entry->storage.bytes,
                                 error));
    return decomposition_end_stored(d, error);
}

/* Its version follows, so that a table whose first column is named GGUF does not pass. */
static tnsr_status gguf_probe(struct input *input, enum signature_match *signature,
                              tnsr_error *error)
{
    (void)error;
    /* The version follows, in 4 bytes of either order, so its two middle ones are 0. */
    const bool matches =
        input_starts_with(input, "GGUF", 4) && input->head[5] == 0 && input->head[6] == 0;
    *signature = matches ? SIGNATURE_LONG : SIGNATURE_NONE;
    return TNSR_OK;
}

const struct format format_gguf = {.name = "gguf",
                                   .title = "a GGUF file",
                                   .extensions = ".gguf",
                                   .is_container = true,
                                   .is_model = true,
                                   .can.keeps_order = true,
                                   .probe = gguf_probe,
                                   .open = gguf_open,
                                   .open_store = gguf_open_store,
                                   .decompose = gguf_decompose};
