/* Latency is hidden by asking early. Stores say what they will read, and for other readers it is
 * guessed from what they have read. Neighbouring requests become one request. */
#include "io/remote/cache.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

#include "base/sizes.h"

enum { SPAN_OVERHEAD = 1024 };

/* Spans that overlap are equal. */
static int by_place(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    return a->offset + a->size <= b->offset ? -1 : a->offset >= b->offset + b->size;
}

static struct span *first_within(const struct object *object, int64_t offset, int64_t end)
{
    struct span *first = NULL, **found;
    while (offset < end &&
           (found = tfind(&(struct span){offset, end - offset}, &object->spans, by_place)))
        end = (first = *found)->offset;
    return first;
}

static struct spans *list_of(const struct span *span)
{
    struct remote *remote = span->object->site->remote;
    if (span->state == SPAN_WAITING)
        return &remote->waiting;
    return span->unread > 0 ? &remote->unread : &remote->stale;
}

static void enlist(struct span *span)
{
    span->object->unread_spans += span->unread > 0;
    span->arrival = span->object->site->remote->clock;
    TAILQ_INSERT_TAIL(list_of(span), span, link);
}

static void delist(struct span *span)
{
    span->object->unread_spans -= span->unread > 0;
    TAILQ_REMOVE(list_of(span), span, link);
}

struct span *span_create(struct object *object, int64_t offset, int64_t size, int64_t unread)
{
    struct span *span = malloc(sizeof *span);
    if (!span)
        return NULL;
    *span = (struct span){offset, size, object, .unread = unread};
    object->holders++;
    enlist(span);
    return span;
}

void span_charge(struct span *span, int64_t bytes)
{
    span->object->site->remote->held += bytes + SPAN_OVERHEAD - span->cost;
    span->cost = bytes + SPAN_OVERHEAD;
}

static void evict(struct span *span)
{
    struct object *object = span->object;
    delist(span);
    if (span->is_in_tree)
        tdelete(span, &object->spans, by_place);
    object->site->remote->held -= span->cost;
    object->head = object->head == span ? NULL : object->head;
    free(span->data);
    free(span);
    object_release(object);
}

void cache_free(struct remote *remote)
{
    struct spans *lists[] = {&remote->waiting, &remote->unread, &remote->stale};
    for (int i = 0; i < COUNT_OF(lists); i++)
        for (struct span *span, *next = TAILQ_FIRST(lists[i]); (span = next); evict(span))
            next = TAILQ_NEXT(span, link);
}

void span_consume(struct span *span, int64_t count)
{
    delist(span);
    span->unread = max64(span->unread - count, 0);
    enlist(span);
}

bool span_place(struct span *span, int64_t offset, int64_t size)
{
    span->offset = offset;
    span->size = size;
    span_consume(span, max64(span->unread - size, 0));
    return size == 0 || (span->is_in_tree = tsearch(span, &span->object->spans, by_place) != NULL);
}

/* What has been read goes first, and then what was requested long ago and never read. */
static bool make_room(struct remote *remote, int64_t bytes)
{
    for (int pass = 0; pass < 2; pass++) {
        struct span *span = TAILQ_FIRST(pass ? &remote->unread : &remote->stale), *next;
        for (; span && remote->held + bytes > remote->budget &&
               (!pass || remote->clock - span->arrival > 2 * remote->budget);
             span = next) {
            next = TAILQ_NEXT(span, link);
            if (span->state != SPAN_RUNNING && span->readers == 0)
                evict(span);
        }
    }
    return remote->held + bytes <= remote->budget;
}

void span_end(struct span *span, bool has_failed)
{
    struct remote *remote = span->object->site->remote;
    span->state = has_failed ? SPAN_FAILED : SPAN_DONE;
    remote->running--;
    pthread_cond_broadcast(&remote->moved);
}

void span_start(struct span *span)
{
    struct remote *remote = span->object->site->remote;
    /* One that is needed now starts even if there is no room, which ages what is in the way. */
    if (!make_room(remote, span->size + SPAN_OVERHEAD))
        remote->clock += remote->largest_span;
    delist(span);
    span->state = SPAN_RUNNING;
    enlist(span);
    span_charge(span, span->size);
    remote->running++;
    const struct transfer transfer = transfer_of_span(span);
    if (client_start(remote->client, &transfer))
        return;
    (void)fail_memory(&remote->failure);
    span_end(span, true);
}

void cache_start_waiting(struct remote *remote, bool flushes)
{
    for (struct span *span; (span = TAILQ_FIRST(&remote->waiting)); span_start(span)) {
        const bool may_grow =
            span->is_in_tree && !TAILQ_NEXT(span, link) && span->size < remote->largest_span;
        if (remote->running >= CLIENT_CONNECTIONS || (may_grow && !flushes) ||
            !make_room(remote, span->size + SPAN_OVERHEAD))
            return;
    }
}

/* The span that waits last, if it can grow to that offset. */
static struct span *open_span_before(struct object *object, int64_t offset)
{
    const struct remote *remote = object->site->remote;
    struct span *last = TAILQ_LAST(&remote->waiting, spans);
    const int64_t end = last ? last->offset + last->size : 0;
    return last && last->object == object && last->is_in_tree && end <= offset &&
                   offset - end <= GAP_BYTES && offset - last->offset < remote->largest_span &&
                   !first_within(object, end, offset)
               ? last
               : NULL;
}

