/* Writes GGUF version 3, as one file or as llama.cpp's numbered parts. */
#include <errno.h>
#include <unistd.h>

#include "base/sizes.h"
#include "base/text.h"
#include "codec/quantised.h"
#include "formats/checkpoint/checkpoint.h"
#include "formats/formats.h"
#include "formats/gguf/gguf.h"

enum { FIXED_HEADER = 24, SPLIT_KEYS_BYTES = 82, MOST_PARTS = 999, LARGEST_ALIGNMENT = 1 << 21 };

/* One name of a tensor that is new, or stays from the old file. */
struct piece {
    const char *name;
    const struct tensor_entry *entry;
    const struct ggml_type *type;
    int index; /* among the writer's entries, or -1 */
    int64_t bytes, offset;
    struct bytes *file;
};

struct part {
    int first, count;
    struct outfile *file;
};

struct gguf_writer {
    struct piece *pieces;
    int count;
    const struct piece **of_entries;
    struct attributes metadata;
    int64_t alignment;
    struct spool *keys;
    struct part *parts;
    int part_count;
};

static bool has_blocks(const struct piece *piece)
{
    return piece->index >= 0 && piece->entry->request->encoding;
}

static tnsr_status add_piece(struct writer *writer, int index, const struct tensor_entry *entry,
                             const char *name, tnsr_error *error)
{
    struct gguf_writer *w = writer->state;
    const struct ggml_type *type =
        ggml_type_of(index < 0 ? entry->decoding.encoding : entry->request->encoding, entry->dtype);
    if (entry->unsupported.is_damaged)
        return fail_data(error, "%s: '%s' cannot be kept, as it has %s", writer->file->path, name,
                         entry->unsupported.reason);
    if (!type)
        return with_hint(fail_usage(error, "%s: GGUF cannot hold '%s', which is %s",
                                    writer->file->path, name, dtype_name(entry->dtype)),
                         error, "it holds f16, bf16, f32, f64 and signed integers; give --dtype");
    TRY_ALLOC(ARENA_GROW(writer->arena, w->pieces, w->count), error);
    w->pieces[w->count++] = (struct piece){
        name, entry, type, index,
        index < 0 ? entry->storage.bytes : ELEMENT_COUNT(&entry->shape) * dtype_size(entry->dtype)};
    return TNSR_OK;
}

/* A tensor that replaces an old one takes its place in the order. */
static tnsr_status list_pieces(struct writer *writer, tnsr_error *error)
{
    struct gguf_writer *w = writer->state;
    struct table places = {0};
    for (int i = 0; writer->old && i < writer->old->count; i++) {
        const struct tensor_entry *old = writer->old->entries[i];
        void **place = table_place(&places, writer->arena, old->name, strlen(old->name));
        TRY_ALLOC(place, error);
        TRY(add_piece(writer, -1, old, old->name, error));
        *place = (void *)(intptr_t)w->count;
    }
    for (int i = 0; i < writer->count; i++) {
        for (int k = 0; k <= writer->entries[i]->alias_count; k++) {
            const char *name = entry_name(writer->entries[i], k);
            const intptr_t place = (intptr_t)table_find(&places, name, strlen(name));
            TRY(add_piece(writer, i, writer->entries[i], name, error));
            if (place)
                w->pieces[place - 1] = w->pieces[--w->count];
        }
    }
    w->of_entries = ARENA_NEW(writer->arena, const struct piece *, writer->count);
    TRY_ALLOC(w->of_entries, error);
    for (const struct piece *piece = w->pieces; piece < w->pieces + w->count; piece++)
        if (piece->index >= 0 && piece->name == piece->entry->name)
            w->of_entries[piece->index] = piece;
    return writer_check_count(writer, w->count, error);
}

static struct attribute number_attribute(const char *name, tnsr_dtype dtype, const void *number)
{
    return (struct attribute){name, .dtype = dtype, .numbers = number};
}

/* The type that was asked for, or else that which most of the values have. NULL where no tensor has
 * changed its type. */
