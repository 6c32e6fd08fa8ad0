#include "store/zip.h"

#include <pthread.h>
#include <stdio.h>

#include "base/sizes.h"

struct zip_functions libzip;
static bool loaded;

static void load(void)
{
    static const char *const names[] = {ZIP_FUNCTIONS(DYNLIB_NAME) NULL};
    loaded =
        dynlib_load("libzip.so.5", names, &libzip) || dynlib_load("libzip.so.4", names, &libzip);
}

static zip_int64_t seek(int64_t *position, int64_t size, const zip_source_args_seek_t *args)
{
    const int64_t base = args->whence == SEEK_SET ? 0 : args->whence == SEEK_CUR ? *position : size;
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
    return sizeof *stat;
}

static zip_int64_t serve(void *state, void *data, zip_uint64_t length, zip_source_cmd_t command)
{
    struct zip_window *w = state;
    int64_t count = (int64_t)length;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return w->to ? ZIP_SOURCE_SUPPORTS_WRITABLE : ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_OPEN: return w->read_position = 0;
    case ZIP_SOURCE_READ:
        count = min64(count, w->size - w->read_position);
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
    case ZIP_SOURCE_SEEK: return seek(&w->read_position, w->size, data);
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

tnsr_status zip_window_fail(const struct zip_window *window, const char *label, const char *reason,
                            tnsr_error *error)
{
    if (window->failure->status != TNSR_OK)
        return fail_data(error, "%s", window->failure->message);
    return fail_data(error, "%s: a damaged or truncated .npz: %s", label,
                     reason ? reason : "out of memory");
}

static void discard(void *object)
{
    zip_t **archive = object;
    if (*archive)
        libzip.zip_discard(*archive);
}

tnsr_status zip_window_open(struct zip_window *window, const char *label, struct arena *arena,
                            zip_t **archive, tnsr_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (!loaded)
        return fail_data(error, "%s: .npz needs libzip, which is not installed", label);
    TRY_ALLOC(window->failure = ARENA_NEW(arena, tnsr_error, 1), error);
    zip_source_t *source = zip_window_source(window);
    TRY_ALLOC(source, error);
    zip_error_t reason = {0};
    *archive = libzip.zip_open_from_source(source,
                                           !window->to    ? ZIP_RDONLY
                                           : window->size ? 0
                                                          : ZIP_TRUNCATE,
                                           &reason);
    if (*archive)
        return arena_defer(arena, discard, archive, error);
    const tnsr_status status =
        zip_window_fail(window, label, libzip.zip_error_strerror(&reason), error);
    libzip.zip_error_fini(&reason);
    libzip.zip_source_free(source);
    return status;
}
