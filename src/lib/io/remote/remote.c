/* Begins and ends a command's remote state, and checks at the end that nothing has changed. */
#include <strings.h>

#include "base/sizes.h"
#include "io/remote/cache.h"

static void close_remote(void *object)
{
    struct remote *remote = object;
    site_forget(remote);
    client_close(remote->client);
    objects_free(remote);
}

tnsr_status remote_open(struct remote **out, struct arena *arena, struct names headers,
                        int64_t memory, const struct notifier *notifier, tnsr_error *error)
{
    for (int i = 0; i < headers.count; i++) {
        const char *line = headers.items[i];
        const size_t length = strcspn(line, ": \t");
        /* It is not shown, as it may be a secret. */
        if (length == 0 || line[length] != ':' || strpbrk(line, "\r\n"))
            return fail_usage(error, "--header: it must be one line of the form 'Name: value'");
    }
    struct remote *remote = ARENA_NEW(arena, struct remote, 1);
    TRY_ALLOC(remote, error);
    memory = max64(memory, 256 * KIB);
    *remote = (struct remote){
        .arena = arena,
        .headers = headers,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .moved = PTHREAD_COND_INITIALIZER,
        .budget = memory,
        .largest_span = max64(LEAST_BYTES, min64(memory / (CLIENT_CONNECTIONS / 2), 8 * MIB))};
    TAILQ_INIT(&remote->waiting);
    TAILQ_INIT(&remote->unread);
    TAILQ_INIT(&remote->stale);
    TRY(client_open(&remote->client, headers, notifier, error));
    TRY(arena_defer(arena, close_remote, remote, error));
    *out = remote;
    return TNSR_OK;
}

tnsr_status remote_register(struct remote *remote, const char **ref, extension_test *has_extension,
                            tnsr_error *error)
{
    struct url_parts parts;
    struct site *site;
    TRY(url_split(*ref, has_extension, remote->arena, &parts, error));
    TRY(site_add(&site, remote, &parts, remote->arena, error));
    const char *origin = site->server ? url_origin(site->server, remote->arena) : site->bucket;
    TRY_ALLOC(origin, error);
    *ref = arena_printf(remote->arena, "%s%s", site->name, parts.rest);
    TRY_ALLOC(*ref, error);
    if (remote->headers.count && remote->origin && strcasecmp(origin, remote->origin) != 0)
        return with_hint(fail_usage(error,
                                    "--header: it is for one host, but there are URLs on %s and %s",
                                    remote->origin, origin),
                         error, "~/.netrc can hold a password for each");
    remote->origin = origin;
    TRY_ALLOC(names_add(&remote->names, remote->arena, site->name), error);
    return TNSR_OK;
}

void remote_prefetch(const struct remote *remote)
{
    for (int i = 0; i < remote->names.count; i++)
        location_prefetch(remote->names.items[i], 0);
}

tnsr_status remote_check(struct remote *remote, tnsr_error *error)
{
    pthread_mutex_lock(&remote->lock);
    const tnsr_status status = remote->failure.status;
    if (status != TNSR_OK)
        *error = remote->failure;
    pthread_mutex_unlock(&remote->lock);
    return status;
}

tnsr_status remote_confirm(struct remote *remote, tnsr_error *error)
{
    pthread_mutex_lock(&remote->lock);
    for (struct object *o = remote->kept; remote->has_pieces && o; o = o->next_kept) {
        if (!o->has_version || o->size <= 0 || o->copy)
            continue;
        o->head = span_create(o, 0, 1, 0);
        if (o->head)
            o->head->readers++;
        else
            (void)fail_memory(&remote->failure);
    }
    cache_start_waiting(remote, true);
    for (struct object *o = remote->kept; remote->has_pieces && o; o = o->next_kept) {
        if (!o->head || o->head->readers == 0)
            continue;
        if (o->head->state == SPAN_WAITING)
            span_start(o->head);
        while (o->head->state == SPAN_RUNNING && remote->failure.status == TNSR_OK)
            pthread_cond_wait(&remote->moved, &remote->lock);
        if (o->head->state != SPAN_DONE)
            (void)object_fail(o, true, NULL);
        o->head->readers--;
    }
    remote->has_pieces = false;
    pthread_mutex_unlock(&remote->lock);
    return remote_check(remote, error);
}
