/* Reads and writes zip archives by libzip, and inflates members outside its lock. */
#include "formats/zip.h"

#include <libdeflate.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "container/format.h"

struct zip_functions libzip;
static struct dynlib library = {{"libzip.so.5", "libzip.so.4"},
                                "libzip5 or libzip4",
                                (const char *const[]){ZIP_FUNCTIONS(DYNLIB_NAME) NULL},
                                &libzip};

static zip_int64_t seek(int64_t *position, int64_t size, const zip_source_args_seek_t *args)
{
    int64_t base;
    if (args->whence == SEEK_SET)
        base = 0;
    else if (args->whence == SEEK_CUR)
        base = *position;
    else
        base = size;
    if (args->offset < -base || args->offset > size - base)
        return -1;
    *position = base + args->offset;
    return 0;
}

static zip_int64_t describe(const struct zip_window *window, zip_stat_t *stat)
{
    libzip.zip_stat_init(stat);
    stat->size = (zip_uint64_t)window->size;
    stat->valid = ZIP_STAT_SIZE;
    if (window->deflated) {
        stat->comp_size = (zip_uint64_t)window->deflated->stored_size;
        stat->comp_method = ZIP_CM_DEFLATE;
        stat->crc = window->deflated->checksum;
        stat->valid |= ZIP_STAT_COMP_SIZE | ZIP_STAT_COMP_METHOD | ZIP_STAT_CRC;
    }
    return sizeof *stat;
}

/* The callback through which libzip reads, writes and seeks in a window. It returns -1 for a
 * failure, whose cause is left in the window. */
static zip_int64_t serve(void *state, void *data, zip_uint64_t length, zip_source_cmd_t command)
{
    struct zip_window *w = state;
    const int64_t size = w->deflated ? w->deflated->stored_size : w->size;
    int64_t count = (int64_t)length;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return w->to ? ZIP_SOURCE_SUPPORTS_WRITABLE : ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_OPEN: return w->read_position = 0;
    case ZIP_SOURCE_READ:
        count = min64(count, size - w->read_position);
        if (count && w->from->read(w->from, w->offset + w->read_position, data, count,
                                   w->failure) != TNSR_OK)
            return -1;
        w->read_position += count;
        return count;
    case ZIP_SOURCE_WRITE:
        if (w->to->write(w->to, w->write_position, data, count, w->failure) != TNSR_OK)
            return -1;
        w->written = max64(w->written, w->write_position += count);
        return count;
    case ZIP_SOURCE_SEEK: return seek(&w->read_position, size, data);
    case ZIP_SOURCE_SEEK_WRITE: return seek(&w->write_position, w->written, data);
    case ZIP_SOURCE_TELL: return w->read_position;
    case ZIP_SOURCE_TELL_WRITE: return w->write_position;
    case ZIP_SOURCE_STAT: return describe(w, data);
    case ZIP_SOURCE_ERROR:
        copy_bytes(data, (int[]){ZIP_ER_INCONS, 0}, 2 * sizeof(int));
        return 2 * sizeof(int);
    default: return 0;
    }
}

zip_source_t *zip_window_source(struct zip_window *window)
{
    return libzip.zip_source_function_create(serve, window, NULL);
}

static tnsr_status fail_damaged(const char *label, const char *reason, tnsr_error *error)
{
    return fail_data(error, "%s: a damaged or truncated zip archive: %s", label, reason);
}

tnsr_status zip_window_fail(const struct zip_window *window, const char *label, const char *reason,
                            tnsr_error *error)
{
    if (window->failure->status != TNSR_OK)
        return fail_data(error, "%s", window->failure->message);
    return fail_damaged(label, reason ? reason : "out of memory", error);
}

static void discard(void *object)
{
    const struct zip_archive *archive = object;
    if (archive->zip)
        libzip.zip_discard(archive->zip);
    free(archive->header_offsets);
}

