/* URLs as kinds of location. */
#include <errno.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/table.h"
#include "base/text.h"
#include "io/remote/cache.h"
#include "io/remote/listing.h"

/* Many requests overlap, so each costs about as much as the gap that it would spare. */
static const double BYTE_NANOSECONDS = 5;

static bool web_claims(const char *path)
{
    const struct site *site = site_of(path);
    return site && !site->bucket;
}

static bool bucket_claims(const char *path)
{
    const struct site *site = site_of(path);
    return site && site->bucket;
}

/* With its remote's lock, which `leave` gives up. NULL when out of memory. */
static struct object *enter(const char *path, bool is_piece)
{
    struct site *site = site_of(path);
    pthread_mutex_lock(&site->remote->lock);
    struct object *object = object_find(site, path, is_piece);
    if (!object)
        pthread_mutex_unlock(&site->remote->lock);
    return object;
}

static void leave(struct object *object)
{
    struct remote *remote = object->site->remote;
    object_release(object);
    pthread_mutex_unlock(&remote->lock);
}

/* No server says what is a folder, so a URL that gives no file is taken for one. */
static struct location_status status_of(const struct object *object)
{
    const struct site *site = object->site;
    const bool is_folder =
        object->outcome == OUTCOME_FOLDER ||
        (strcmp(object->path, site->name) == 0 &&
         (object->outcome == OUTCOME_ABSENT || object->outcome == OUTCOME_REFUSED));
    return (struct location_status){is_folder ? LOCATION_FOLDER : LOCATION_FILE,
                                    {UINT64_MAX - 1, hash_text(0, object->path)},
                                    max64(object->size, 0),
                                    object->version,
                                    .is_refused = !is_folder && object->outcome == OUTCOME_REFUSED};
}

/* What fails for another reason than its absence is there, and opening it says what is wrong. */
static bool remote_look(const char *path, struct location_status *status)
{
    struct object *object = enter(path, false);
    if (!object)
        return false;
    if (object->is_asked || object->size < 0)
        object_await(object);
    *status = status_of(object);
    const bool is_there = object->outcome != OUTCOME_ABSENT || status->kind == LOCATION_FOLDER;
    leave(object);
    errno = ENOENT;
    return is_there;
}

static tnsr_status read_bytes(struct bytes *bytes, int64_t offset, void *to, int64_t count,
                              tnsr_error *error)
{
    struct remote *remote = ((struct object *)bytes->source)->site->remote;
    pthread_mutex_lock(&remote->lock);
    const tnsr_status status = cache_read(bytes->source, offset, to, count, error);
    pthread_mutex_unlock(&remote->lock);
    return status;
}

static void prefetch_bytes(struct bytes *bytes, int64_t offset, int64_t count)
{
    struct remote *remote = ((struct object *)bytes->source)->site->remote;
    pthread_mutex_lock(&remote->lock);
    cache_prefetch(bytes->source, offset, count);
    pthread_mutex_unlock(&remote->lock);
}

static void close_object(void *object)
{
    pthread_mutex_lock(&((struct object *)object)->site->remote->lock);
    leave(object);
}

static tnsr_status open_path(const char *path, struct arena *arena, struct bytes *bytes,
                             struct location_status *status, tnsr_error *error)
{
    struct object *object = enter(path, false);
    TRY_ALLOC(object, error);
    struct remote *remote = object->site->remote;
    object_await(object);
    *status = status_of(object);
    *bytes = (struct bytes){
        .read = read_bytes,
        .prefetch = prefetch_bytes,
        .access = BYTES_FILE,
        .cost = {BYTE_NANOSECONDS * GAP_BYTES, GAP_BYTES, BYTE_NANOSECONDS, remote->budget / 4 * 3},
        .label = object->path,
        .fd = -1,
        .source = object};
    if (!object->is_known ||
        (object->outcome != OUTCOME_PRESENT && status->kind == LOCATION_FILE)) {
        (void)object_fail(object, object->outcome == OUTCOME_FAILED, error);
        leave(object);
        return TNSR_ERROR_DATA;
    }
    pthread_mutex_unlock(&remote->lock);
    return arena_defer(arena, close_object, object, error);
}

static void prefetch_path(const char *path, int64_t count)
{
    struct object *object = enter(path, count != 0);
    if (!object)
        return;
    if (object->is_known)
        cache_prefetch(object, count < 0 ? object->size + count : 0, llabs(count));
    else
        object_ask(object, count ? count : FIRST_BYTES);
    leave(object);
}

/* Fails as the request for the path did, or one for something in it that was refused. */
static tnsr_status explain_absence(const char *path, tnsr_error *error)
{
    struct object *object = enter(path, false), *cause = object;
    TRY_ALLOC(object, error);
    if (!object->failure)
        for (cause = object->site->remote->kept; cause; cause = cause->next_kept)
            if (cause->outcome == OUTCOME_REFUSED && text_starts_with(cause->path, path))
                break;
    const tnsr_status status = cause ? object_fail(cause, false, error) : TNSR_OK;
    leave(object);
    return status;
}

static tnsr_status web_list(const char *path, struct arena *arena, struct names *names,
                            tnsr_error *error)
{
    (void)arena;
    *names = (struct names){0};
    TRY(explain_absence(path, error));
    return with_hint(fail_data(error, "%s: it is a folder, which HTTP cannot list", path), error,
                     "give the URL of a file in it, or of a checkpoint's index");
}

static tnsr_status list_bucket(const char *path, struct arena *arena, struct names *names,
                               tnsr_error *error)
{
    struct site *site = site_of(path);
    const tnsr_status status = bucket_list(site, path, arena, names, error);
    if (names->count > 0 || strcmp(path, site->name) != 0)
        return status;
    TRY(explain_absence(path, error));
    return status != TNSR_OK ? status : fail_data(error, "%s: no key begins with it", path);
}

const struct location location_of_web = {.claims = web_claims,
                                         .look = remote_look,
                                         .open = open_path,
                                         .prefetch = prefetch_path,
                                         .list = web_list};
const struct location location_of_buckets = {.claims = bucket_claims,
                                             .look = remote_look,
                                             .open = open_path,
                                             .prefetch = prefetch_path,
                                             .list = list_bucket};
