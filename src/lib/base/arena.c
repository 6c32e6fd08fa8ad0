/* Arenas: blocks that are handed out in order and freed together, with a list of cleanups. */
#include "base/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/sizes.h"

/* Under AddressSanitizer each allocation has a block of its own, so that overruns are seen. */
#ifdef TNSR_SANITIZED
enum { LARGEST_BLOCK = 0 };
#else
enum { LARGEST_BLOCK = 64 * 1024 };
#endif

struct arena_block {
    struct arena_block *next;
    size_t used, size;
    alignas(16) char data[];
};

struct arena_cleanup {
    struct arena_cleanup *next;
    void (*run)(void *);
    void *object;
};

void *arena_alloc(struct arena *arena, int64_t count, size_t size)
{
    size_t bytes;
    if (count < 0 || __builtin_mul_overflow((size_t)count, size, &bytes) || bytes > SIZE_MAX / 2)
        return NULL;
    bytes = (bytes + 15) & ~(size_t)15;
    struct arena_block *block = arena->blocks;
    if (!block || block->size - block->used < bytes) {
        const int64_t usual =
            min64(block ? (int64_t)block->size + 2 * KIB : 2 * KIB, LARGEST_BLOCK);
        const size_t room = (size_t)max64((int64_t)bytes, usual);
        block = calloc(1, sizeof *block + room);
        if (!block)
            return NULL;
        *block = (struct arena_block){.next = arena->blocks, .size = room};
        arena->blocks = block;
    }
    block->used += bytes;
    return block->data + block->used - bytes;
}

void *arena_copy(struct arena *arena, const void *items, int64_t count, size_t size)
{
    void *copy = arena_alloc(arena, count, size);
    if (copy)
        copy_bytes(copy, items, count * (int64_t)size);
    return copy;
}

char *arena_text(struct arena *arena, const char *text, int64_t length)
{
    char *copy = arena_alloc(arena, length + 1, 1);
    if (copy)
        copy_bytes(copy, text, length);
    return copy;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    char first_try[256];
    va_list args;
    va_start(args, format);
    const int length = vsnprintf(first_try, sizeof first_try, format, args);
    va_end(args);
    if (length < (int)sizeof first_try)
        return length < 0 ? NULL : arena_text(arena, first_try, length);
    char *text = arena_alloc(arena, length + 1, 1);
    if (text) {
        va_start(args, format);
        vsnprintf(text, (size_t)length + 1, format, args);
        va_end(args);
    }
    return text;
}

bool arena_grow(struct arena *arena, void *array_pointer, int64_t count, size_t size)
{
    /* The capacity is the next power of two, so it needs no field. */
    if (count & (count - 1))
        return true;
    void *old, *grown = arena_alloc(arena, count ? 2 * count : 1, size);
    if (!grown)
        return false;
    memcpy(&old, array_pointer, sizeof old);
    copy_bytes(grown, old, count * (int64_t)size);
    memcpy(array_pointer, &grown, sizeof grown);
    return true;
}

tnsr_status arena_defer(struct arena *arena, void (*cleanup)(void *), void *object,
                        tnsr_error *error)
{
    struct arena_cleanup *entry = ARENA_NEW(arena, struct arena_cleanup, 1);
    if (!entry) {
        cleanup(object);
        return fail_memory(error);
    }
    *entry = (struct arena_cleanup){arena->cleanups, cleanup, object};
    arena->cleanups = entry;
    return TNSR_OK;
}

void arena_free(struct arena *arena)
{
    for (const struct arena_cleanup *entry = arena->cleanups; entry; entry = entry->next)
        entry->run(entry->object);
    for (struct arena_block *block = arena->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    *arena = (struct arena){0};
}

static void free_child(void *child)
{
    arena_free(child);
}

tnsr_status arena_child(struct arena **child, struct arena *parent, tnsr_error *error)
{
    *child = ARENA_NEW(parent, struct arena, 1);
    TRY_ALLOC(*child, error);
    return arena_defer(parent, free_child, *child, error);
}

void *bulk_alloc(int64_t bytes)
{
    /* Huge pages spare large buffers most of their page faults and TLB misses. */
    const int64_t alignment = bytes >= HUGE_PAGE_BYTES ? HUGE_PAGE_BYTES : CACHE_LINE;
    if (bytes < 0 || bytes > INT64_MAX / 2)
        return NULL;
    const size_t size = (size_t)round_up(max64(bytes, 1), alignment);
    void *memory = aligned_alloc((size_t)alignment, size);
    if (memory && alignment == HUGE_PAGE_BYTES)
        madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

void *arena_bulk(struct arena *arena, int64_t bytes)
{
    void *memory = bulk_alloc(bytes);
    return memory && arena_defer(arena, free, memory, &(tnsr_error){0}) == TNSR_OK ? memory : NULL;
}