tnsr_status zip_archive_open(struct zip_archive **out, struct zip_window window, const char *label,
                             struct arena *arena, tnsr_error *error)
{
    TRY(dynlib_need(&library, label, error));
    struct zip_archive *archive = *out = ARENA_NEW(arena, struct zip_archive, 1);
    window.failure = ARENA_NEW(arena, tnsr_error, 1);
    TRY_ALLOC(archive && window.failure, error);
    *archive = (struct zip_archive){window, label, .lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};
    zip_source_t *source = zip_window_source(&archive->window);
    TRY_ALLOC(source, error);
    zip_error_t reason = {0};
    const int writing = window.size ? 0 : ZIP_TRUNCATE;
    archive->zip = libzip.zip_open_from_source(source, window.to ? writing : ZIP_RDONLY, &reason);
    if (archive->zip) {
        archive->count = libzip.zip_get_num_entries(archive->zip, 0);
        return arena_defer(arena, discard, archive, error);
    }
    const tnsr_status status =
        zip_window_fail(&window, label, libzip.zip_error_strerror(&reason), error);
    libzip.zip_error_fini(&reason);
    libzip.zip_source_free(source);
    return status;
}

tnsr_status zip_archive_of_input(struct zip_archive **out, struct input *input, struct arena *arena,
                                 tnsr_error *error)
{
    TRY(input_make_seekable(input, error));
    TRY(zip_archive_open(out, (struct zip_window){&input->bytes, .size = input->size}, input->path,
                         arena, error));
    if ((*out)->count <= CONTAINER_MAX_ENTRIES)
        return TNSR_OK;
    return fail_data(error, "%s: more tensors or members than the limit of %d", input->path,
                     CONTAINER_MAX_ENTRIES);
}

const char *zip_archive_name(struct zip_archive *archive, int64_t index)
{
    pthread_mutex_lock(&archive->lock);
    const char *name = libzip.zip_get_name(archive->zip, (zip_uint64_t)index, ZIP_FL_ENC_RAW);
    pthread_mutex_unlock(&archive->lock);
    return name ? name : "";
}

bool zip_has_signature(const struct input *input)
{
    return input_starts_with(input, "PK\3\4", 4) || input_starts_with(input, "PK\5\6", 4);
}

struct zip_name zip_first_name(const struct input *input)
{
    enum { NAME_LENGTH_AT = 26, NAME_AT = 30 };
    struct zip_name name = {""};
    if (input->head_size > NAME_AT)
        copy_bytes(name.text, input->head + NAME_AT,
                   min64(input->head[NAME_LENGTH_AT], input->head_size - NAME_AT));
    return name;
}

tnsr_status zip_probe(struct input *input, bool (*is_telling)(const char *name),
                      enum signature_match *signature, tnsr_error *error)
{
    const struct zip_name first = zip_first_name(input);
    struct arena scratch = {0};
    struct zip_archive *archive;
    *signature = SIGNATURE_NONE;
    if (!zip_has_signature(input))
        return TNSR_OK;
    /* The first member mostly settles it, even in a truncated file. */
    bool matches = is_telling(first.text);
    if (!matches && !text_ends_with(first.text, ".npy") &&
        !text_ends_with(first.text, "/data.pkl")) {
        TRY(input_make_seekable(input, error));
        if (zip_archive_of_input(&archive, input, &scratch, &(tnsr_error){0}) == TNSR_OK)
            for (int64_t i = 0; i < archive->count && !matches; i++)
                matches = is_telling(zip_archive_name(archive, i));
        arena_free(&scratch);
    }
    *signature = matches ? SIGNATURE_LONG : SIGNATURE_NONE;
    return TNSR_OK;
}

/* libzip would inflate under the archive's lock, and so only one member at a time. */
struct inflating {
    z_stream stream;
    uint32_t crc;
    unsigned char input[16 * 1024];
};

static void close_member(void *object)
{
    struct zip_member *member = object;
    pthread_mutex_lock(&member->archive->lock);
    if (member->file)
        libzip.zip_fclose(member->file);
    pthread_mutex_unlock(&member->archive->lock);
    if (member->inflating)
        inflateEnd(&member->inflating->stream);
    free(member->inflating);
    member->inflating = NULL;
    member->file = NULL;
    member->bytes.position = 0;
}

