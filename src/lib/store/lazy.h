/* A store that stands for one in a file, and has that open only while it is acquired. A command can
 * thus have more inputs than the process may have open files. */
#ifndef TNSR_STORE_LAZY_H
#define TNSR_STORE_LAZY_H

#include "store/store.h"

struct lazy_store;
/* All that it opens belongs to the arena. It may be called from any thread. */
typedef tnsr_status lazy_opener(struct lazy_store *, struct arena *, struct store **, tnsr_error *);

struct lazy_store {
    struct store store;
    lazy_opener *open;
    pthread_mutex_t lock;
    int holders;
    struct arena arena;
    struct store *opened;
};

/* Opens the store to learn what it is. As that may have been costly, it stays open until its first
 * release, or lazy_store_close. The label must outlive it. */
tnsr_status lazy_store_open(struct lazy_store *lazy, struct arena *arena, lazy_opener *open,
                            const char *label, tnsr_error *error);
/* Nothing may have it acquired. */
void lazy_store_close(void *lazy);

#endif
