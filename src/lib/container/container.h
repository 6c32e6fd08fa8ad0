/* An open input, as a list of entries. Even a file of a single tensor is opened as a container. */
#ifndef TNSR_CONTAINER_CONTAINER_H
#define TNSR_CONTAINER_CONTAINER_H

#include <stdatomic.h>

#include "base/table.h"
#include "container/entry.h"
#include "io/input.h"

enum { CONTAINER_MAX_ENTRIES = 1000000 };

struct read_options {
    const struct notifier *notifier;
    struct lock_timeout timeout;
    bool follow_external;
    bool compares_attributes;  /* so others_digest is worth its cost */
    bool zero_fill_is_missing; /* in Zarr 2, where 0 is mostly just the writer's default */
    int64_t spool_memory;
    int threads;
};

struct container {
    const struct format *format;
    struct arena
        *arena; /* for the listing, which outlives the input; `state` goes into the input's */
    struct input *input;
    const struct read_options *options;
    struct spec spec;
    struct tensor_entry **entries;
    int count;
    struct group *groups;
    int group_count;
    struct table by_name;         /* filled by container_find */
    const char *unlisted;         /* something that it holds, and no copy keeps: "its user block" */
    bool is_being_written;        /* it is marked as open in another program */
    bool is_growing;              /* that program only appends, so what was listed can be read */
    struct growth growth;         /* of a file that tnsr can append to in place */
    atomic_bool link_has_changed; /* so has another file that it was read through */
    atomic_uint_fast64_t links_digest; /* the sum of location_digest over such files so far */
    void *state;
};

/* `arena` may be the input's. */
tnsr_status container_open(struct container **out, struct arena *arena, struct input *input,
                           const struct format *format, const struct spec *spec,
                           const struct read_options *options, tnsr_error *error);
/* For a format that can tell its count before it spends memory on the entries. */
tnsr_status container_check_count(const struct container *container, int64_t count,
                                  tnsr_error *error);
/* `name` must outlive the container. */
tnsr_status container_add(struct container *container, const char *name,
                          struct tensor_entry **entry, tnsr_error *error);
/* An entry that is not in the list. */
tnsr_status container_make_entry(const struct container *container, const char *name,
                                 struct tensor_entry **entry, tnsr_error *error);
/* container_add, with a shape that is checked. */
tnsr_status container_add_tensor(struct container *container, const char *name, tnsr_dtype dtype,
                                 const struct shape *shape, struct tensor_entry **entry,
                                 tnsr_error *error);
/* Fails if two entries have one name. */
tnsr_status container_check_names(const struct container *container, tnsr_error *error);
/* Fails unless the file reaches to where the entry ends. */
tnsr_status container_check_end(const struct container *container, const struct tensor_entry *entry,
                                int64_t end, tnsr_error *error);
/* FILE or FILE:NAME. NULL when out of memory. */
const char *container_label(const struct container *container, const struct tensor_entry *entry,
                            struct arena *arena);
tnsr_status container_add_group(struct container *container, struct group group, tnsr_error *error);
/* The attributes of the file as a whole, which may be none. */
tnsr_status container_read_root(struct container *container, struct attributes *attributes,
                                tnsr_error *error);
/* The entry of that name, or those of the group of that name, or all where it is NULL. */
tnsr_status container_select(struct container *container, const char *name,
                             struct tensor_entry ***entries, int *count, tnsr_error *error);
/* The entry that has this name, or NULL. It is quick for any number of calls. */
tnsr_status container_find(struct container *container, const char *name,
                           const struct tensor_entry **entry, tnsr_error *error);
/* Fails, naming the nearest tensor or listing some. */
tnsr_status container_fail_missing(struct container *container, const char *name,
                                   tnsr_error *error);
void entries_hint(struct tensor_entry *const *entries, int count, tnsr_error *error);

#endif
