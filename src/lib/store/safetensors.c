/* safetensors: a length, a JSON header, and the tensors' bytes with no gaps. */
#include <cjson/cJSON.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "store/format.h"

enum { MAX_HEADER = 100 * 1000 * 1000 }; /* the format's own limit */

#define METADATA "__metadata__"

static const char *const type_names[DTYPE_COUNT] = {
    [TNSR_BOOL] = "BOOL",      [TNSR_I8] = "I8",          [TNSR_I16] = "I16",
    [TNSR_I32] = "I32",        [TNSR_I64] = "I64",        [TNSR_U8] = "U8",
    [TNSR_U16] = "U16",        [TNSR_U32] = "U32",        [TNSR_U64] = "U64",
    [TNSR_F16] = "F16",        [TNSR_BF16] = "BF16",      [TNSR_F32] = "F32",
    [TNSR_F64] = "F64",        [TNSR_F8E4M3] = "F8_E4M3", [TNSR_F8E5M2] = "F8_E5M2",
    [TNSR_F8E8M0] = "F8_E8M0", [TNSR_C64] = "C64"};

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

static void delete_json(void *json)
{
    cJSON_Delete(json);
}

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

static tnsr_status list_tensor(struct container *container, const cJSON *item, int64_t data_start,
                               tnsr_error *error)
{
    const char *path = container->input->path;
    const char *type = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(item, "dtype"));
    struct pieces *pieces = container->state;
    struct tensor_entry *entry;
    int64_t range[2];
    int bounds;
    TRY(container_add(container, item->string, &entry, error));
    if (!type ||
        !read_integers(cJSON_GetObjectItemCaseSensitive(item, "data_offsets"), range, 2, &bounds) ||
        bounds != 2 || range[0] > range[1] ||
        !read_integers(cJSON_GetObjectItemCaseSensitive(item, "shape"), entry->shape.dims,
                       TNSR_MAX_RANK, &entry->shape.rank) ||
        shape_check(&entry->shape, TNSR_ERROR_DATA, NULL) != TNSR_OK)
        return fail_data(error,
                         "%s: tensor '%s' has a bad dtype, shape or offsets, or a rank above %d",
                         path, item->string, TNSR_MAX_RANK);
    if (data_start + range[1] > container->input->size)
        return fail_data(error, "%s: truncated: it has %" PRId64 " bytes, but '%s' needs %" PRId64,
                         path, container->input->size, item->string, data_start + range[1]);
    entry->location = data_start + range[0];
    pieces->items[pieces->count++] = (struct piece){
        entry->name, type, entry, entry->location, range[1] - range[0], .is_old = true};
    for (int i = 0; i < DTYPE_COUNT; i++) {
        if (!type_names[i] || strcmp(type, type_names[i]) != 0)
            continue;
        entry->dtype = (tnsr_dtype)i;
        if (dtype_packed_bytes(entry->dtype, shape_count(&entry->shape)) == range[1] - range[0])
            return TNSR_OK;
        return fail_data(error, "%s: tensor '%s' has %" PRId64 " bytes, which do not fit %s %s",
                         path, item->string, range[1] - range[0], type, SHAPE_TEXT(&entry->shape));
    }
    entry->is_fault = true;
    TRY_ALLOC(entry->unsupported = arena_printf(container->arena, "unknown dtype %s", type), error);
    return TNSR_OK;
}

static tnsr_status list_metadata(struct container *container, const cJSON *metadata,
                                 tnsr_error *error)
{
    struct group root = {.name = "/"};
    for (cJSON *item = cJSON_IsObject(metadata) ? metadata->child : NULL; item; item = item->next) {
        const struct attribute attribute = {item->string,
                                            .texts = (const char **)&item->valuestring};
        if (cJSON_IsString(item))
            TRY_ALLOC(attributes_add(&root.attributes, container->arena, &attribute), error);
    }
    return container_add_group(container, root, error);
}