static tnsr_status open_member(struct zip_member *member, tnsr_error *error)
{
    struct zip_archive *archive = member->archive;
    const bool inflates = member->stat.comp_method == ZIP_CM_DEFLATE;
    if (inflates && !member->inflating) {
        member->inflating = calloc(1, sizeof *member->inflating);
        TRY_ALLOC(member->inflating, error);
        TRY_ALLOC(inflateInit2(&member->inflating->stream, -MAX_WBITS) == Z_OK, error);
    }
    pthread_mutex_lock(&archive->lock);
    member->file =
        libzip.zip_fopen_index(archive->zip, member->stat.index, inflates ? ZIP_FL_COMPRESSED : 0);
    const tnsr_status status = member->file
                                   ? TNSR_OK
                                   : zip_window_fail(&archive->window, member->bytes.label,
                                                     libzip.zip_strerror(archive->zip), error);
    pthread_mutex_unlock(&archive->lock);
    return status;
}

/* `*count` is what is wanted, and then what there was. */
static tnsr_status take(struct zip_member *member, void *to, int64_t *count, tnsr_error *error)
{
    pthread_mutex_lock(&member->archive->lock);
    *count = libzip.zip_fread(member->file, to, (zip_uint64_t)*count);
    const tnsr_status status = *count >= 0
                                   ? TNSR_OK
                                   : zip_window_fail(&member->archive->window, member->bytes.label,
                                                     libzip.zip_file_strerror(member->file), error);
    pthread_mutex_unlock(&member->archive->lock);
    return status;
}

static tnsr_status take_inflated(struct zip_member *member, void *to, int64_t *count,
                                 tnsr_error *error)
{
    struct inflating *in = member->inflating;
    unsigned char *const end = (unsigned char *)to + *count;
    in->stream.next_out = to;
    for (int outcome = Z_OK; outcome == Z_OK && in->stream.next_out < end;) {
        if (in->stream.avail_in == 0) {
            int64_t got = sizeof in->input;
            TRY(take(member, in->stream.next_in = in->input, &got, error));
            in->stream.avail_in = (uInt)got;
        }
        in->stream.avail_out = (uInt)min64(end - in->stream.next_out, INT32_MAX);
        outcome = inflate(&in->stream, Z_NO_FLUSH);
        TRY_ALLOC(outcome != Z_MEM_ERROR, error);
        if (outcome == Z_DATA_ERROR)
            return fail_damaged(member->bytes.label, "its compressed data is invalid", error);
    }
    *count = in->stream.next_out - (unsigned char *)to;
    in->crc = libdeflate_crc32(in->crc, to, (size_t)*count);
    return TNSR_OK;
}

static tnsr_status pull(struct zip_member *member, void *to, int64_t count, tnsr_error *error)
{
    int64_t got = count, beyond = 1;
    TRY((member->inflating ? take_inflated : take)(member, to, &got, error));
    member->bytes.position += got;
    if (got < count)
        return fail_damaged(member->bytes.label, "the member ends early", error);
    if (member->bytes.position != (int64_t)member->stat.size)
        return TNSR_OK;
    /* libzip compares the checksum only on a read past the end. */
    TRY((member->inflating ? take_inflated : take)(member, (char[1]){0}, &beyond, error));
    return beyond || (member->inflating && member->inflating->crc != member->stat.crc)
               ? fail_damaged(member->bytes.label, "CRC error", error)
               : TNSR_OK;
}

static tnsr_status read_locked(struct zip_member *member, int64_t offset, void *to, int64_t count,
                               tnsr_error *error)
{
    enum { PIECE = 64 * 1024 };
    if (offset < member->bytes.position)
        close_member(member);
    if (!member->file)
        TRY(open_member(member, error));
    if (member->stat.comp_method == ZIP_CM_STORE && offset > member->bytes.position + PIECE) {
        pthread_mutex_lock(&member->archive->lock);
        if (libzip.zip_fseek(member->file, offset, SEEK_SET) == 0)
            member->bytes.position = offset;
        pthread_mutex_unlock(&member->archive->lock);
    }
    char skipped[PIECE];
    while (member->bytes.position < offset)
        TRY(pull(member, skipped, min64(PIECE, offset - member->bytes.position), error));
    return pull(member, to, count, error);
}

