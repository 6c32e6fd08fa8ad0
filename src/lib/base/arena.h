/* Memory and resources that end together. A zeroed arena is ready for use. */
#ifndef TNSR_BASE_ARENA_H
#define TNSR_BASE_ARENA_H

#include "base/error.h"

struct arena {
    struct arena_block *blocks;
    struct arena_cleanup *cleanups;
};

/* Zeroed memory, or NULL. */
void *arena_alloc(struct arena *arena, int64_t count, size_t size);
#define ARENA_NEW(arena, type, count) ((type *)arena_alloc(arena, count, sizeof(type)))
void *arena_copy(struct arena *arena, const void *items, int64_t count, size_t size);
/* A copy of one struct, which may be a compound literal. */
#define ARENA_COPY(arena, ...) arena_copy(arena, &(__VA_ARGS__), 1, sizeof(__VA_ARGS__))
char *arena_text(struct arena *arena, const char *text, int64_t length);
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2);

/* Makes room for item `count` of an array that only ever grew through this call. */
bool arena_grow(struct arena *arena, void *array_pointer, int64_t count, size_t size);
#define ARENA_GROW(arena, array, count) \
    arena_grow(arena, &(array), count, sizeof(__typeof__(*(array))))

/* Cleanups run last first. One that cannot be recorded runs at once, and the call fails. */
tnsr_status arena_defer(struct arena *arena, void (*cleanup)(void *), void *object,
                        tnsr_error *error);
/* An arena that ends with its parent, if it is not freed before. */
tnsr_status arena_child(struct arena **child, struct arena *parent, tnsr_error *error);
void arena_free(struct arena *arena);

enum { CACHE_LINE = 64, HUGE_PAGE_BYTES = 2 << 20 };

/* Uninitialised memory for bulk data, aligned for any vector; freed by free(). */
void *bulk_alloc(int64_t bytes);
/* The same, but it ends with the arena. */
void *arena_bulk(struct arena *arena, int64_t bytes);

/* The first cache line that begins in the memory, which needs CACHE_LINE bytes to spare. */
static inline char *first_cache_line(char *memory)
{
    return memory + -(uintptr_t)memory % CACHE_LINE;
}

#endif