static const struct ggml_type *find_file_type(const struct writer *writer)
{
    enum { MOST_TYPES = 64 };
    const struct gguf_writer *w = writer->state;
    const struct ggml_type *most = NULL;
    double counts[MOST_TYPES] = {0};
    bool has_changed = false;
    for (const struct piece *piece = w->pieces; piece < w->pieces + w->count; piece++) {
        const struct ggml_type *type = piece->type;
        const enum retyping how = piece->index < 0 ? TYPE_KEPT : piece->entry->request->retyping;
        if (how == TYPE_OF_MODEL && !writer->old)
            return type;
        has_changed |= how != TYPE_KEPT;
        counts[ggml_type_number(type)] += (double)piece->bytes / type->bytes * type->values;
        if (!most || counts[ggml_type_number(type)] > counts[ggml_type_number(most)])
            most = type;
    }
    return has_changed ? most : NULL;
}

static tnsr_status note_file_type(struct writer *writer, tnsr_error *error)
{
    static const uint32_t version = 2;
    struct attributes *metadata = &((struct gguf_writer *)writer->state)->metadata;
    const struct ggml_type *type = find_file_type(writer);
    if (!type)
        return TNSR_OK;
    const struct attribute keys[] = {
        number_attribute("general.file_type", TNSR_U32, &type->file_type),
        number_attribute("general.quantization_version", TNSR_U32, &version)};
    for (int i = 0; i < (type->values > 1 ? 2 : 1); i++)
        TRY_ALLOC(names_find(writer->withdrawn, keys[i].name) >= 0 ||
                      attributes_set(metadata, writer->arena, &keys[i]),
                  error);
    return TNSR_OK;
}

/* The old file's keys keep their places, and their values unless the user has edited them. */
static tnsr_status merge_metadata(struct writer *writer, tnsr_error *error)
{
    struct gguf_writer *w = writer->state;
    const struct group *root = groups_find_root(writer->groups, writer->group_count);
    const struct attributes given = root ? root->attributes : (struct attributes){0};
    struct attributes old = {0};
    if (writer->old)
        TRY(container_read_root(writer->old, &old, error));
    for (const struct attribute *own = old.items; own < old.items + old.count; own++) {
        const struct attribute *kept =
            names_find(writer->withdrawn, own->name) < 0 ? own : attributes_find(&given, own->name);
        TRY_ALLOC(!kept || attributes_add(&w->metadata, writer->arena, kept), error);
    }
    for (const struct attribute *own = given.items; own < given.items + given.count; own++)
        if (!attributes_find(&old, own->name) && attribute_carries_over(&given, own))
            TRY_ALLOC(attributes_add(&w->metadata, writer->arena, own), error);
    for (int i = w->metadata.count - 1; i >= 0; i--)
        if (checkpoint_is_split_key(w->metadata.items[i].name))
            attributes_remove(&w->metadata, &w->metadata.items[i]);
    return note_file_type(writer, error);
}

static tnsr_status encode_metadata(struct writer *writer, tnsr_error *error)
{
    struct gguf_writer *w = writer->state;
    w->alignment = gguf_alignment(&w->metadata);
    if (w->alignment == 0 || w->alignment > LARGEST_ALIGNMENT || w->alignment & (w->alignment - 1))
        return fail_usage(error, "%s: general.alignment must be a u32, and a power of two up to %d",
                          writer->file->path, LARGEST_ALIGNMENT);
    TRY(spool_create(&w->keys, writer->arena, 4 * MIB, error));
    for (int i = 0; i < w->metadata.count; i++)
        TRY(gguf_put_attribute(w->keys, &w->metadata.items[i], error));
    return TNSR_OK;
}

/* Only the first part has the metadata, so the others have the usual alignment. */
static int64_t alignment_of(const struct gguf_writer *w, int part)
{
    return part == 0 ? w->alignment : gguf_alignment(&(struct attributes){0});
}

static tnsr_status divide(struct writer *writer, tnsr_error *error)
{
    struct gguf_writer *w = writer->state;
    int64_t header = 0, data = 0;
    for (int i = 0; i < w->count; i++) {
        const struct piece *piece = &w->pieces[i];
        const int64_t listing =
                          24 + (int64_t)strlen(piece->name) + 8 * (int64_t)piece->entry->shape.rank,
                      unit = alignment_of(w, w->part_count - 1);
        if (i == 0 || (writer->max_file_size &&
                       round_up(header + listing, unit) + data + round_up(piece->bytes, unit) >
                           writer->max_file_size)) {
            TRY_ALLOC(ARENA_GROW(writer->arena, w->parts, w->part_count), error);
            w->parts[w->part_count++] = (struct part){i, 0, writer->file};
            header = FIXED_HEADER + SPLIT_KEYS_BYTES + (i == 0 ? w->keys->size : 0);
            data = 0;
        }
        header += listing;
        data += round_up(piece->bytes, alignment_of(w, w->part_count - 1));
        w->parts[w->part_count - 1].count++;
        if (header > GGUF_MAX_HEADER || w->metadata.count + 3 > GGUF_MAX_KEYS)
            return fail_data(error, "%s: its header would pass the limit of %d bytes or %d keys",
                             writer->file->path, GGUF_MAX_HEADER, GGUF_MAX_KEYS);
    }
    if (w->part_count > MOST_PARTS)
        return fail_usage(error, "--max-file-size: it gives %d parts, and the limit is %d",
                          w->part_count, MOST_PARTS);
    return TNSR_OK;
}

