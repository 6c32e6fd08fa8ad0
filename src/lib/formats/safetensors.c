/* safetensors: a length, a JSON header, and the tensors' bytes with no gaps. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/sizes.h"
#include "base/text.h"
#include "container/format.h"

enum { MAX_HEADER = 100 * 1000 * 1000 }; /* the format's own limit */

#define METADATA "__metadata__"

static const char *const type_names[DTYPE_COUNT] = {
    [TNSR_BOOL] = "BOOL",      [TNSR_I8] = "I8",          [TNSR_I16] = "I16",
    [TNSR_I32] = "I32",        [TNSR_I64] = "I64",        [TNSR_U8] = "U8",
    [TNSR_U16] = "U16",        [TNSR_U32] = "U32",        [TNSR_U64] = "U64",
    [TNSR_F16] = "F16",        [TNSR_BF16] = "BF16",      [TNSR_F32] = "F32",
    [TNSR_F64] = "F64",        [TNSR_F8E4M3] = "F8_E4M3", [TNSR_F8E5M2] = "F8_E5M2",
    [TNSR_F8E8M0] = "F8_E8M0", [TNSR_C64] = "C64",        [TNSR_F4E2M1] = "F4"};

/* A tensor's place, in a file that was read or one that is being written. */
struct piece {
    const char *name, *type;
    const struct tensor_entry *entry;
    int64_t offset, bytes;
    int order; /* among the pieces, before they are sorted */
    bool is_old;
};

struct pieces {
    struct piece *items;
    int count;
};

static bool read_integers(const cJSON *array, int64_t *values, int most, int *count)
{
    *count = 0;
    for (const cJSON *item = cJSON_IsArray(array) ? array->child : NULL; item; item = item->next) {
        if (*count == most || !cJSON_IsNumber(item) ||
            !(item->valuedouble >= 0 && item->valuedouble < 0x1p53))
            return false;
        values[*count] = (int64_t)item->valuedouble;
        if ((double)values[(*count)++] != item->valuedouble)
            return false;
    }
    return cJSON_IsArray(array);
}

static tnsr_status type_tensor(struct container *container, struct tensor_entry *entry,
                               const char *type, struct piece *piece, tnsr_error *error)
{
    for (int i = 0; i < DTYPE_COUNT; i++) {
        if (!type_names[i] || strcmp(type, type_names[i]) != 0)
            continue;
        piece->type = type_names[entry->dtype = (tnsr_dtype)i];
        if (dtype_packed_bytes(entry->dtype, ELEMENT_COUNT(&entry->shape)) == piece->bytes)
            return TNSR_OK;
        return fail_data(error, "%s: tensor '%s' has %" PRId64 " bytes, which do not fit %s %s",
                         container->input->path, entry->name, piece->bytes, type,
                         SHAPE_TEXT(&entry->shape));
    }
    entry->unsupported.is_fault = true;
    piece->type = arena_printf(container->arena, "%s", type);
    TRY_ALLOC(piece->type, error);
    entry->unsupported.reason = arena_printf(container->arena, "unknown dtype %s", type);
    TRY_ALLOC(entry->unsupported.reason, error);
    return TNSR_OK;
}