/* Sees to it that spans cover [offset, end), of which the part below `wanted` is to be read. */
static bool cover(struct object *object, int64_t offset, int64_t end, int64_t wanted,
                  bool looks_ahead)
{
    const int64_t largest = object->site->remote->largest_span;
    for (int64_t stop; offset < (end = min64(end, object->size)); offset = stop) {
        struct span *next = first_within(object, offset, end), *span = next;
        const bool is_covered = next && next->offset <= offset;
        if (!is_covered)
            span = open_span_before(object, offset);
        if (!is_covered && !span) {
            span = span_create(object, offset, 1, 0);
            if (!span || !span_place(span, offset, 1))
                return false;
            span->looks_ahead = looks_ahead;
        }
        if (!is_covered)
            span->size = min64(next ? next->offset : end, span->offset + largest) - span->offset;
        stop = min64(end, span->offset + span->size);
        if (wanted > offset && (!is_covered || (span->unread == 0 && span->state != SPAN_WAITING)))
            span_consume(span, offset - min64(stop, wanted));
    }
    return true;
}

void cache_prefetch(struct object *object, int64_t offset, int64_t count)
{
    if (object->copy || object->outcome != OUTCOME_PRESENT || offset < 0)
        return;
    /* Where all that was prefetched has been read, as between two tensors, more may be guessed. */
    cover(object, offset, offset + count, offset + count,
          object->unread_spans == 0 && !object->is_piece);
    cache_start_waiting(object->site->remote, false);
}

/* Returns how much was read in order before this. */
static int64_t follow_stream(const struct object *object, int64_t offset, int64_t count)
{
    struct remote *remote = object->site->remote;
    struct stream *oldest = remote->streams, *own = NULL;
    for (struct stream *s = remote->streams; s < remote->streams + STREAMS && !own; s++) {
        /* Threads that share a file do not read it quite in order. */
        const int64_t slack = max64(LEAST_BYTES, min64(s->length, 2 * remote->largest_span));
        own = s->object == object && llabs(offset - s->end) <= slack ? s : NULL;
        oldest = s->last_use < oldest->last_use ? s : oldest;
    }
    if (!own)
        *(own = oldest) = (struct stream){object, offset};
    const int64_t length = own->length;
    own->length += max64(0, min64(count, offset + count - own->end));
    own->end = max64(own->end, offset + count);
    own->last_use = remote->clock += count;
    return length;
}

static tnsr_status read_span(struct span *span, int64_t offset, char *to, int64_t count,
                             tnsr_error *error)
{
    struct remote *remote = span->object->site->remote;
    span->readers++;
    if (span->state == SPAN_WAITING)
        span_start(span);
    cache_start_waiting(remote, span->state == SPAN_RUNNING);
    while (span->state == SPAN_RUNNING && remote->failure.status == TNSR_OK)
        pthread_cond_wait(&remote->moved, &remote->lock);
    const bool has_data = span->state == SPAN_DONE;
    if (has_data) {
        pthread_mutex_unlock(&remote->lock);
        copy_bytes(to, span->data + (offset - span->offset), count);
        pthread_mutex_lock(&remote->lock);
        span_consume(span, count);
    }
    span->readers--;
    return has_data ? TNSR_OK : object_fail(span->object, true, error);
}

static tnsr_status read_copy(struct object *object, int64_t offset, char *to, int64_t count,
                             tnsr_error *error)
{
    struct remote *remote = object->site->remote;
    while (object->copied < offset + count) {
        if (object->failure || remote->failure.status != TNSR_OK)
            return object_fail(object, true, error);
        pthread_cond_wait(&remote->moved, &remote->lock);
    }
    pthread_mutex_unlock(&remote->lock);
    const tnsr_status status =
        object->copy->bytes.read(&object->copy->bytes, offset, to, count, error);
    pthread_mutex_lock(&remote->lock);
    return status;
}

tnsr_status cache_read(struct object *object, int64_t offset, char *to, int64_t count,
                       tnsr_error *error)
{
    struct remote *remote = object->site->remote;
    if (count <= 0)
        return TNSR_OK;
    if (offset < 0 || count > object->size - offset)
        return fail_data(error, "%s: truncated: nothing to read at byte %" PRId64, object->path,
                         max64(offset, object->size));
    if (object->copy)
        return read_copy(object, offset, to, count, error);
    const int64_t end = offset + count,
                  ahead = min64(follow_stream(object, offset, count), remote->budget / 4),
                  reach =
                      first_within(object, end - 1, end) ? end : max64(end, offset + LEAST_BYTES);
    for (int64_t at = offset, taken; at < end; at += taken) {
        struct span *span = at > offset ? first_within(object, at, at + 1) : NULL;
        if (!span) {
            TRY_ALLOC(cover(object, at, reach, end, true), error);
            span = first_within(object, at, end);
            TRY_ALLOC(span, error);
        }
        if (span->looks_ahead && ahead >= LEAST_BYTES) {
            const int64_t guess = round_up(end + ahead, LEAST_BYTES);
            span->readers++;
            cover(object, end, guess, guess, true);
            cache_start_waiting(remote, true);
            span->readers--;
        }
        span->looks_ahead = false;
        taken = min64(end, span->offset + span->size) - at;
        TRY(read_span(span, at, to + (at - offset), taken, error));
    }
    return TNSR_OK;
}
