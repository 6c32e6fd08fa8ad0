/* What the libFuzzer targets share. */
#ifndef TNSR_TESTS_FUZZ_H
#define TNSR_TESTS_FUZZ_H

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "container/format.h"
#include "formats/formats.h"
#include "tnsr.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Any input may be refused, but only with a message of one line. */
static inline void check_outcome(tnsr_status status, const tnsr_error *error, tnsr_tensor *tensor)
{
    if ((status == TNSR_OK) != (tensor != NULL))
        abort();
    if (status != TNSR_OK &&
        (error->status != status || !error->message[0] || strpbrk(error->message, "\n\033")))
        abort();
    tnsr_tensor_free(tensor);
}

static inline void put(const char *path, const uint8_t *data, size_t size)
{
    unlink(path);
    const int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || write(fd, data, size) != (ssize_t)size)
        abort();
    close(fd);
}

/* Loads the bytes as a file, by a REF that ends in `suffix`. */
static inline void load_bytes(const void *data, size_t size, const char *suffix, const char *option)
{
    const int fd = memfd_create("fuzz", 0);
    char ref[512];
    tnsr_tensor *tensor;
    tnsr_error error;
    if (fd < 0 || pwrite(fd, data, size, 0) != (ssize_t)size)
        abort();
    snprintf(ref, sizeof ref, "/proc/self/fd/%d%s", fd, suffix);
    const tnsr_status status =
        tnsr_load(&tensor, ref, (const char *[]){"threads=1", option, NULL}, &error);
    check_outcome(status, &error, tensor);
    close(fd);
}

/* As if every other element were taken, and the last two axes changed places. */
static inline tnsr_status try_following(const struct format *format,
                                        const struct tensor_entry *entry, struct arena *arena,
                                        tnsr_error *error)
{
    const int rank = entry->shape.rank;
    struct lineage lineage = {entry, {rank}, .keeps_values = true};
    struct attributes attributes = entry->attributes;
    for (int i = 0; i < rank; i++) {
        lineage.axes[i] =
            (struct lineage_axis){rank > 1 && i >= rank - 2 ? 2 * rank - 3 - i : i, 1, 2};
        lineage.shape.dims[i] = entry->shape.dims[lineage.axes[i].axis] / 2;
    }
    TRY_ALLOC(attributes_copy(&attributes, arena), error);
    return format->follow_header(&lineage, &attributes, arena, error);
}

static inline tnsr_status try_entry(struct container *container, const struct tensor_entry *entry,
                                    struct arena *arena, tnsr_error *error)
{
    enum { MOST_ALONG_AXIS = 3, MOST_ELEMENTS = 4096, LARGEST_CHUNK = 1 << 20 };
    static _Alignas(16) char elements[16 * MOST_ELEMENTS];
    struct decomposition decomposition;
    struct store *store;
    if (container->format->follow_header && entry_is_tensor(entry))
        TRY(try_following(container->format, entry, arena, error));
    if (!entry_is_tensor(entry) &&
        (entry->unsupported.is_damaged || !container->format->decompose ||
         ELEMENT_COUNT(&entry->shape) > MOST_ELEMENTS))
        return TNSR_OK;
    if (!entry_is_tensor(entry)) {
        TRY(decomposition_open(&decomposition, arena, "input", LARGEST_CHUNK, error));
        return container->format->decompose(container, entry, &decomposition, error);
    }
    TRY(container->format->open_store(container, entry, arena, &store, error));
    struct box box = box_of_whole(store->shape.rank, store->shape.dims);
    for (int i = 0; i < box.rank; i++)
        box.count[i] -= box.start[i] =
            box.count[i] > MOST_ALONG_AXIS ? box.count[i] - MOST_ALONG_AXIS : 0;
    return box_count(&box) == 0 || box_count(&box) > MOST_ELEMENTS ||
                   store_chunk_bytes(store) > LARGEST_CHUNK
               ? TNSR_OK
               : store->read(store, &box, elements, error);
}

static inline tnsr_status try_entries(const char *path, struct arena *arena, const char *name,
                                      tnsr_error *error)
{
    static const struct notifier silent;
    static const struct read_options options = {&silent, .spool_memory = 1 << 20, .threads = 1};
    const struct format *format;
    struct input *input;
    struct container *container;
    struct tensor_entry **entries;
    int count;
    TRY(format_parse("format", name, &format, error));
    TRY(input_open(&input, arena, path, &silent, error));
    TRY(format_detect(&input, format, &(struct spec){0}, &format, error));
    if (strcmp(format->name, name) != 0)
        return TNSR_OK;
    TRY(container_open(&container, arena, input, format, &(struct spec){0}, &options, error));
    TRY(container_select(container, NULL, &entries, &count, error));
    for (int i = 0; i < count && i < 8; i++)
        if (try_entry(container, entries[i], arena, error) != TNSR_OK)
            check_outcome(error->status, error, NULL);
    return TNSR_OK;
}

/* Lists a file or folder of that format, and reads the far corner of its first tensors: a few bytes
 * may stand for far more than could be loaded. */
static inline void try_path(const char *path, const char *format)
{
    struct arena arena = {0};
    tnsr_error error;
    if (try_entries(path, &arena, format, &error) != TNSR_OK)
        check_outcome(error.status, &error, NULL);
    arena_free(&arena);
}

static inline int try_bytes(const void *data, size_t size, const char *format)
{
    const int fd = memfd_create("fuzz", 0);
    char path[40];
    if (fd < 0 || pwrite(fd, data, size, 0) != (ssize_t)size)
        abort();
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    try_path(path, format);
    close(fd);
    return 0;
}

#endif
