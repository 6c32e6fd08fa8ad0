/* Opens a store when it is first acquired, and closes it when it is last released. */
#include "store/lazy.h"

#include <assert.h>

#include "base/sizes.h"

void lazy_store_close(void *object)
{
    struct lazy_store *lazy = object;
    assert(lazy->holders == 0);
    arena_free(&lazy->arena);
    lazy->opened = NULL;
}

static tnsr_status reopen(struct lazy_store *lazy, tnsr_error *error)
{
    tnsr_status status = lazy->open(lazy, &lazy->arena, &lazy->opened, error);
    if (status == TNSR_OK && (lazy->opened->dtype != lazy->store.dtype ||
                              !shape_equal(&lazy->opened->shape, &lazy->store.shape)))
        status = fail_data(error, "%s: it changed while it was being read", lazy->store.label);
    if (status != TNSR_OK)
        lazy_store_close(lazy);
    return status;
}

static tnsr_status lazy_acquire(struct store *store, tnsr_error *error)
{
    struct lazy_store *lazy = (struct lazy_store *)store;
    pthread_mutex_lock(&lazy->lock);
    const tnsr_status status = lazy->opened ? TNSR_OK : reopen(lazy, error);
    lazy->holders += status == TNSR_OK;
    pthread_mutex_unlock(&lazy->lock);
    return status;
}

static void lazy_release(struct store *store)
{
    struct lazy_store *lazy = (struct lazy_store *)store;
    pthread_mutex_lock(&lazy->lock);
    if (--lazy->holders == 0)
        lazy_store_close(lazy);
    pthread_mutex_unlock(&lazy->lock);
}

static tnsr_status lazy_read(struct store *store, const struct box *box, void *to,
                             tnsr_error *error)
{
    struct store *opened = ((struct lazy_store *)store)->opened;
    return opened->read(opened, box, to, error);
}

static void lazy_prefetch(struct store *store, const struct box *box, enum prefetch_step what)
{
    store_prefetch(((struct lazy_store *)store)->opened, box, what);
}

tnsr_status lazy_store_open(struct lazy_store *lazy, struct arena *arena, lazy_opener *open,
                            const char *label, tnsr_error *error)
{
    /* About what libhdf5 keeps for an open file, which is the most that a format does. */
    enum { OPEN_FILE_BYTES = 512 * 1024 };
    *lazy =
        (struct lazy_store){.store.label = label, .open = open, .lock = PTHREAD_MUTEX_INITIALIZER};
    TRY(arena_defer(arena, lazy_store_close, lazy, error));
    TRY(open(lazy, &lazy->arena, &lazy->opened, error));
    struct store *store = &lazy->store;
    *store = *lazy->opened;
    store->read = lazy_read;
    store->prefetch = lazy_prefetch;
    store->acquire = lazy_acquire;
    store->release = lazy_release;
    store->label = label;
    /* One that is in memory has been decoded into it. */
    store->open_bytes += store->access == STORE_MEMORY
                             ? shape_count(&store->shape) * dtype_size(store->dtype)
                             : OPEN_FILE_BYTES;
    if (store->chunk) {
        store->chunk = arena_copy(arena, store->chunk, store->shape.rank, sizeof(int64_t));
        TRY_ALLOC(store->chunk, error);
    }
    return TNSR_OK;
}
