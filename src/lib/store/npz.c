/* .npz: a zip archive of .npy files. */
#include <inttypes.h>
#include <stdio.h>

#include "base/sizes.h"
#include "base/spool.h"
#include "base/text.h"
#include "store/npy.h"
#include "store/zip.h"

static const char not_npy[] = "not an .npy member";

struct archive {
    struct zip_window window;
    zip_t *zip;
    pthread_mutex_t lock; /* members share the archive's position */
    struct spool *spool;  /* libzip pulls the new members from here while it closes */
};

struct member_bytes {
    struct bytes bytes;
    struct archive *archive;
    zip_file_t *file;
    zip_stat_t stat;
};

static void close_member(void *object)
{
    struct member_bytes *member = object;
    pthread_mutex_lock(&member->archive->lock);
    if (member->file)
        libzip.zip_fclose(member->file);
    member->file = NULL;
    pthread_mutex_unlock(&member->archive->lock);
}

static tnsr_status pull(struct member_bytes *member, void *to, int64_t count, tnsr_error *error)
{
    const int64_t got = libzip.zip_fread(member->file, to, (zip_uint64_t)count);
    member->bytes.position += count;
    /* libzip compares the checksum only on a read past the end. */
    const bool at_end = member->bytes.position == (int64_t)member->stat.size;
    if (got == count && (!at_end || libzip.zip_fread(member->file, (char[1]){0}, 1) == 0))
        return TNSR_OK;
    return zip_window_fail(&member->archive->window, member->bytes.label,
                           got >= 0 && got < count ? "the member ends early"
                                                   : libzip.zip_file_strerror(member->file),
                           error);
}

static tnsr_status read_locked(struct member_bytes *member, int64_t offset, void *to, int64_t count,
                               tnsr_error *error)
{
    enum { PIECE = 64 * 1024 };
    struct archive *archive = member->archive;
    if (offset < member->bytes.position) {
        close_member(member);
        member->bytes.position = 0;
    }
    if (!member->file &&
        !(member->file = libzip.zip_fopen_index(archive->zip, member->stat.index, 0)))
        return zip_window_fail(&archive->window, member->bytes.label,
                               libzip.zip_strerror(archive->zip), error);
    if (member->stat.comp_method == ZIP_CM_STORE && offset > member->bytes.position + PIECE &&
        libzip.zip_fseek(member->file, offset, SEEK_SET) == 0)
        member->bytes.position = offset;
    char skipped[PIECE];
    while (member->bytes.position < offset)
        TRY(pull(member, skipped, min64(PIECE, offset - member->bytes.position), error));
    return pull(member, to, count, error);
}

static tnsr_status member_read(struct bytes *bytes, int64_t offset, void *to, int64_t count,
                               tnsr_error *error)
{
    struct member_bytes *member = (struct member_bytes *)bytes;
    pthread_mutex_lock(&member->archive->lock);
    const tnsr_status status = read_locked(member, offset, to, count, error);
    pthread_mutex_unlock(&member->archive->lock);
    return status;
}

static tnsr_status open_member(struct container *container, int64_t index, struct arena *arena,
                               struct member_bytes *member, tnsr_error *error)
{
    struct archive *archive = container->state;
    *member = (struct member_bytes){
        .bytes = {.read = member_read, .access = BYTES_FORWARD, .pace = PACE_OF_FILE},
        .archive = archive};
    if (libzip.zip_stat_index(archive->zip, (zip_uint64_t)index, ZIP_FL_ENC_RAW, &member->stat) !=
            0 ||
        !member->stat.name)
        return zip_window_fail(&archive->window, container->input->path,
                               libzip.zip_strerror(archive->zip), error);
    TRY_ALLOC(member->bytes.label =
                  arena_printf(arena, "%s:%s", container->input->path, member->stat.name),
              error);
    return TNSR_OK;
}