/* Before the header is parsed, which takes ten times its size in memory. */
static int64_t count_tensors(const char *header)
{
    int64_t count = 0;
    while ((header = strchr(header, '"')))
        count += text_starts_with(header++, "\"data_offsets\"");
    return count;
}

static tnsr_status read_header(struct container *container, cJSON **header, int64_t *data_start,
                               tnsr_error *error)
{
    struct input *input = container->input;
    uint64_t length;
    TRY(input_make_seekable(input, error));
    TRY(input->bytes.read(&input->bytes, 0, &length, 8, error));
    if (length > MAX_HEADER)
        return fail_data(error, "%s: its header of %" PRIu64 " bytes is past the limit of %d",
                         input->path, length, MAX_HEADER);
    *data_start = 8 + (int64_t)length;
    if (*data_start > input->size)
        return fail_data(error,
                         "%s: truncated: it has %" PRId64 " bytes, but its header needs %" PRId64,
                         input->path, input->size, *data_start);
    char *text = malloc(length + 1);
    TRY_ALLOC(text, error);
    text[length] = '\0';
    tnsr_status status = input->bytes.read(&input->bytes, 8, text, (int64_t)length, error);
    if (status == TNSR_OK)
        status = container_check_count(container, count_tensors(text), error);
    *header = status == TNSR_OK ? cJSON_ParseWithLength(text, length) : NULL;
    free(text);
    TRY(status);
    TRY(arena_defer(container->arena, delete_json, *header, error));
    return cJSON_IsObject(*header)
               ? TNSR_OK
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
    const char **names = ARENA_NEW(container->arena, const char *, pieces->count);
    TRY_ALLOC(names, error);
    qsort(pieces->items, (size_t)pieces->count, sizeof *pieces->items, by_offset);
    for (int i = 0; i < pieces->count; i++) {
        const struct piece *piece = &pieces->items[i];
        names[i] = piece->name;
        if (i > 0 && piece->bytes > 0 && piece[-1].offset + piece[-1].bytes > piece->offset)
            return fail_data(error, "%s: tensors '%s' and '%s' overlap", container->input->path,
                             piece[-1].name, piece->name);
    }
    const char *repeat = names_find_repeat(names, pieces->count);
    return repeat
               ? fail_data(error, "%s: two tensors are named '%s'", container->input->path, repeat)
               : TNSR_OK;
}

static tnsr_status safetensors_open(struct container *container, tnsr_error *error)
{
    cJSON *header;
    int64_t data_start;
    TRY(read_header(container, &header, &data_start, error));
    struct pieces *pieces = container->state = ARENA_NEW(container->arena, struct pieces, 1);
    TRY_ALLOC(pieces, error);
    TRY_ALLOC(pieces->items = ARENA_NEW(container->arena, struct piece, cJSON_GetArraySize(header)),
              error);
    for (const cJSON *item = header->child; item; item = item->next)
        TRY(strcmp(item->string, METADATA) == 0 ? list_metadata(container, item, error)
                                                : list_tensor(container, item, data_start, error));
    return check_distinct(container, error);
}

static tnsr_status safetensors_open_store(struct container *container,
                                          const struct tensor_entry *entry, struct arena *arena,
                                          struct store **store, tnsr_error *error)
{
    return flat_store_open(store, arena,
                           (struct flat_layout){&container->input->bytes, entry->location},
                           entry->dtype, &entry->shape, error);
}

static bool is_utf8(const char *text)
{
    while (*text && text_character_length(text))
        text += text_character_length(text);
    return *text == '\0';
}