static const char *part_path(const struct writer *writer, int index)
{
    const char *path = writer->file->path;
    return arena_printf(writer->arena, "%.*s-%05d-of-%05d.gguf",
                        (int)(strlen(path) - (text_ends_with(path, ".gguf") ? 5 : 0)), path,
                        index + 1, ((const struct gguf_writer *)writer->state)->part_count);
}

static tnsr_status check_part(const struct writer *writer, const char *path, tnsr_error *error)
{
    struct location_status status;
    if (!location_look(path, &status))
        return TNSR_OK;
    if (status.kind != LOCATION_FILE || writer->is_input(writer, &status))
        return fail_data(error, "%s: it is an input, or no file, so it is not replaced", path);
    return writer->force ? TNSR_OK
                         : with_hint(fail_data(error, "%s: it exists", path), error,
                                     "--force replaces the parts");
}

static tnsr_status open_parts(struct writer *writer, tnsr_error *error)
{
    struct gguf_writer *w = writer->state;
    writer->is_split = w->part_count > 1;
    if (!writer->is_split || writer->file->is_dry_run)
        return TNSR_OK;
    if (writer->file->bytes.access == BYTES_FORWARD)
        return fail_usage(error, "%s: a pipe cannot take several files", writer->file->path);
    for (int i = 0; i < w->part_count; i++) {
        const char *path = part_path(writer, i);
        TRY_ALLOC(path, error);
        TRY(check_part(writer, path, error));
        TRY(outfile_open(&w->parts[i].file, writer->arena, path, NULL, error));
    }
    return TNSR_OK;
}

static tnsr_status put_listing(struct spool *header, const struct piece *piece, tnsr_error *error)
{
    const struct extents *shape = &piece->entry->shape;
    TRY(gguf_put_string(header, piece->name, error));
    TRY(gguf_put_integer(header, shape->rank, 4, error));
    for (int i = shape->rank - 1; i >= 0; i--) {
        const bool counts_bytes = i == shape->rank - 1 && has_blocks(piece);
        TRY(gguf_put_integer(header,
                             counts_bytes
                                 ? shape->dims[i] / piece->type->bytes * piece->type->values
                                 : shape->dims[i],
                             8, error));
    }
    TRY(gguf_put_integer(header, ggml_type_number(piece->type), 4, error));
    return gguf_put_integer(header, piece->offset, 8, error);
}

static tnsr_status put_keys(const struct writer *writer, int index, struct spool *header,
                            tnsr_error *error)
{
    const struct gguf_writer *w = writer->state;
    const uint16_t numbers[] = {(uint16_t)index, (uint16_t)w->part_count};
    const struct attribute keys[] = {number_attribute("split.no", TNSR_U16, &numbers[0]),
                                     number_attribute("split.count", TNSR_U16, &numbers[1]),
                                     number_attribute("split.tensors.count", TNSR_I32, &w->count)};
    const int count = writer->is_split ? COUNT_OF(keys) : 0;
    TRY(gguf_put_integer(header, (index == 0 ? w->metadata.count : 0) + count, 8, error));
    if (index == 0) {
        TRY(spool_reserve(header, FIXED_HEADER + w->keys->size, error));
        TRY(bytes_copy(&header->bytes, FIXED_HEADER, &w->keys->bytes, 0, w->keys->size, error));
    }
    for (int i = 0; i < count; i++)
        TRY(gguf_put_attribute(header, &keys[i], error));
    return TNSR_OK;
}

