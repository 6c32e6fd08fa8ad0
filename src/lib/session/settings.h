/* What the options that commands share have been set to. */
#ifndef TNSR_SESSION_SETTINGS_H
#define TNSR_SESSION_SETTINGS_H

#include "container/format.h"
#include "session/option.h"

enum cf_mode { CF_DECODE, CF_RAW };

struct device_choice {
    bool is_given;
    enum { DEVICE_CPU, DEVICE_AUTO, DEVICE_VULKAN } kind;
    int index; /* of a Vulkan device, or VULKAN_BEST */
};

struct compression {
    bool is_given;
    struct filter filters[2]; /* a shuffle, unless the codec has its own, and the codec */
    int count;
};

/* The values that a picture spans. */
struct value_range {
    bool is_given, in_percent[2];
    double ends[2];
};

/* --chunks or --zarr-shards: an extent for each axis in turn, or for each of some names. */
struct given_grid {
    bool is_given;
    struct shape value;
    const char *names; /* the text, which has a NAME= before each extent; else NULL */
};

struct job_shard {
    int64_t index, count; /* the count is 0 without --shard */
    bool misses_array;    /* it was left to a launcher, in a task of a Slurm job array */
};

struct settings {
    const struct format *from;
    struct given_integer cf, threads;
    int64_t memory;
    struct given_real lock_timeout;
    struct words headers, drops;
    bool follow_external, stack_files, progress, no_progress, verbose;

    const char *output;
    const struct format *to;
    struct given_dtype dtype;
    bool dtype_is_default; /* the command gave it, and not the user */
    struct given_integer overflow, check;
    struct compression compression;
    struct given_grid chunk, zarr_shards;
    struct value_range range;
    int64_t max_file_size;      /* 0 unless given */
    struct words quantisations; /* [PATTERN=]TYPE */
    struct words configuration; /* KEY=VALUE */
    struct words adapters;      /* DIR[=SCALE] */
    struct words aliases;
    const char *region;
    struct words attributes, metadata, unset; /* KEY=VALUE, KEY=VALUE and KEY */
    bool with_coordinates;
    bool append, no_clobber, force, in_place, sync;

    uint64_t seed;

    struct words includes, excludes, renames;
    bool keep_rest;

    struct given_real atol, rtol, min_cosine;
    bool equal_nan, compares_attributes;

    struct job_shard shard; /* for an output that is a part of the result */
    struct job_shard joint; /* takes that one's place where all shards make one output */
    struct words arguments; /* of the command, which with the next tells shards that match */
    uint64_t options_digest;
    struct device_choice device;
    bool explain;
};

extern const struct option reading_options[], writing_options[], shard_options[], device_options[],
    adapter_options[], random_options[], choosing_options[], comparing_options[], picture_options[];

/* Which of a grid's extents is for the axis of that name, or -1. */
int grid_find_axis(const struct given_grid *grid, const char *name);

struct settings settings_default(void);
#define SHARD_MARK "{shard}"
/* Once the options are applied: makes --shard `joint`, if the shards are to make one output. */
void settings_settle_shard(struct settings *settings);
/* For work that may run on a GPU: without --device, $TNSR_DEVICE chooses, and else "auto". */
tnsr_status settings_choose_device(struct settings *settings, tnsr_error *error);

static inline bool settings_patch(const struct settings *settings)
{
    return settings->append || settings->region;
}

static inline bool settings_decode_cf(const struct settings *settings)
{
    return settings->cf.is_given && settings->cf.value == CF_DECODE;
}

static inline bool settings_read_raw(const struct settings *settings)
{
    return settings->cf.is_given && settings->cf.value == CF_RAW;
}

#endif
