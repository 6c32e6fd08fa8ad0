/* .npz: a zip archive of .npy files. */
#include <inttypes.h>
#include <stdio.h>

#include "base/sizes.h"
#include "base/spool.h"
#include "base/text.h"
#include "formats/npy/npy.h"
#include "formats/zip.h"

static const char not_npy[] = "not an .npy member";

struct npz_writer {
    struct zip_archive *archive;
    struct spool *spool; /* libzip pulls the new members from here while it closes */
};

static tnsr_status list_member(struct container *container, struct zip_member *member,
                               tnsr_error *error)
{
    const char *file = member->stat.name;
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
        entry->storage.filters = &deflate;
        entry->storage.filter_count = 1;
    }
    char signature[6] = "";
    int64_t header_bytes, data_bytes;
    if (member->stat.size >= 6)
        TRY(member->bytes.read(&member->bytes, 0, signature, 6, error));
    if (memcmp(signature, "\x93NUMPY", 6) != 0) {
        entry->unsupported.reason = not_npy;
        entry->unsupported.is_native = true;
        return TNSR_OK;
    }
    TRY(npy_read_header(&member->bytes, container->arena, entry, &header_bytes, &data_bytes,
                        error));
    if (data_bytes >= 0 && (zip_uint64_t)(header_bytes + data_bytes) > member->stat.size)
        return fail_data(error, "%s: truncated: it has %" PRIu64 " bytes, but needs %" PRId64,
                         member->bytes.label, member->stat.size, header_bytes + data_bytes);
    return TNSR_OK;
}

