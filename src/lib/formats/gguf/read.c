/* Lists a GGUF file, and opens its tensors. */
#include <inttypes.h>

#include "base/sizes.h"
#include "codec/quantised.h"
#include "formats/checkpoint/checkpoint.h"
#include "formats/gguf/gguf.h"
#include "tensor/scalar.h"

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
    TRY(cursor_limit(c, count, GGUF_MAX_KEYS, "keys"));
    for (int64_t i = 0; i < count; i++) {
        struct attribute value;
        TRY(gguf_read_attribute(c, container->arena, &value));
        TRY_ALLOC(attributes_add(&root.attributes, container->arena, &value), c->error);
    }
    if (gguf_alignment(&root.attributes) == 0)
        return cursor_fail(c, "general.alignment is no positive 32-bit number");
    *alignment = gguf_alignment(&root.attributes);
    TRY(refuse_lone_part(container, &root.attributes, c->error));
    return container_add_group(container, root, c->error);
}

static tnsr_status read_tensor(struct cursor *c, struct container *container)
{
    const char *name = gguf_read_string(c, container->arena);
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
    int64_t alignment = 1;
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

const struct format format_gguf = {
    .name = "gguf",
    .title = "a GGUF file",
    .extensions = ".gguf",
    .is_container = true,
    .is_model = true,
    .seeks = true,
    .can = {.metadata = METADATA_NARROW, .holds_blocks = true, .keeps_order = true},
    .reserves_attribute = checkpoint_is_split_key,
    .begin = gguf_begin,
    .create_store = gguf_create_store,
    .end = gguf_end,
    .publish = gguf_publish,
    .probe = gguf_probe,
    .open = gguf_open,
    .open_store = gguf_open_store,
    .decompose = gguf_decompose};