/* Writes its header and the old tensors, and gives the new ones their places. */
static tnsr_status begin_part(struct writer *writer, int index, struct arena *scratch,
                              tnsr_error *error)
{
    const struct gguf_writer *w = writer->state;
    const struct part *part = &w->parts[index];
    struct bytes *file = part->file == writer->file ? writer->bytes : &part->file->bytes;
    struct piece *first = w->pieces + part->first, *end = first + part->count;
    struct spool *header;
    int64_t data = 0;
    TRY(spool_create(&header, scratch, 4 * MIB, error));
    TRY(spool_append(header, "GGUF\3\0\0\0", 8, error));
    TRY(gguf_put_integer(header, part->count, 8, error));
    TRY(put_keys(writer, index, header, error));
    for (struct piece *piece = first; piece < end; piece++) {
        piece->offset = data;
        data += round_up(piece->bytes, alignment_of(w, index));
        TRY(put_listing(header, piece, error));
    }
    const int64_t start = round_up(header->size, alignment_of(w, index));
    TRY(outfile_reserve(part->file, start + data, error));
    TRY(file->write(file, start + data - 1, "", 1, error));
    TRY(bytes_copy(file, 0, &header->bytes, 0, header->size, error));
    for (struct piece *piece = first; piece < end; piece++) {
        piece->file = file;
        piece->offset += start;
        if (piece->index < 0)
            TRY(bytes_copy(file, piece->offset, &writer->old->input->bytes, piece->entry->location,
                           piece->bytes, error));
    }
    return TNSR_OK;
}

tnsr_status gguf_begin(struct writer *writer, tnsr_error *error)
{
    struct gguf_writer *w = writer->state = ARENA_NEW(writer->arena, struct gguf_writer, 1);
    TRY_ALLOC(w, error);
    if (checkpoint_count_splits(writer->file->path) > 1)
        return with_hint(
            fail_usage(error, "%s: that is the name of one part of a model", writer->file->path),
            error, "write the whole to NAME.gguf; --max-file-size splits it");
    TRY(list_pieces(writer, error));
    TRY(merge_metadata(writer, error));
    TRY(encode_metadata(writer, error));
    TRY(divide(writer, error));
    TRY(open_parts(writer, error));
    for (int i = 0; i < w->part_count; i++) {
        struct arena scratch = {0};
        const tnsr_status status = begin_part(writer, i, &scratch, error);
        arena_free(&scratch);
        TRY(status);
    }
    return TNSR_OK;
}

tnsr_status gguf_create_store(struct writer *writer, int index, struct arena *arena,
                              struct store **store, tnsr_error *error)
{
    const struct piece *piece = ((const struct gguf_writer *)writer->state)->of_entries[index];
    return flat_store_open(store, arena, (struct flat_layout){piece->file, piece->offset},
                           piece->entry->dtype, SHAPE_OF(&piece->entry->shape), error);
}

/* The format has no links, so an alias is a copy. */
tnsr_status gguf_end(struct writer *writer, tnsr_error *error)
{
    const struct gguf_writer *w = writer->state;
    for (const struct piece *piece = w->pieces; piece < w->pieces + w->count; piece++) {
        const struct piece *own = piece->index < 0 ? piece : w->of_entries[piece->index];
        if (own != piece)
            TRY(bytes_copy(piece->file, piece->offset, own->file, own->offset, piece->bytes,
                           error));
    }
    return TNSR_OK;
}

/* No reader takes a model whose first part is missing. So an old one goes first, and the new one
 * comes last, under a lock that keeps two writers' parts from mixing. */
tnsr_status gguf_publish(struct writer *writer, tnsr_error *error)
{
    const struct gguf_writer *w = writer->state;
    const struct outfile *first = w->parts[0].file;
    const char *lock_name = arena_printf(writer->arena, "%s.parts", first->path);
    struct outfile *lock;
    TRY_ALLOC(lock_name, error);
    TRY(outfile_claim_folder(&lock, writer->arena, lock_name, writer->timeout, error));
    TRY(check_part(writer, first->path, error));
    for (int i = 0; first->exists && i < w->part_count; i++)
        if (fsync(w->parts[i].file->bytes.fd) != 0)
            return fail_errno(error, w->parts[i].file->path);
    if (unlink(first->target) != 0 && errno != ENOENT)
        return fail_errno(error, first->path);
    for (int i = w->part_count - 1; i >= 0; i--) {
        const tnsr_status status = outfile_publish(w->parts[i].file, writer->sync, NULL, error);
        for (int k = i; status != TNSR_OK && k < w->part_count; k++)
            unlink(w->parts[k].file->target);
        TRY(status);
    }
    return TNSR_OK;
}
