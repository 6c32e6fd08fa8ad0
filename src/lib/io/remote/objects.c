/* What is known of each remote file, and how the answers for its spans are taken in. */
#include <errno.h>
#include <search.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "io/remote/cache.h"

/* The copies of files that come without ranges each hold a descriptor. */
enum { MOST_COPIED_PIECES = 32 };

static int by_path(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

struct object *object_find(struct site *site, const char *path, bool is_piece)
{
    struct remote *remote = site->remote;
    struct object **found = tfind((const void *)&path, &remote->objects, by_path),
                  *object = found ? *found : malloc(sizeof *object + strlen(path) + 1);
    if (object && !found) {
        const bool is_folder = site->is_folder && strcmp(path, site->name) == 0,
                   strays = !site_holds(site, path);
        const enum outcome of_file = strays ? OUTCOME_ABSENT : OUTCOME_PRESENT;
        *object = (struct object){memcpy(object + 1, path, strlen(path) + 1),
                                  site,
                                  .is_piece = is_piece,
                                  .is_known = is_folder || strays,
                                  .outcome = is_folder ? OUTCOME_FOLDER : of_file,
                                  .size = -1};
        if (!tsearch(object, &remote->objects, by_path)) {
            free(object);
            return NULL;
        }
        remote->has_pieces |= is_piece;
        object->next_kept = is_piece ? NULL : remote->kept;
        remote->kept = is_piece ? remote->kept : object;
    }
    if (object)
        object->holders++;
    return object;
}

static void free_object(struct object *object)
{
    struct remote *remote = object->site->remote;
    for (int i = 0; i < STREAMS; i++)
        if (remote->streams[i].object == object)
            remote->streams[i] = (struct stream){0};
    tdelete(object, &remote->objects, by_path);
    arena_free(&object->arena);
    free(object->failure);
    free(object->shortcut);
    free(object);
}

void object_release(struct object *object)
{
    if (--object->holders == 0 && object->is_piece)
        free_object(object);
}

void objects_free(struct remote *remote)
{
    cache_free(remote);
    for (struct object *object; (object = remote->kept); free_object(object))
        remote->kept = object->next_kept;
}

void object_ask(struct object *object, int64_t count)
{
    struct remote *remote = object->site->remote;
    const int64_t size = min64(llabs(count), remote->budget / 4);
    if (object->is_asked || object->is_known)
        return;
    object->head = span_create(object, count < 0 ? -size : 0, size, object->is_piece ? size : 0);
    object->is_asked = object->head != NULL;
    if (!object->is_asked)
        (void)fail_memory(&remote->failure);
    cache_start_waiting(remote, false);
}

void object_await(struct object *object)
{
    struct remote *remote = object->site->remote;
    object_ask(object, FIRST_BYTES);
    if (!object->is_known && object->head && object->head->state == SPAN_WAITING)
        span_start(object->head);
    if (!object->is_known)
        cache_start_waiting(remote, true);
    while (!object->is_known && remote->failure.status == TNSR_OK)
        pthread_cond_wait(&remote->moved, &remote->lock);
    /* It has no bytes whose reading would spend it. */
    if (object->is_known && object->head && !object->head->is_in_tree)
        span_consume(object->head, INT64_MAX);
}

tnsr_status object_fail(struct object *object, bool is_fatal, tnsr_error *error)
{
    struct remote *remote = object->site->remote;
    tnsr_error own = object->failure ? *object->failure : remote->failure;
    if (own.status == TNSR_OK) {
        errno = object->outcome == OUTCOME_FOLDER ? EISDIR : ENOENT;
        (void)fail_errno(&own, object->path);
    }
    if (is_fatal && remote->failure.status == TNSR_OK) {
        remote->failure = own;
        pthread_cond_broadcast(&remote->moved);
    }
    if (error)
        *error = own;
    return TNSR_ERROR_DATA;
}

static tnsr_status accept_first(struct span *span, const struct transfer *t,
                                const struct answer *answer, tnsr_error *error)
{
    struct object *object = span->object;
    struct remote *remote = object->site->remote;
    if (answer->is_whole && (answer->total < 0 || t->end - t->offset < answer->total)) {
        struct spool *copy;
        TRY(spool_create(&copy, &object->arena, 0, error));
        TRY(spool_reserve(copy, 0, error));
        object->copy = copy;
        span_charge(span, object->is_piece ? remote->budget / MOST_COPIED_PIECES : 0);
    } else {
        TRY_ALLOC(span_place(span, t->offset, t->end - t->offset), error);
        span_charge(span, span->size);
    }
    object->size = answer->total;
    object->version = answer->version;
    object->has_version = true;
    object->is_known = answer->total >= 0;
    pthread_cond_broadcast(&remote->moved);
    return TNSR_OK;
}

static tnsr_status accept_locked(struct transfer *t, const struct answer *answer, tnsr_error *error)
{
    struct span *span = t->owner;
    struct object *object = span->object;
    const bool is_first = !object->has_version;
    if (is_first)
        TRY(accept_first(span, t, answer, error));
    if (answer->version != object->version ||
        (min64(answer->total, object->size) >= 0 && answer->total != object->size))
        return fail_data(error, "%s: it changed while it was being read", object->path);
    if (!object->copy && !span->data) {
        span->data = malloc((size_t)span->size + 1);
        TRY_ALLOC(span->data, error);
    }
    /* A copy whose size is not known has had no reader, so each try begins it anew. */
    if (object->copy && (is_first || object->size < 0)) {
        t->offset = object->copied = 0;
        t->end = answer->total < 0 ? INT64_MAX : answer->total;
    }
    return TNSR_OK;
}

static tnsr_status accept_answer(struct transfer *t, const struct answer *answer, tnsr_error *error)
{
    struct remote *remote = t->site->remote;
    pthread_mutex_lock(&remote->lock);
    const tnsr_status status = accept_locked(t, answer, error);
    pthread_mutex_unlock(&remote->lock);
    return status;
}

static tnsr_status take(struct transfer *t, const char *data, int64_t size, tnsr_error *error)
{
    const struct span *span = t->owner;
    struct object *object = span->object;
    struct remote *remote = t->site->remote;
    if (!object->copy) {
        copy_bytes(span->data + (t->offset - span->offset), data, size);
        return TNSR_OK;
    }
    TRY(object->copy->bytes.write(&object->copy->bytes, t->offset, data, size, error));
    pthread_mutex_lock(&remote->lock);
    object->copied = t->offset + size;
    pthread_cond_broadcast(&remote->moved);
    pthread_mutex_unlock(&remote->lock);
    return TNSR_OK;
}

static void finish(struct transfer *t, enum outcome outcome, const tnsr_error *error)
{
    struct span *span = t->owner;
    struct object *object = span->object;
    struct remote *remote = t->site->remote;
    pthread_mutex_lock(&remote->lock);
    if (error->status != TNSR_OK && !object->failure) {
        object->failure = malloc(sizeof *error);
        if (object->failure)
            *object->failure = *error;
        else
            (void)fail_memory(&remote->failure);
    }
    if (!object->is_known) {
        object->outcome = outcome;
        object->size = object->copied;
        object->is_known = true;
    }
    if (outcome != OUTCOME_PRESENT && !span->data)
        span_charge(span, sizeof *error);
    span_end(span, outcome != OUTCOME_PRESENT);
    cache_start_waiting(remote, true);
    pthread_mutex_unlock(&remote->lock);
}

struct transfer transfer_of_span(struct span *span)
{
    struct object *object = span->object;
    return (struct transfer){.owner = span,
                             .site = object->site,
                             .path = object->path,
                             .shortcut = &object->shortcut,
                             .offset = span->offset,
                             .end = span->offset + span->size,
                             .accept = accept_answer,
                             .take = take,
                             .finish = finish};
}
