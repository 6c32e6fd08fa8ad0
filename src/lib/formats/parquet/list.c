/* Lists a Parquet file's columns as they are asked for, since a listing may have to read one. */
#include "base/text.h"
#include "container/columns.h"
#include "formats/parquet/parquet.h"

static tnsr_status parquet_open(struct container *container, tnsr_error *error)
{
    struct parquet_file *file = container->state =
        ARENA_NEW(container->input->arena, struct parquet_file, 1);
    TRY_ALLOC(file, error);
    TRY(input_make_seekable(container->input, error));
    TRY(parquet_read_footer(container, error));
    for (int i = 0; i < file->count; i++) {
        const char *name = file->columns[i].name;
        void **place = table_place(&file->by_name, container->input->arena, name, strlen(name));
        TRY_ALLOC(place, error);
        if (*place)
            return fail_data(error, "%s: two columns are named '%s'", container->input->path, name);
        *place = &file->columns[i];
    }
    return TNSR_OK;
}

static tnsr_status describe(struct container *container, const struct column *column,
                            struct tensor_entry *entry, tnsr_error *error)
{
    const int64_t rows = ((const struct parquet_file *)container->state)->rows;
    const char *codec = NULL;
    for (int i = 0; i < column->chunk_count && !codec; i++)
        codec = parquet_unread_codec(column->chunks[i].codec);
    entry->format_data = ARENA_COPY(container->arena, (struct column_layout){column});
    TRY_ALLOC(entry->format_data, error);
    TRY(extents_keep(&entry->shape, container->arena, &(struct shape){1, {rows}}, error));
    if (column->type.physical > TYPE_FIXED_BYTES || !column_dtype(&column->type, &entry->dtype)) {
        const bool is_text =
            column->type.physical >= TYPE_BYTE_ARRAY && column->type.logical != LOGICAL_DECIMAL;
        entry->dtype = TNSR_U8;
        entry->unsupported = (struct entry_unsupported){
            is_text ? "text or bytes" : "numbers of a type that tnsr does not read",
            .is_fault = !is_text, .is_native = true};
        return TNSR_OK;
    }
    /* A copy is compressed unless the column is not, whatever the codec was. */
    static const struct filter zstd = {FILTER_ZSTD, "zstd", 1, {3}},
                               gzip = {FILTER_GZIP, "gzip", 1, {4}},
                               snappy = {FILTER_ZSTD, "snappy", 1, {1}},
                               lz4 = {FILTER_ZSTD, "lz4", 1, {1}};
    static const struct filter *const filters[] = {NULL, &snappy, &gzip, NULL,
                                                   NULL, &lz4,    &zstd, &lz4};
    if (!codec && column->chunk_count && filters[column->chunks->codec]) {
        entry->storage.filters = filters[column->chunks->codec];
        entry->storage.filter_count = 1;
    }
    if (!codec)
        return parquet_survey(container, column, entry, error);
    entry->unsupported.hint = "write it with snappy, gzip, zstd or LZ4";
    return entry_refuse(entry, container->arena, error, "it is compressed by %s", codec);
}

static tnsr_status list_column(struct container *container, struct column *column,
                               tnsr_error *error)
{
    struct tensor_entry *entry = column->entry;
    if (!entry) {
        TRY(container_make_entry(container, column->name, &entry, error));
        TRY(describe(container, column, entry, error));
        column->entry = entry;
    }
    TRY_ALLOC(ARENA_GROW(container->arena, container->entries, container->count), error);
    container->entries[container->count++] = entry;
    return TNSR_OK;
}

/* The fields of a struct are a group. */
static tnsr_status parquet_scan(struct container *container, const char *name, tnsr_error *error)
{
    const struct parquet_file *file = container->state;
    name = name ? name_without_slash(name) : "";
    const size_t length = strlen(name);
    struct column *named = table_find(&file->by_name, name, length);
    container->count = 0;
    if (named)
        return list_column(container, named, error);
    for (struct column *column = file->columns; column < file->columns + file->count; column++)
        if (length == 0 || (text_starts_with(column->name, name) &&
                            (column->name[length] == '/' || name[length - 1] == '/')))
            TRY(list_column(container, column, error));
    return TNSR_OK;
}

static tnsr_status parquet_decompose(struct container *container, const struct tensor_entry *entry,
                                     struct decomposition *d, tnsr_error *error)
{
    const struct column *column = ((const struct column_layout *)entry->format_data)->column;
    for (const struct column_chunk *chunk = column->chunks;
         chunk < column->chunks + column->chunk_count; chunk++)
        TRY(decomposition_emit_range(d, &container->input->bytes, chunk->start,
                                     chunk->end - chunk->start, error));
    return decomposition_end_stored(d, error);
}

static tnsr_status parquet_check_overwrite(const struct container *container, bool updates,
                                           bool force, tnsr_error *error)
{
    (void)force;
    if (!updates)
        return TNSR_OK;
    return with_hint(
        fail_usage(error, "%s: a Parquet file is written only whole", container->input->path),
        error, "give all the columns at once: tnsr convert OLD NAME=NEW -o FILE");
}

static tnsr_status parquet_probe(struct input *input, enum signature_match *signature,
                                 tnsr_error *error)
{
    (void)error;
    /* A table's header may begin so too, but it has no NUL, with which Thrift ends a struct. */
    const bool matches =
        (input_starts_with(input, PARQUET_MAGIC, 4) || input_starts_with(input, "PARE", 4)) &&
        memchr(input->head, 0, (size_t)input->head_size);
    *signature = matches ? SIGNATURE_SHORT : SIGNATURE_NONE;
    return TNSR_OK;
}

const struct format format_parquet = {.name = "parquet",
                                      .title = "a Parquet file",
                                      .extensions = ".parquet",
                                      .is_container = true,
                                      .has_columns = true,
                                      .can = {.codecs = {FILTER_ZSTD, FILTER_GZIP},
                                              .default_codec = FILTER_ZSTD,
                                              .holds_more = true,
                                              .holds_datetime64 = true,
                                              .keeps_order = true},
                                      .probe = parquet_probe,
                                      .open = parquet_open,
                                      .scan = parquet_scan,
                                      .find_field = columns_find,
                                      .open_store = parquet_open_store,
                                      .decompose = parquet_decompose,
                                      .begin = parquet_begin,
                                      .create_store = parquet_create_store,
                                      .end = parquet_end,
                                      .stored_dtype = parquet_stored_dtype,
                                      .check_overwrite = parquet_check_overwrite};
