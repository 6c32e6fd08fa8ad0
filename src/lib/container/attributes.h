/* The attributes of tensors and groups, in any format. */
#ifndef TNSR_CONTAINER_ATTRIBUTES_H
#define TNSR_CONTAINER_ATTRIBUTES_H

#include "base/arena.h"
#include "tensor/shape.h"
#include "tnsr.h"

struct stored_value {
    int64_t size;
    char bytes[];
};

struct attribute {
    const char *name;
    struct extents shape;
    const char **texts; /* NULL where it holds numbers */
    bool is_list;       /* even where it holds one value */
    bool fixed_length;  /* HDF5 has two kinds of string, and some readers take only one */
    bool is_json;       /* its one text is a value that is neither text nor numbers */
    tnsr_dtype dtype;
    const void *numbers;
    /* GGUF's own form of it, where the above does not say all; else NULL. */
    const struct stored_value *as_stored;
    const char *comment; /* as a FITS card may have; or NULL */
};

struct attributes {
    struct attribute *items;
    int count;
    bool may_hide_packing;  /* some could not be read, and scale_factor may be among them */
    bool is_partial;        /* some are neither text nor numbers, and are left out */
    uint64_t others_digest; /* of those, or 0 where they could not be read */
};

/* The attributes of a group, or of the whole file where the name is "/". */
struct group {
    const char *name;
    struct attributes attributes;
    const char *origin;      /* its name in the writer's origin, or NULL */
    bool has_types_or_links; /* named types or soft links, in it or below it */
};

const struct attribute *attributes_find(const struct attributes *attributes, const char *name);
/* The text of a scalar string attribute, or NULL. */
const char *attributes_text(const struct attributes *attributes, const char *name);
bool attributes_add(struct attributes *attributes, struct arena *arena,
                    const struct attribute *attribute);
/* It does nothing for NULL. */
void attributes_remove(struct attributes *attributes, const struct attribute *item);
/* In place of one of its name, if there is one. The list must be the caller's own. */
bool attributes_set(struct attributes *attributes, struct arena *arena,
                    const struct attribute *attribute);
bool attributes_set_text(struct attributes *attributes, struct arena *arena, const char *name,
                         const char *text);
/* It keeps a copy of the numbers. Those of a float dtype are rounded to it. */
bool attributes_set_numbers(struct attributes *attributes, struct arena *arena, const char *name,
                            tnsr_dtype dtype, const struct shape *shape, const double *values);
bool attributes_set_number(struct attributes *attributes, struct arena *arena, const char *name,
                           tnsr_dtype dtype, double value);
/* Reads one that has just `count` real numbers. For any other it is false, and changes nothing. */
bool attributes_numbers(const struct attributes *attributes, const char *name, int64_t count,
                        double *values);
double attributes_number(const struct attributes *attributes, const char *name, double otherwise);
/* The names are separated by spaces. */
void attributes_remove_named(struct attributes *attributes, const char *names);
/* Whether it states a range of the values, which other values would make untrue. */
bool attribute_is_range(const char *name);
void attributes_remove_ranges(struct attributes *attributes);
/* Into a list of its own, so that some can be removed. */
bool attributes_copy(struct attributes *attributes, struct arena *arena);
/* Removes those that the others lack, or have with another value. */
void attributes_keep_common(struct attributes *attributes, const struct attributes *others);
/* Numbers are compared by value, and NaN equals NaN. */
bool attribute_equal(const struct attribute *a, const struct attribute *b);
/* NULL if none is the root. */
const struct group *groups_find_root(const struct group *groups, int count);
/* Makes one group of those that have one name. Where their attributes conflict, the first wins with
 * a warning. */
tnsr_status groups_merge(struct group *groups, int *count, struct arena *arena,
                         const struct notifier *notifier, tnsr_error *error);

#endif