static tnsr_status member_read(struct bytes *bytes, int64_t offset, void *to, int64_t count,
                               tnsr_error *error)
{
    struct zip_member *member = (struct zip_member *)bytes;
    pthread_mutex_lock(&member->lock);
    const tnsr_status status = read_locked(member, offset, to, count, error);
    pthread_mutex_unlock(&member->lock);
    return status;
}

tnsr_status zip_member_open(struct zip_member **out, struct zip_archive *archive, int64_t index,
                            struct arena *arena, tnsr_error *error)
{
    struct zip_member *member = *out = ARENA_NEW(arena, struct zip_member, 1);
    TRY_ALLOC(member, error);
    *member = (struct zip_member){
        .bytes = {.read = member_read, .access = BYTES_FORWARD, .cost = COST_OF_FILE},
        .archive = archive,
        .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_mutex_lock(&archive->lock);
    const tnsr_status status = libzip.zip_stat_index(archive->zip, (zip_uint64_t)index,
                                                     ZIP_FL_ENC_RAW, &member->stat) != 0 ||
                                       !member->stat.name || member->stat.size > INT64_MAX
                                   ? zip_window_fail(&archive->window, archive->label,
                                                     libzip.zip_strerror(archive->zip), error)
                                   : TNSR_OK;
    pthread_mutex_unlock(&archive->lock);
    TRY(status);
    member->bytes.label = arena_printf(arena, "%s:%s", archive->label, member->stat.name);
    TRY_ALLOC(member->bytes.label, error);
    return arena_defer(arena, close_member, member, error);
}

/* A checksum is the XOR of its pieces', each shifted by the bytes after it, so their order is free.
 */
struct stored_member {
    struct bytes bytes;
    struct zip_member *member;
    int64_t offset;
    atomic_uint crc;
    atomic_int_fast64_t unread;
};

static tnsr_status read_stored(struct bytes *bytes, int64_t offset, void *to, int64_t count,
                               tnsr_error *error)
{
    struct stored_member *s = (struct stored_member *)bytes;
    struct bytes *from = s->member->archive->window.from, *in_order = &s->member->bytes;
    const int64_t size = (int64_t)s->member->stat.size;
    if (count > size - offset)
        return zip_window_fail(&s->member->archive->window, bytes->label, "the member ends early",
                               error);
    TRY(from->read(from, s->offset + offset, to, count, error));
    if (s->unread <= 0)
        return TNSR_OK;
    s->crc ^=
        (unsigned)crc32_combine(libdeflate_crc32(0, to, (size_t)count), 0, size - offset - count);
    const int64_t unread = s->unread -= count;
    if (unread > 0 || unread + count <= 0 || s->crc == s->member->stat.crc)
        return TNSR_OK;
    /* Either it is damaged, or some of it was read twice. libzip can tell. */
    char piece[16 * 1024];
    for (int64_t done = 0; done < size; done += (int64_t)sizeof piece)
        TRY(in_order->read(in_order, done, piece, min64(sizeof piece, size - done), error));
    return TNSR_OK;
}

static void prefetch_stored(struct bytes *bytes, int64_t offset, int64_t count)
{
    const struct stored_member *s = (struct stored_member *)bytes;
    bytes_prefetch(s->member->archive->window.from, s->offset + offset, count);
}

tnsr_status zip_member_bytes(struct zip_member *member, int64_t start, struct arena *arena,
                             struct bytes **bytes, tnsr_error *error)
{
    int64_t offset;
    *bytes = &member->bytes;
    TRY(zip_member_locate(member, &offset, error));
    if (offset < 0)
        return TNSR_OK;
    struct stored_member *s = ARENA_NEW(arena, struct stored_member, 1);
    char *head = arena_alloc(arena, start, 1);
    TRY_ALLOC(s && head, error);
    *s = (struct stored_member){{.read = read_stored,
                                 .prefetch = prefetch_stored,
                                 .access = BYTES_FILE,
                                 .cost = member->archive->window.from->cost,
                                 .label = member->bytes.label},
                                member,
                                offset,
                                .unread = (int64_t)member->stat.size};
    return read_stored(*bytes = &s->bytes, 0, head, start, error);
}
