/* A chained hash table in an arena. */
#include "base/table.h"

#include "base/sizes.h"

struct table_item {
    struct table_item *next;
    void *value;
    uint64_t hash;
    size_t bytes;
    char key[];
};

uint64_t hash_bytes(uint64_t earlier, const void *data, size_t bytes)
{
    const char *key = data;
    uint64_t hash = earlier * UINT64_C(0xd6e8feb86659fd93) + bytes;
    for (size_t at = 0; at < bytes; at += 8) {
        uint64_t word = 0;
        memcpy(&word, key + at, bytes - at < 8 ? bytes - at : 8);
        hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }
    return hash;
}

static struct table_item **bucket_of(const struct table *table, uint64_t hash)
{
    return &table->buckets[hash & (uint64_t)(table->capacity - 1)];
}

static struct table_item *find_item(const struct table *table, uint64_t hash, const void *key,
                                    size_t bytes)
{
    struct table_item *item = table->capacity ? *bucket_of(table, hash) : NULL;
    while (item && !(item->hash == hash && item->bytes == bytes && !memcmp(item->key, key, bytes)))
        item = item->next;
    return item;
}

static void link_item(struct table *table, struct table_item *item)
{
    item->next = *bucket_of(table, item->hash);
    *bucket_of(table, item->hash) = item;
}

static bool grow(struct table *table, struct arena *arena)
{
    const struct table old = *table;
    const int64_t capacity = max64(16, 4 * old.capacity);
    struct table_item **buckets = ARENA_NEW(arena, struct table_item *, capacity);
    if (!buckets)
        return false;
    table->buckets = buckets;
    table->capacity = capacity;
    for (int64_t i = 0; i < old.capacity; i++) {
        for (struct table_item *item = old.buckets[i], *next; item; item = next) {
            next = item->next;
            link_item(table, item);
        }
    }
    return true;
}

void *table_find(const struct table *table, const void *key, size_t bytes)
{
    const struct table_item *item = find_item(table, hash_bytes(0, key, bytes), key, bytes);
    return item ? item->value : NULL;
}

void **table_place(struct table *table, struct arena *arena, const void *key, size_t bytes)
{
    const uint64_t hash = hash_bytes(0, key, bytes);
    struct table_item *item = find_item(table, hash, key, bytes);
    if (item)
        return &item->value;
    if (table->count == table->capacity && !grow(table, arena))
        return NULL;
    item = arena_alloc(arena, 1, sizeof *item + bytes);
    if (!item)
        return NULL;
    *item = (struct table_item){.hash = hash, .bytes = bytes};
    memcpy(item->key, key, bytes);
    link_item(table, item);
    table->count++;
    return &item->value;
}