static tnsr_status list_tensor(struct container *container, const char *key, const cJSON *item,
                               int64_t data_start, tnsr_error *error)
{
    const char *path = container->input->path,
               *name = arena_text(container->arena, key, (int64_t)strlen(key));
    const char *type = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(item, "dtype"));
    struct pieces *pieces = container->state;
    struct tensor_entry *entry;
    struct shape shape;
    int64_t range[2];
    int bounds;
    TRY_ALLOC(name, error);
    TRY(container_add(container, name, &entry, error));
    if (!type ||
        !read_integers(cJSON_GetObjectItemCaseSensitive(item, "data_offsets"), range, 2, &bounds) ||
        bounds != 2 || range[0] > range[1] ||
        !read_integers(cJSON_GetObjectItemCaseSensitive(item, "shape"), shape.dims, TNSR_MAX_RANK,
                       &shape.rank) ||
        shape_check(&shape, TNSR_ERROR_DATA, NULL) != TNSR_OK)
        return fail_data(error,
                         "%s: tensor '%s' has a bad dtype, shape or offsets, or a rank above %d",
                         path, name, TNSR_MAX_RANK);
    TRY(container_check_end(container, entry, data_start + range[1], error));
    TRY(extents_keep(&entry->shape, container->arena, &shape, error));
    entry->location = data_start + range[0];
    struct piece *piece = &pieces->items[pieces->count++];
    *piece = (struct piece){.name = name,
                            .entry = entry,
                            .offset = entry->location,
                            .bytes = range[1] - range[0],
                            .is_old = true};
    return type_tensor(container, entry, type, piece, error);
}

static tnsr_status list_metadata(struct container *container, const cJSON *metadata,
                                 tnsr_error *error)
{
    struct arena *arena = container->arena;
    struct group root = {.name = "/"};
    for (cJSON *item = cJSON_IsObject(metadata) ? metadata->child : NULL; item; item = item->next) {
        if (!cJSON_IsString(item))
            continue;
        const struct attribute attribute = {.name = arena_printf(arena, "%s", item->string),
                                            .texts = ARENA_NEW(arena, const char *, 1)};
        TRY_ALLOC(attribute.name && attribute.texts, error);
        *attribute.texts = arena_printf(arena, "%s", item->valuestring);
        TRY_ALLOC(*attribute.texts && attributes_add(&root.attributes, arena, &attribute), error);
    }
    return container_add_group(container, root, error);
}

struct listing {
    struct container *container;
    int64_t data_start;
};

/* A header may have a million members. */
static tnsr_status list_member(void *context, const char *key, const cJSON *value,
                               tnsr_error *error)
{
    const struct listing *listing = context;
    if (strcmp(key, METADATA) == 0)
        return list_metadata(listing->container, value, error);
    return list_tensor(listing->container, key, value, listing->data_start, error);
}

static int64_t count_marks(const char *at, const char *end, const char *mark)
{
    int64_t count = 0;
    for (; (at = memmem(at, (size_t)(end - at), mark, strlen(mark))); at++)
        count++;
    return count;
}

static tnsr_status read_header(struct container *container, char *text, int64_t length,
                               tnsr_error *error)
{
    struct input *input = container->input;
    text[length] = '\0';
    TRY(input->bytes.read(&input->bytes, 8, text, length, error));
    TRY(container_check_count(container, count_marks(text, text + length, "\"data_offsets\""),
                              error));
    struct pieces *pieces = container->state = ARENA_NEW(input->arena, struct pieces, 1);
    TRY_ALLOC(pieces, error);
    const int64_t most = min64(count_marks(text, text + length, "{"), CONTAINER_MAX_ENTRIES);
    pieces->items = ARENA_NEW(input->arena, struct piece, most);
    TRY_ALLOC(pieces->items, error);
    bool is_valid;
    TRY(json_visit_members(text, text + length, list_member,
                           &(struct listing){container, 8 + length}, &is_valid, error));
    return is_valid ? TNSR_OK
                    : fail_data(error, "%s: the safetensors header is not valid JSON", input->path);
}