static tnsr_status npz_open(struct container *container, tnsr_error *error)
{
    struct input *input = container->input;
    struct zip_archive *archive;
    TRY(zip_archive_of_input(&archive, input, input->arena, error));
    container->state = archive;
    for (int64_t i = 0; i < archive->count; i++) {
        struct arena scratch = {0};
        struct zip_member *member;
        tnsr_status status = zip_member_open(&member, archive, i, &scratch, error);
        if (status == TNSR_OK)
            status = list_member(container, member, error);
        arena_free(&scratch);
        TRY(status);
    }
    for (int i = 0; i < container->count; i++)
        if (container->entries[i]->unsupported.reason != not_npy)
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

static tnsr_status npz_open_store(struct container *container, const struct tensor_entry *entry,
                                  struct arena *arena, struct store **store, tnsr_error *error)
{
    struct zip_member *member;
    TRY(zip_member_open(&member, container->state, entry->location, arena, error));
    int64_t start, data_bytes;
    TRY(npy_read_header(&member->bytes, arena, &(struct tensor_entry){0}, &start, &data_bytes,
                        error));
    struct bytes *bytes;
    TRY(zip_member_bytes(member, start, arena, &bytes, error));
    return npy_open_store(entry, bytes, start, (int64_t)member->stat.size, arena, store, error);
}

static tnsr_status npz_decompose(struct container *container, const struct tensor_entry *entry,
                                 struct decomposition *d, tnsr_error *error)
{
    struct zip_member *member;
    int64_t start = 0, data_bytes;
    TRY(zip_member_open(&member, container->state, entry->location, d->arena, error));
    if (!npy_type_text(entry)) {
        TRY(decomposition_emit_range(d, &member->bytes, 0, (int64_t)member->stat.size, error));
        return decomposition_end_stored(d, error);
    }
    TRY(npy_read_header(&member->bytes, d->arena, &(struct tensor_entry){0}, &start, &data_bytes,
                        error));
    return npy_decompose(&member->bytes, start, (int64_t)member->stat.size, entry, d, error);
}

static tnsr_status fail_writing(const struct writer *writer, tnsr_error *error)
{
    const struct zip_archive *archive = ((const struct npz_writer *)writer->state)->archive;
    return zip_window_fail(&archive->window, writer->file->path, libzip.zip_strerror(archive->zip),
                           error);
}

static tnsr_status npz_begin(struct writer *writer, tnsr_error *error)
{
    struct zip_window window = {.to = writer->bytes};
    if (writer->old)
        window = (struct zip_window){&writer->old->input->bytes, writer->bytes,
                                     .size = writer->old->input->size};
    struct npz_writer *w = writer->state = ARENA_NEW(writer->arena, struct npz_writer, 1);
    TRY_ALLOC(w, error);
    TRY(zip_archive_open(&w->archive, window, writer->file->path, writer->arena, error));
    struct zip_archive *archive = w->archive;
    int64_t count = archive->count + writer->names.count;
    for (int i = 0; writer->old && i < writer->old->count; i++) {
        const struct tensor_entry *old = writer->old->entries[i];
        if (!writer_replaces(writer, old->name))
            continue;
        if (libzip.zip_delete(archive->zip, (zip_uint64_t)old->location) != 0)
            return fail_writing(writer, error);
        count--;
    }
    TRY(writer_check_count(writer, count, error));
    return spool_create(&w->spool, writer->arena, 0, error);
}

static tnsr_status add_member(struct writer *writer, const char *name, const char *extension,
                              struct zip_window range, tnsr_error *error)
{
    enum { JANUARY_1980 = 1 << 5 | 1 };
    struct zip_archive *archive = ((const struct npz_writer *)writer->state)->archive;
    struct zip_window *window = arena_copy(writer->arena, &range, 1, sizeof range);
    const char *file = arena_printf(writer->arena, "%s%s", name, extension);
    zip_source_t *source = window && file ? zip_window_source(window) : NULL;
    TRY_ALLOC(source, error);
    const zip_int64_t index = libzip.zip_file_add(archive->zip, file, source, ZIP_FL_ENC_GUESS);
    if (index < 0) {
        libzip.zip_source_free(source);
        return fail_writing(writer, error);
    }
    /* By default libzip takes a deflate stream as it comes. */
    if ((!range.deflated && libzip.zip_set_file_compression(archive->zip, (zip_uint64_t)index,
                                                            ZIP_CM_STORE, 0) != 0) ||
        libzip.zip_file_set_dostime(archive->zip, (zip_uint64_t)index, 0, JANUARY_1980, 0) != 0)
        return fail_writing(writer, error);
    return TNSR_OK;
}

/* A member of the origin that is no tensor, as it is. */
static tnsr_status copy_member(struct writer *writer, const struct tensor_entry *entry,
                               struct arena *arena, tnsr_error *error)
{
    const struct npz_writer *w = writer->state;
    struct zip_member *member;
    TRY(zip_member_open(&member, writer->origin->state, entry->request->origin->location, arena,
                        error));
    const struct zip_window range = {&w->spool->bytes, NULL, w->spool->size,
                                     (int64_t)member->stat.size,
                                     .failure = w->archive->window.failure};
    TRY(spool_reserve(w->spool, range.offset + range.size, error));
    TRY(bytes_copy(&w->spool->bytes, range.offset, &member->bytes, 0, range.size, error));
    return add_member(writer, entry->name, text_ends_with(member->stat.name, ".npy") ? ".npy" : "",
                      range, error);
}

static tnsr_status npz_create_store(struct writer *writer, int index, struct arena *arena,
                                    struct store **store, tnsr_error *error)
{
    const struct npz_writer *w = writer->state;
    struct spool *spool = w->spool;
    const struct tensor_entry *entry = writer->entries[index];
    char header[NPY_WRITTEN_HEADER];
    if (entry->request->is_copied)
        return copy_member(writer, entry, arena, error);
    const int64_t length = npy_format_header(header, entry);
    struct zip_window range = {&spool->bytes, NULL, spool->size, length + npy_data_bytes(entry),
                               .failure = w->archive->window.failure};
    struct flat_layout layout = {&spool->bytes, range.offset + length};
    int level = 0;
    for (int i = 0; i < entry->storage.filter_count; i++)
        level = entry->storage.filters[i].id == FILTER_GZIP
                    ? (int)min64(entry->storage.filters[i].values[0], 9)
                    : level;
    if (level) {
        struct deflating *deflating = ARENA_NEW(writer->arena, struct deflating, 1);
        range.deflated = deflating;
        TRY_ALLOC(range.deflated, error);
        *deflating = deflating_begin(spool, level, range.size, spool->bytes.label);
        layout = (struct flat_layout){&deflating->bytes, length};
        TRY(layout.bytes->write_in_order(layout.bytes, 0, header, length, NULL, error));
    } else {
        TRY(spool_append(spool, header, length, error));
        TRY(spool_reserve(spool, range.offset + range.size, error));
    }
    for (int i = 0; i <= entry->alias_count; i++)
        TRY(add_member(writer, entry_name(entry, i), ".npy", range, error));
    return flat_store_open(store, arena, layout, entry->dtype, SHAPE_OF(&entry->shape), error);
}

static tnsr_status npz_end(struct writer *writer, tnsr_error *error)
{
    struct zip_archive *archive = ((const struct npz_writer *)writer->state)->archive;
    if (libzip.zip_close(archive->zip) != 0)
        return fail_writing(writer, error);
    archive->zip = NULL;
    return TNSR_OK;
}

static tnsr_status npz_probe(struct input *input, enum signature_match *signature,
                             tnsr_error *error)
{
    (void)error;
    *signature = SIGNATURE_NONE;
    if (zip_has_signature(input))
        *signature =
            text_ends_with(zip_first_name(input).text, ".npy") ? SIGNATURE_LONG : SIGNATURE_SHARED;
    return TNSR_OK;
}

const struct format format_npz = {.name = "npz",
                                  .title = "an .npz file",
                                  .extensions = ".npz",
                                  .can = {.codecs = {FILTER_GZIP},
                                          .copies_others = true,
                                          .holds_more = true,
                                          .holds_datetime64 = true,
                                          .keeps_order = true},
                                  .probe = npz_probe,
                                  .is_container = true,
                                  .seeks = true,
                                  .open = npz_open,
                                  .find_field = npy_find_field,
                                  .open_store = npz_open_store,
                                  .decompose = npz_decompose,
                                  .begin = npz_begin,
                                  .create_store = npz_create_store,
                                  .end = npz_end};