static tnsr_status list_member(struct container *container, struct member_bytes *member,
                               tnsr_error *error)
{
    const char *file = member->stat.name;
    if (text_ends_with(file, "/data.pkl"))
        return with_hint(fail_data(error, "%s: it is a PyTorch pickle, which tnsr does not read",
                                   container->input->path),
                         error, "save it as safetensors or .npy");
    if (text_ends_with(file, "/"))
        return TNSR_OK;
    struct tensor_entry *entry;
    const bool is_npy = text_ends_with(file, ".npy");
    const char *name = arena_text(container->arena, file, (int64_t)strlen(file) - (is_npy ? 4 : 0));
    TRY_ALLOC(name, error);
    TRY(container_add(container, name, &entry, error));
    entry->location = (int64_t)member->stat.index;
    if (member->stat.comp_method == ZIP_CM_DEFLATE) {
        static const struct filter deflate = {FILTER_GZIP, "gzip", 1, {6}};
        entry->filters = &deflate;
        entry->filter_count = 1;
    }
    char signature[6] = "";
    int64_t header_bytes, data_bytes;
    if (member->stat.size >= 6)
        TRY(member_read(&member->bytes, 0, signature, 6, error));
    if (memcmp(signature, "\x93NUMPY", 6) != 0) {
        entry->unsupported = not_npy;
        entry->is_native = true;
        return TNSR_OK;
    }
    TRY(npy_read_header(&member->bytes, container->arena, entry, &header_bytes, &data_bytes,
                        error));
    if (data_bytes >= 0 && (zip_uint64_t)(header_bytes + data_bytes) > member->stat.size)
        return fail_data(error, "%s: truncated: it has %" PRIu64 " bytes, but needs %" PRId64,
                         member->bytes.label, member->stat.size, header_bytes + data_bytes);
    return TNSR_OK;
}

static tnsr_status open_archive(struct archive **out, struct arena *arena, struct zip_window window,
                                const char *label, tnsr_error *error)
{
    struct archive *archive = *out = ARENA_NEW(arena, struct archive, 1);
    TRY_ALLOC(archive, error);
    *archive = (struct archive){window, .lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};
    return zip_window_open(&archive->window, label, arena, &archive->zip, error);
}

static tnsr_status npz_open(struct container *container, tnsr_error *error)
{
    struct input *input = container->input;
    struct archive *archive;
    TRY(input_make_seekable(input, error));
    TRY(open_archive(&archive, input->arena,
                     (struct zip_window){&input->bytes, .size = input->size}, input->path, error));
    container->state = archive;
    TRY(container_check_count(container, libzip.zip_get_num_entries(archive->zip, 0), error));
    for (int64_t i = 0; i < libzip.zip_get_num_entries(archive->zip, 0); i++) {
        struct member_bytes member;
        TRY(open_member(container, i, input->arena, &member, error));
        const tnsr_status status = list_member(container, &member, error);
        close_member(&member);
        TRY(status);
    }
    for (int i = 0; i < container->count; i++)
        if (container->entries[i]->unsupported != not_npy)
            return TNSR_OK;
    if (container->count == 0)
        return TNSR_OK;
    error_set(error, TNSR_ERROR_DATA, "%s: it is a zip archive, but not %s: it has no .npy member",
              input->path, container->format->title);
    for (int i = 0; i < container->count; i++)
        if (strcmp(container->entries[i]->name, "xl/workbook.xml") == 0 ||
            strcmp(container->entries[i]->name, "content.xml") == 0)
            error_hint(error, "save the spreadsheet as CSV");
    return TNSR_ERROR_DATA;
}

static tnsr_status keep_member(struct member_bytes **member, struct container *container,
                               const struct tensor_entry *entry, struct arena *arena,
                               tnsr_error *error)
{
    TRY_ALLOC(*member = ARENA_NEW(arena, struct member_bytes, 1), error);
    struct archive *archive = container->state;
    pthread_mutex_lock(&archive->lock);
    const tnsr_status status = open_member(container, entry->location, arena, *member, error);
    pthread_mutex_unlock(&archive->lock);
    TRY(status);
    return arena_defer(arena, close_member, *member, error);
}

static tnsr_status npz_open_store(struct container *container, const struct tensor_entry *entry,
                                  struct arena *arena, struct store **store, tnsr_error *error)
{
    struct member_bytes *member;
    TRY(keep_member(&member, container, entry, arena, error));
    struct flat_layout layout = {&member->bytes, .big_endian = entry->big_endian};
    int64_t data_bytes;
    TRY(npy_read_header(&member->bytes, arena, &(struct tensor_entry){0}, &layout.offset,
                        &data_bytes, error));
    const struct shape shape = entry_stored_shape(entry);
    return flat_store_open(store, arena, layout, entry->dtype, &shape, error);
}

static tnsr_status npz_dissect(struct container *container, const struct tensor_entry *entry,
                               struct dissection *d, tnsr_error *error)
{
    struct member_bytes *member;
    int64_t start = 0, data_bytes;
    TRY(keep_member(&member, container, entry, d->arena, error));
    if (!entry->type_text) {
        TRY(dissection_emit_range(d, &member->bytes, 0, (int64_t)member->stat.size, error));
        return dissection_end_stored(d, error);
    }
    TRY(npy_read_header(&member->bytes, d->arena, &(struct tensor_entry){0}, &start, &data_bytes,
                        error));
    return npy_dissect(&member->bytes, start, (int64_t)member->stat.size, entry, d, error);
}