static tnsr_status add_piece(struct writer *writer, struct piece piece, tnsr_error *error)
{
    struct pieces *pieces = writer->state;
    if (!piece.type)
        return with_hint(fail_usage(error, "%s: safetensors cannot hold '%s', which is %s",
                                    writer->file->path, piece.name, dtype_name(piece.entry->dtype)),
                         error, "give another --dtype, or write .npz or .h5");
    if (strcmp(piece.name, METADATA) == 0 || !is_utf8(piece.name))
        return fail_usage(error, "%s: safetensors cannot hold the name '%s'", writer->file->path,
                          piece.name);
    TRY_ALLOC(ARENA_GROW(writer->arena, pieces->items, pieces->count), error);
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
    for (int i = 0; old && i < old->count; i++)
        if (!writer_replaces(writer, old->items[i].name))
            TRY(add_piece(writer, old->items[i], error));
    for (int i = 0; i < writer->count; i++) {
        const struct tensor_entry *entry = writer->entries[i];
        const int64_t bytes = dtype_packed_bytes(entry->dtype, shape_count(&entry->shape));
        for (int name = 0; name <= entry->alias_count; name++)
            TRY(add_piece(writer,
                          (struct piece){entry_name(entry, name), type_names[entry->dtype], entry,
                                         .bytes = bytes},
                          error));
    }
    qsort(pieces->items, (size_t)pieces->count, sizeof *pieces->items, by_alignment);
    return TNSR_OK;
}

/* What is there first stays, and only text can be metadata. */
static bool add_metadata(cJSON *header, const struct group *groups, int count)
{
    for (int g = 0; g < count; g++) {
        for (int i = 0; !*name_without_slash(groups[g].name) && i < groups[g].attributes.count;
             i++) {
            const char *name = groups[g].attributes.items[i].name,
                       *text = attributes_text(&groups[g].attributes, name);
            cJSON *metadata = cJSON_GetObjectItemCaseSensitive(header, METADATA);
            if (!text || !is_utf8(text) || !is_utf8(name) ||
                cJSON_GetObjectItemCaseSensitive(metadata, name))
                continue;
            if (!metadata && !(metadata = cJSON_AddObjectToObject(header, METADATA)))
                return false;
            if (!cJSON_AddStringToObject(metadata, name, text))
                return false;
        }
    }
    return true;
}

static tnsr_status format_header(struct writer *writer, char **text, tnsr_error *error)
{
    const struct pieces *pieces = writer->state;
    cJSON *header = cJSON_CreateObject();
    bool made =
        header &&
        (!writer->old || add_metadata(header, writer->old->groups, writer->old->group_count)) &&
        add_metadata(header, writer->groups, writer->group_count);
    int64_t offset = 0;
    for (const struct piece *piece = pieces->items; made && piece < pieces->items + pieces->count;
         piece++) {
        const int64_t range[] = {offset, offset + piece->bytes};
        cJSON *item = cJSON_AddObjectToObject(header, piece->name);
        made = item && cJSON_AddStringToObject(item, "dtype", piece->type) &&
               cJSON_AddRawToObject(item, "shape", SHAPE_TEXT(&piece->entry->shape)) &&
               cJSON_AddRawToObject(item, "data_offsets", dims_format(2, range).text);
        offset = range[1];
    }
    *text = made ? cJSON_PrintUnformatted(header) : NULL;
    cJSON_Delete(header);
    TRY_ALLOC(*text, error);
    return arena_defer(writer->arena, cJSON_free, *text, error);
}

static tnsr_status safetensors_begin(struct writer *writer, tnsr_error *error)
{
    char *text;
    TRY(collect_pieces(writer, error));
    TRY(format_header(writer, &text, error));
    struct bytes *out = writer->bytes;
    const struct pieces *pieces = writer->state;
    const int64_t used = (int64_t)strlen(text), length = round_up(used, 8);
    int64_t offset = 8 + length;
    TRY(out->write(out, 0, &length, 8, error));
    TRY(out->write(out, 8, text, used, error));
    TRY(out->write(out, 8 + used, "        ", length - used, error));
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
    return flat_store_open(store, arena, (struct flat_layout){writer->bytes, entry->location},
                           entry->dtype, &entry->shape, error);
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

const struct format format_safetensors = {"safetensors",
                                          "a safetensors file",
                                          ".safetensors",
                                          .is_container = true,
                                          .has_signature = true,
                                          .open = safetensors_open,
                                          .open_store = safetensors_open_store,
                                          .begin = safetensors_begin,
                                          .create_store = safetensors_create_store,
                                          .end = safetensors_end};