static int by_offset(const void *left, const void *right)
{
    const struct piece *a = left, *b = right;
    return a->offset != b->offset ? (a->offset > b->offset) - (a->offset < b->offset)
                                  : (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

static tnsr_status check_distinct(struct container *container, tnsr_error *error)
{
    struct pieces *pieces = container->state;
    qsort(pieces->items, (size_t)pieces->count, sizeof *pieces->items, by_offset);
    for (int i = 0; i < pieces->count; i++) {
        const struct piece *piece = &pieces->items[i];
        if (i > 0 && piece->bytes > 0 && piece[-1].offset + piece[-1].bytes > piece->offset)
            return fail_data(error, "%s: tensors '%s' and '%s' overlap", container->input->path,
                             piece[-1].name, piece->name);
    }
    return container_check_names(container, error);
}

static tnsr_status safetensors_open(struct container *container, tnsr_error *error)
{
    struct input *input = container->input;
    uint64_t length;
    TRY(input_make_seekable(input, error));
    TRY(input->bytes.read(&input->bytes, 0, &length, 8, error));
    if (length > MAX_HEADER)
        return fail_data(error, "%s: its header of %" PRIu64 " bytes is past the limit of %d",
                         input->path, length, MAX_HEADER);
    if (8 + (int64_t)length > input->size)
        return fail_data(error,
                         "%s: truncated: it has %" PRId64 " bytes, but its header needs %" PRIu64,
                         input->path, input->size, 8 + length);
    char *text = malloc(length + 1);
    TRY_ALLOC(text, error);
    const tnsr_status status = read_header(container, text, (int64_t)length, error);
    free(text);
    TRY(status);
    return check_distinct(container, error);
}

static tnsr_status safetensors_open_store(struct container *container,
                                          const struct tensor_entry *entry, struct arena *arena,
                                          struct store **store, tnsr_error *error)
{
    return flat_store_open(
        store, arena,
        (struct flat_layout){&container->input->bytes, entry->location, .packed = true},
        entry->dtype, SHAPE_OF(&entry->shape), error);
}

static tnsr_status safetensors_decompose(struct container *container,
                                         const struct tensor_entry *entry, struct decomposition *d,
                                         tnsr_error *error)
{
    const struct pieces *pieces = container->state;
    const struct piece *piece = pieces->items;
    while (strcmp(piece->name, entry->name) != 0)
        piece++;
    TRY(decomposition_emit(d, piece->type, (int64_t)strlen(piece->type) + 1, error));
    TRY(decomposition_emit(d, entry->shape.dims,
                           entry->shape.rank * (int64_t)sizeof *entry->shape.dims, error));
    TRY(decomposition_emit_range(d, &container->input->bytes, piece->offset, piece->bytes, error));
    return decomposition_end_stored(d, error);
}

static tnsr_status add_piece(struct writer *writer, struct piece piece, tnsr_error *error)
{
    struct pieces *pieces = writer->state;
    if (!piece.type)
        return with_hint(fail_usage(error, "%s: safetensors cannot hold '%s', which is %s",
                                    writer->file->path, piece.name, dtype_name(piece.entry->dtype)),
                         error, "give another --dtype, or write .npz or .h5");
    const struct extents *shape = &piece.entry->shape;
    if (!piece.is_old && dtype_is_packed(piece.entry->dtype) &&
        (shape->rank == 0 || shape->dims[shape->rank - 1] % 2))
        return fail_usage(
            error,
            "%s: safetensors cannot hold '%s', of shape %s: the last axis of %s must be even",
            writer->file->path, piece.name, SHAPE_TEXT(shape), dtype_name(piece.entry->dtype));
    if (strcmp(piece.name, METADATA) == 0 || !text_is_utf8(piece.name))
        return fail_usage(error, "%s: safetensors cannot hold the name '%s'", writer->file->path,
                          piece.name);
    piece.order = pieces->count;
    pieces->items[pieces->count++] = piece;
    return TNSR_OK;
}

/* Wide elements go first, so that every tensor is aligned without the gaps that the format bans. */
static int by_alignment(const void *left, const void *right)
{
    const struct piece *a = left, *b = right;
    const int wider = dtype_size(b->entry->dtype) - dtype_size(a->entry->dtype);
    return wider ? wider : a->order - b->order;
}

static tnsr_status collect_pieces(struct writer *writer, tnsr_error *error)
{
    struct pieces *pieces = writer->state = ARENA_NEW(writer->arena, struct pieces, 1);
    TRY_ALLOC(pieces, error);
    const struct pieces *old = writer->old ? writer->old->state : NULL;
    int64_t most = old ? old->count : 0;
    for (int i = 0; i < writer->count; i++)
        most += 1 + writer->entries[i]->alias_count;
    pieces->items = ARENA_NEW(writer->arena, struct piece, most);
    TRY_ALLOC(pieces->items, error);
    for (int i = 0; old && i < old->count; i++)
        if (!writer_replaces(writer, old->items[i].name))
            TRY(add_piece(writer, old->items[i], error));
    for (int i = 0; i < writer->count; i++) {
        const struct tensor_entry *entry = writer->entries[i];
        const int64_t bytes = dtype_packed_bytes(entry->dtype, ELEMENT_COUNT(&entry->shape));
        for (int name = 0; name <= entry->alias_count; name++)
            TRY(add_piece(writer,
                          (struct piece){.name = entry_name(entry, name),
                                         .type = type_names[entry->dtype],
                                         .entry = entry,
                                         .bytes = bytes},
                          error));
    }
    qsort(pieces->items, (size_t)pieces->count, sizeof *pieces->items, by_alignment);
    return writer_check_count(writer, pieces->count, error);
}

/* What is there first stays, and only text can be metadata. */
static bool add_metadata(cJSON *header, const struct group *groups, int count,
                         struct names withdrawn)
{
    for (int g = 0; g < count; g++) {
        for (int i = 0; !*name_without_slash(groups[g].name) && i < groups[g].attributes.count;
             i++) {
            const char *name = groups[g].attributes.items[i].name,
                       *text = attributes_text(&groups[g].attributes, name);
            cJSON *metadata = cJSON_GetObjectItemCaseSensitive(header, METADATA);
            if (!text || names_find(withdrawn, name) >= 0 || !text_is_utf8(text) ||
                !text_is_utf8(name) || cJSON_GetObjectItemCaseSensitive(metadata, name))
                continue;
            if (!metadata)
                metadata = cJSON_AddObjectToObject(header, METADATA);
            if (!metadata)
                return false;
            if (!cJSON_AddStringToObject(metadata, name, text))
                return false;
        }
    }
    return true;
}

/* The header's text, which goes to the file in pieces. */
struct header {
    struct bytes *out;
    int64_t written, waiting;
    char text[32 * 1024];
};

static tnsr_status flush_header(struct header *header, tnsr_error *error)
{
    TRY(header->out->write(header->out, 8 + header->written, header->text, header->waiting, error));
    header->written += header->waiting;
    header->waiting = 0;
    return TNSR_OK;
}

static tnsr_status put_text(struct header *header, const char *text, int64_t length,
                            tnsr_error *error)
{
    for (int64_t taken; length > 0; text += taken, length -= taken) {
        taken = min64(length, (int64_t)sizeof header->text - header->waiting);
        copy_bytes(header->text + header->waiting, text, taken);
        header->waiting += taken;
        if (header->waiting == sizeof header->text)
            TRY(flush_header(header, error));
    }
    return TNSR_OK;
}

/* Adds an object's members to the header's, if it could be made, and frees it. */
static tnsr_status put_members(struct header *header, cJSON *object, bool is_made,
                               tnsr_error *error)
{
    char *text = is_made ? cJSON_PrintUnformatted(object) : NULL;
    cJSON_Delete(object);
    TRY_ALLOC(text, error);
    const int64_t length = (int64_t)strlen(text) - 1;
    text[0] = header->written + header->waiting > 0 ? ',' : '{';
    const tnsr_status status = length > 1 ? put_text(header, text, length, error) : TNSR_OK;
    cJSON_free(text);
    return status;
}

static tnsr_status write_header(struct writer *writer, int64_t *length, tnsr_error *error)
{
    const struct pieces *pieces = writer->state;
    struct header header = {.out = writer->bytes};
    cJSON *object = cJSON_CreateObject();
    TRY(put_members(
        &header, object,
        object &&
            (!writer->old || add_metadata(object, writer->old->groups, writer->old->group_count,
                                          writer->withdrawn)) &&
            add_metadata(object, writer->groups, writer->group_count, (struct names){0}),
        error));
    int64_t range[2] = {0};
    for (const struct piece *piece = pieces->items; piece < pieces->items + pieces->count;
         piece++) {
        range[0] = range[1];
        range[1] += piece->bytes;
        cJSON *item = cJSON_AddObjectToObject(object = cJSON_CreateObject(), piece->name);
        TRY(put_members(&header, object,
                        item && cJSON_AddStringToObject(item, "dtype", piece->type) &&
                            cJSON_AddRawToObject(item, "shape", SHAPE_TEXT(&piece->entry->shape)) &&
                            cJSON_AddRawToObject(item, "data_offsets", dims_format(2, range).text),
                        error));
    }
    const int64_t used = header.written + header.waiting;
    *length = round_up(used + 1, 8);
    if (*length > MAX_HEADER)
        return fail_data(error, "%s: its header would pass the format's limit of %d bytes",
                         writer->file->path, MAX_HEADER);
    TRY(put_text(&header, "}       ", *length - used, error));
    TRY(flush_header(&header, error));
    return writer->bytes->write(writer->bytes, 0, length, 8, error);
}

static tnsr_status safetensors_begin(struct writer *writer, tnsr_error *error)
{
    int64_t length;
    TRY(collect_pieces(writer, error));
    TRY(write_header(writer, &length, error));
    struct bytes *out = writer->bytes;
    const struct pieces *pieces = writer->state;
    int64_t offset = 8 + length;
    for (struct piece *piece = pieces->items; piece < pieces->items + pieces->count; piece++) {
        if (piece->is_old)
            TRY(bytes_copy(out, offset, &writer->old->input->bytes, piece->offset, piece->bytes,
                           error));
        else if (piece->name == piece->entry->name)
            ((struct tensor_entry *)piece->entry)->location = offset;
        piece->offset = offset;
        offset += piece->bytes;
    }
    return outfile_reserve(writer->file, offset, error);
}

static tnsr_status safetensors_create_store(struct writer *writer, int index, struct arena *arena,
                                            struct store **store, tnsr_error *error)
{
    const struct tensor_entry *entry = writer->entries[index];
    return flat_store_open(
        store, arena,
        (struct flat_layout){writer->bytes, entry->location, .packed = true, .writes = true},
        entry->dtype, SHAPE_OF(&entry->shape), error);
}

/* The format has no links, so an alias is a copy. */
static tnsr_status safetensors_end(struct writer *writer, tnsr_error *error)
{
    const struct pieces *pieces = writer->state;
    for (const struct piece *piece = pieces->items; piece < pieces->items + pieces->count; piece++)
        if (piece->name != piece->entry->name)
            TRY(bytes_copy(writer->bytes, piece->offset, writer->bytes, piece->entry->location,
                           piece->bytes, error));
    return TNSR_OK;
}

/* Its header is an 8-byte length, far below 4 GiB, and then a JSON object. */
static tnsr_status safetensors_probe(struct input *input, enum signature_match *signature,
                                     tnsr_error *error)
{
    (void)error;
    const bool matches = input->head_size >= 10 && memcmp(input->head + 4, "\0\0\0\0{", 5) == 0 &&
                         input->head[9] && strchr("\"} \t\r\n", input->head[9]);
    *signature = matches ? SIGNATURE_LONG : SIGNATURE_NONE;
    return TNSR_OK;
}

const struct format format_safetensors = {.name = "safetensors",
                                          .title = "a safetensors file",
                                          .extensions = ".safetensors",
                                          .is_model = true,
                                          .can.metadata = METADATA_OF_TEXT,
                                          .probe = safetensors_probe,
                                          .is_container = true,
                                          .seeks = true,
                                          .open = safetensors_open,
                                          .open_store = safetensors_open_store,
                                          .decompose = safetensors_decompose,
                                          .begin = safetensors_begin,
                                          .create_store = safetensors_create_store,
                                          .end = safetensors_end};