static tnsr_status fail_writing(const struct writer *writer, tnsr_error *error)
{
    const struct archive *archive = writer->state;
    return zip_window_fail(&archive->window, writer->file->path, libzip.zip_strerror(archive->zip),
                           error);
}

static tnsr_status npz_begin(struct writer *writer, tnsr_error *error)
{
    struct zip_window window = {.to = writer->bytes};
    if (writer->old)
        window = (struct zip_window){&writer->old->input->bytes, writer->bytes,
                                     .size = writer->old->input->size};
    struct archive *archive;
    TRY(open_archive(&archive, writer->arena, window, writer->file->path, error));
    writer->state = archive;
    int64_t count = libzip.zip_get_num_entries(archive->zip, 0) + writer->names.count;
    for (int i = 0; writer->old && i < writer->old->count; i++) {
        const struct tensor_entry *old = writer->old->entries[i];
        if (!writer_replaces(writer, old->name))
            continue;
        if (libzip.zip_delete(archive->zip, (zip_uint64_t)old->location) != 0)
            return fail_writing(writer, error);
        count--;
    }
    TRY(writer_check_count(writer, count, error));
    return spool_create(&archive->spool, writer->arena, 0, error);
}

static tnsr_status add_member(struct writer *writer, const struct tensor_entry *entry,
                              const char *name, struct zip_window range, tnsr_error *error)
{
    enum { JANUARY_1980 = 1 << 5 | 1 };
    struct archive *archive = writer->state;
    struct zip_window *window = arena_copy(writer->arena, &range, 1, sizeof range);
    const char *file = arena_printf(writer->arena, "%s.npy", name);
    zip_source_t *source = window && file ? zip_window_source(window) : NULL;
    TRY_ALLOC(source, error);
    const zip_int64_t index = libzip.zip_file_add(archive->zip, file, source, ZIP_FL_ENC_GUESS);
    if (index < 0) {
        libzip.zip_source_free(source);
        return fail_writing(writer, error);
    }
    zip_uint32_t level = 0;
    for (int i = 0; i < entry->filter_count; i++)
        if (entry->filters[i].id == FILTER_GZIP)
            level = entry->filters[i].values[0];
    if (libzip.zip_set_file_compression(archive->zip, (zip_uint64_t)index,
                                        level ? ZIP_CM_DEFLATE : ZIP_CM_STORE, level) != 0 ||
        libzip.zip_file_set_dostime(archive->zip, (zip_uint64_t)index, 0, JANUARY_1980, 0) != 0)
        return fail_writing(writer, error);
    return TNSR_OK;
}

static tnsr_status npz_create_store(struct writer *writer, int index, struct arena *arena,
                                    struct store **store, tnsr_error *error)
{
    struct archive *archive = writer->state;
    struct spool *spool = archive->spool;
    const struct tensor_entry *entry = writer->entries[index];
    char header[NPY_WRITTEN_HEADER];
    const int64_t length = npy_format_header(header, entry);
    const struct zip_window range = {&spool->bytes, NULL, spool->size,
                                     length + npy_data_bytes(entry),
                                     .failure = archive->window.failure};
    TRY(spool_append(spool, header, length, error));
    TRY(spool_reserve(spool, range.offset + range.size, error));
    for (int i = 0; i <= entry->alias_count; i++)
        TRY(add_member(writer, entry, entry_name(entry, i), range, error));
    return flat_store_open(store, arena, (struct flat_layout){&spool->bytes, range.offset + length},
                           entry->dtype, SHAPE_OF(&entry->shape), error);
}

static tnsr_status npz_end(struct writer *writer, tnsr_error *error)
{
    struct archive *archive = writer->state;
    if (libzip.zip_close(archive->zip) != 0)
        return fail_writing(writer, error);
    archive->zip = NULL;
    return TNSR_OK;
}

static tnsr_status npz_probe(struct input *input, bool *matches, tnsr_error *error)
{
    (void)error;
    *matches = input_starts_with(input, "PK\3\4", 4) || input_starts_with(input, "PK\5\6", 4);
    return TNSR_OK;
}

const struct format format_npz = {
    .name = "npz",
    .title = "an .npz file",
    .extensions = ".npz",
    .can = {.compresses = true, .only_codec = FILTER_GZIP, .holds_more = true, .keeps_order = true},
    .probe = npz_probe,
    .is_container = true,
    .shares_signature = true,
    .open = npz_open,
    .open_store = npz_open_store,
    .dissect = npz_dissect,
    .begin = npz_begin,
    .create_store = npz_create_store,
    .end = npz_end};
