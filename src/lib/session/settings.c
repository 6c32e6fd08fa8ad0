/* The tables of the options that commands share, and the parsers of their values. */
#include "session/settings.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/formats.h"
#include "vulkan/vulkan.h"

enum { MAX_THREADS = 1024, MOST_OFFERED_CODECS = 16 };

struct settings settings_default(void)
{
    return (struct settings){.threads.value = min64(pool_default_threads(), MAX_THREADS),
                             .memory = 256 * MIB,
                             .device.index = VULKAN_BEST};
}

static tnsr_status parse_size(const struct option *option, const char *text, void *bytes,
                              tnsr_error *error)
{
    static const char units[] = "KMGT";
    const char *end;
    double size = text_to_double(text, &end);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (unit) {
        size *= (double)(KIB << 10 * (unit - units));
        end++;
    }
    if (!(size >= 1 && size <= 0x1p60) ||
        (*end && strcasecmp(end, "B") != 0 && !(unit && strcasecmp(end, "iB") == 0)))
        return fail_usage(error, "%s: '%s' is not a size such as 64M or 2G", option->name, text);
    *(int64_t *)bytes = max64((int64_t)size, KIB);
    return TNSR_OK;
}

static tnsr_status parse_format(const struct option *option, const char *text, void *format,
                                tnsr_error *error)
{
    return format_parse(option->name, text, format, error);
}

static tnsr_status parse_compression(const struct option *option, const char *text, void *field,
                                     tnsr_error *error)
{
    const struct codec *offered[MOST_OFFERED_CODECS + 1] = {0};
    const char *names[MOST_OFFERED_CODECS + 2] = {0}, *colon = strchr(text, ':');
    char name[64] = "";
    int count = 0, index;
    for (const struct codec *codec = codec_table; codec->name && count < MOST_OFFERED_CODECS;
         codec++) {
        if (codec->is_offered) {
            offered[count] = codec;
            names[count++] = codec->name;
        }
    }
    names[count] = "none";
    text_append(name, sizeof name, "%.*s", (int)strcspn(text, ":"), text);
    TRY(text_choose(option->name, name, names, &index, error));
    const struct codec *codec = offered[index];
    int64_t level = codec ? codec->usual_level : 0;
    if (colon && !level)
        return fail_usage(error, "--compress: %s takes no level", name);
    if (colon)
        TRY(integer_parse("--compress level", colon + 1, codec->lowest_level, codec->highest_level,
                          &level, error));
    struct compression *compression = field;
    *compression = (struct compression){.is_given = true};
    if (codec && !codec->shuffles)
        compression->filters[compression->count++] =
            (struct filter){.id = FILTER_SHUFFLE, .name = "shuffle"};
    if (codec)
        compression->filters[compression->count++] = codec_filter(codec, (int)level);
    return TNSR_OK;
}

/* time=-1,lat=10 */
static bool read_named_extents(const char *text, struct shape *extents)
{
    for (const char *at = text; extents->rank < TNSR_MAX_RANK; at++) {
        const char *equals = at + strcspn(at, "=,");
        if (equals == at || *equals != '=')
            return false;
        extents->dims[extents->rank++] = strtoll(equals + 1, (char **)&at, 10);
        if (at == equals + 1 || *at != ',')
            return at > equals + 1 && !*at;
    }
    return false;
}

int grid_find_axis(const struct given_grid *grid, const char *name)
{
    int found = -1;
    const char *at = grid->names;
    for (int i = 0; name && i < grid->value.rank; i++, at = strchrnul(at, ',') + 1) {
        at += strspn(at, " ");
        if (text_starts_with(at, name) && at[strlen(name)] == '=')
            found = i;
    }
    return found;
}

static tnsr_status parse_chunk(const struct option *option, const char *text, void *field,
                               tnsr_error *error)
{
    struct given_grid *grid = field;
    *grid = (struct given_grid){true, .names = strchr(text, '=') ? text : NULL};
    if (!grid->names)
        TRY(shape_parse(option->name, text, &grid->value, error));
    else if (!read_named_extents(text, &grid->value))
        return fail_usage(error, "%s: '%s' is neither a shape nor a list such as time=-1,lat=10",
                          option->name, text);
    for (int i = 0; i < grid->value.rank; i++)
        if ((grid->value.dims[i] < 1 && grid->value.dims[i] != -1) ||
            (grid->names && grid->value.dims[i] > SHAPE_MAX_COUNT))
            return fail_usage(error, "%s: every extent must be 1 or more, or -1 for a whole axis",
                              option->name);
    return TNSR_OK;
}

static tnsr_status parse_range(const struct option *option, const char *text, void *field,
                               tnsr_error *error)
{
    struct value_range *range = field;
    const char *at = text, *end;
    for (int i = 0; i < 2; i++, at = end + 1) {
        const double value = range->ends[i] = text_to_double(at, &end);
        const bool is_number = end > at && isfinite(value);
        end += range->in_percent[i] = *end == '%';
        if (!is_number || *end != (i ? '\0' : ',') ||
            (range->in_percent[i] && (value < 0 || value > 100)))
            return fail_usage(error, "%s: '%s' is not a range such as 0,255 or 1%%,99%%",
                              option->name, text);
    }
    if (range->in_percent[0] == range->in_percent[1] && range->ends[0] >= range->ends[1])
        return fail_usage(error, "%s: '%s' does not rise", option->name, text);
    range->is_given = true;
    return TNSR_OK;
}

static tnsr_status parse_seed(const struct option *option, const char *text, void *seed,
                              tnsr_error *error)
{
    char *end;
    errno = 0;
    *(uint64_t *)seed = strtoull(text, &end, 10);
    if (errno || end == text || *end || strchr(text, '-'))
        return fail_usage(error, "%s: '%s' is not a whole number from 0 to 2^64-1", option->name,
                          text);
    return TNSR_OK;
}

static tnsr_status parse_device(const struct option *option, const char *text, void *field,
                                tnsr_error *error)
{
    static const char *const names[] = {
        [DEVICE_CPU] = "cpu", [DEVICE_AUTO] = "auto", [DEVICE_VULKAN] = "vulkan", NULL};
    int kind = DEVICE_VULKAN;
    int64_t index = VULKAN_BEST;
    if (text_starts_with(text, "vulkan:"))
        TRY(integer_parse(option->name, text + strlen("vulkan:"), 0, 1023, &index, error));
    else if (text_choose(option->name, text, names, &kind, error) != TNSR_OK)
        return with_hint(error->status, error,
                         "a GPU of any make is vulkan; tnsr devices lists them");
    *(struct device_choice *)field =
        (struct device_choice){.is_given = true, .kind = (unsigned)kind, .index = (int)index};
    return TNSR_OK;
}

tnsr_status settings_choose_device(struct settings *settings, tnsr_error *error)
{
    const struct option variable = {.name = "TNSR_DEVICE"};
    const char *text = getenv(variable.name);
    if (settings->device.is_given)
        return TNSR_OK;
    TRY(parse_device(&variable, text && *text ? text : "auto", &settings->device, error));
    settings->device.is_given = false;
    return TNSR_OK;
}

void settings_settle_shard(struct settings *settings)
{
    const char *output = settings->output;
    if (settings->shard.count < 2 || !output || location_of(output)->is_standard ||
        strstr(output, SHARD_MARK))
        return;
    settings->joint = settings->shard;
    settings->shard = (struct job_shard){0};
}

static tnsr_status shard_from_launcher(struct job_shard *shard, tnsr_error *error)
{
    /* The innermost launcher comes first: mpirun may itself run under Slurm. */
    static const char *const variables[][2] = {{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                               {"PMI_RANK", "PMI_SIZE"},
                                               {"SLURM_PROCID", "SLURM_NTASKS"}};
    shard->misses_array = getenv("SLURM_ARRAY_TASK_ID") != NULL;
    for (int i = 0; i < COUNT_OF(variables); i++) {
        const char *rank = getenv(variables[i][0]), *size = getenv(variables[i][1]);
        if (!rank || !size)
            continue;
        TRY(integer_parse(variables[i][1], size, 1, INT32_MAX, &shard->count, error));
        if (i == COUNT_OF(variables) - 1 && shard->count > 1 && getenv("SLURM_JOB_ID") &&
            !getenv("SLURM_STEP_ID"))
            return with_hint(fail_usage(error,
                                        "--shard auto: the job has %s tasks, but a batch script "
                                        "runs once, so only shard 0 would be made",
                                        size),
                             error, "start it with srun");
        return integer_parse(variables[i][0], rank, 0, shard->count - 1, &shard->index, error);
    }
    return with_hint(fail_usage(error, "--shard auto: not started by Open MPI, MPICH or Slurm"),
                     error, "give the part yourself: --shard %s/N",
                     shard->misses_array ? "$SLURM_ARRAY_TASK_ID" : "K");
}

static tnsr_status parse_shard(const struct option *option, const char *text, void *field,
                               tnsr_error *error)
{
    (void)option;
    struct job_shard *shard = field;
    if (strcmp(text, "auto") == 0)
        return shard_from_launcher(shard, error);
    const char *slash = strchr(text, '/');
    if (!slash)
        return fail_usage(error, "--shard: '%s' is neither K/N nor auto", text);
    char part[32] = "";
    text_append(part, sizeof part, "%.*s", (int)(slash - text), text);
    TRY(integer_parse("--shard N", slash + 1, 1, INT32_MAX, &shard->count, error));
    return integer_parse("--shard K", part, 0, shard->count - 1, &shard->index, error);
}

#define SETTING(field) .offset = offsetof(struct settings, field)
#define RANGE_OPTION                                                           \
    .name = "--range", .value = "LO,HI", SETTING(range), .parse = parse_range, \
    .help = "the values that a picture spans, or 1%,99%"

static const char *const cf_modes[] = {"decode", "raw", NULL}, *const checks[] = {"finite", NULL};
static const char *const overflow_modes[] = {"error", "saturate", "wrap",
                                             NULL}; /* as enum overflow */

const struct option reading_options[] = {
    {.name = "--from",
     .value = "FORMAT",
     SETTING(from),
     .parse = parse_format,
     .group = "Inputs",
     .help = "the format of an input with no signature or extension"},
    {.name = "--cf",
     .value = "decode|raw",
     SETTING(cf),
     .parse = option_choice,
     .choices = cf_modes,
     .help = "always unpack values and mask missing ones, or never"},
    {.name = "--drop",
     .value = "PATTERN",
     SETTING(drops),
     .repeats = true,
     .help = "act as if the inputs lacked these; may be repeated"},
    {.name = "--stack-files",
     SETTING(stack_files),
     .help = "join the files of a pattern along a new axis"},
    {.name = "--follow-external",
     SETTING(follow_external),
     .is_incidental = true,
     .help = "let an HDF5 file lead outside its own folder"},
    {.name = "--header",
     .value = "'NAME: VALUE'",
     SETTING(headers),
     .is_incidental = true,
     .repeats = true,
     .help = "send it to the URLs' host; may be repeated"},
    {.name = "--threads",
     .value = "N",
     SETTING(threads),
     .is_incidental = true,
     .parse = option_integer,
     .low = 1,
     .high = MAX_THREADS,
     .group = "Resources and messages",
     .help = "threads to use (default: the CPUs allowed)"},
    {.name = "--mem",
     .value = "SIZE",
     SETTING(memory),
     .is_incidental = true,
     .parse = parse_size,
     .help = "memory for tiles (default: 256M)"},
    {.name = "--lock-timeout",
     .value = "SECONDS",
     SETTING(lock_timeout),
     .is_incidental = true,
     .parse = option_real,
     .high = INT64_MAX,
     .help = "how long to wait for a locked file"},
    {.name = "--progress",
     SETTING(progress),
     .is_incidental = true,
     .is_for_program = true,
     .help = "show progress, even if not on a terminal"},
    {.name = "--no-progress",
     SETTING(no_progress),
     .is_incidental = true,
     .is_for_program = true,
     .help = "never show progress"},
    {.name = "--verbose",
     .short_name = "-v",
     SETTING(verbose),
     .is_incidental = true,
     .is_for_program = true,
     .help = "say what is being done"},
    {0},
};

const struct option writing_options[] = {
    {.name = "--output",
     .short_name = "-o",
     .value = "REF",
     SETTING(output),
     .is_incidental = true,
     .is_for_program = true,
     .group = "Output",
     .help = "where to write (default: standard output)"},
    {.name = "--to",
     .value = "FORMAT",
     SETTING(to),
     .parse = parse_format,
     .help = "the output's format, such as npy, h5 or csv"},
    {.name = "--dtype",
     .value = "T",
     SETTING(dtype),
     .parse = option_dtype,
     .help = "the result's dtype"},
    {.name = "--overflow",
     .value = "MODE",
     SETTING(overflow),
     .parse = option_choice,
     .choices = overflow_modes,
     .help = "error, saturate or wrap, for a value that does not fit"},
    {.name = "--check",
     .value = "finite",
     SETTING(check),
     .parse = option_choice,
     .choices = checks,
     .help = "write nothing if the result has NaN or an infinity"},
    {.name = "--compress",
     .value = "HOW",
     SETTING(compression),
     .parse = parse_compression,
     .group = "Storage",
     .help = "gzip|zstd|blosc[:LEVEL], lzf, lz4, bitshuffle or none"},
    {.name = "--chunks",
     .value = "SHAPE",
     SETTING(chunk),
     .parse = parse_chunk,
     .help = "a chunk's shape, or time=-1,lat=10; -1 is a whole axis"},
    {.name = "--zarr-shards",
     .value = "SHAPE",
     SETTING(zarr_shards),
     .parse = parse_chunk,
     .help = "pack Zarr chunks into files of this shape"},
    {RANGE_OPTION, .group = "Output"},
    {.name = "--max-file-size",
     .value = "SIZE",
     SETTING(max_file_size),
     .parse = parse_size,
     .group = "Models",
     .help = "of a checkpoint's files (default: 5G), or to split GGUF"},
    {.name = "--quantize",
     .value = "[PATTERN=]TYPE",
     SETTING(quantisations),
     .repeats = true,
     .help = "in GGUF: q8_0, q4_k and the like; may be repeated"},
    {.name = "--config",
     .value = "KEY=VALUE",
     SETTING(configuration),
     .repeats = true,
     .help = "set a key of config.json; may be repeated"},
    {.name = "--alias",
     .value = "NAME",
     SETTING(aliases),
     .repeats = true,
     .is_for_program = true,
     .group = "Names and attributes",
     .help = "a further name for the tensor; may be repeated"},
    {.name = "--attr",
     .value = "KEY=VALUE",
     SETTING(attributes),
     .repeats = true,
     .help = "set an attribute of each data tensor; may be repeated"},
    {.name = "--meta",
     .value = "KEY=VALUE",
     SETTING(metadata),
     .repeats = true,
     .help = "set an attribute of the file; may be repeated"},
    {.name = "--unset",
     .value = "KEY",
     SETTING(unset),
     .repeats = true,
     .help = "remove an attribute from both; may be repeated"},
    {.name = "--coords",
     SETTING(with_coordinates),
     .group = "Output",
     .help = "in CSV: a row for each element, with its coordinates"},
    {.name = "--append",
     SETTING(append),
     .group = "An output that exists",
     .help = "add the result along the output's first axis"},
    {.name = "--region",
     .value = "SLICE",
     SETTING(region),
     .help = "write into that part of the output"},
    {.name = "--no-clobber",
     SETTING(no_clobber),
     .is_incidental = true,
     .help = "fail if the output exists"},
    {.name = "--force",
     SETTING(force),
     .is_incidental = true,
     .help = "replace a file, even if something in it is lost"},
    {.name = "--in-place",
     SETTING(in_place),
     .is_incidental = true,
     .is_for_program = true,
     .help = "update a file without copying it (not crash-safe)"},
    {.name = "--sync",
     SETTING(sync),
     .is_incidental = true,
     .help = "flush the output to disk before it appears"},
    {0},
};

const struct option picture_options[] = {{RANGE_OPTION}, {0}};

const struct option adapter_options[] = {
    {.name = "--lora",
     .value = "DIR[=SCALE]",
     SETTING(adapters),
     .repeats = true,
     .group = "Models",
     .help = "merge a peft adapter; may be repeated"},
    {0},
};

const struct option shard_options[] = {
    {.name = "--shard",
     .value = "K/N|auto",
     SETTING(shard),
     .is_incidental = true,
     .parse = parse_shard,
     .group = "Where it runs",
     .help = "do only part K of N of the work"},
    {0},
};

const struct option device_options[] = {
    {.name = "--device",
     .value = "D",
     SETTING(device),
     .is_incidental = true,
     .parse = parse_device,
     .group = "Where it runs",
     .help = "auto, cpu or vulkan[:N] (default: $TNSR_DEVICE or auto)"},
    {.name = "--explain",
     SETTING(explain),
     .is_incidental = true,
     .is_for_program = true,
     .help = "print the plan, and run nothing"},
    {0},
};

const struct option random_options[] = {
    {.name = "--seed",
     .value = "N",
     SETTING(seed),
     .parse = parse_seed,
     .group = "Options",
     .help = "for random numbers (default: 0)"},
    {0},
};

const struct option choosing_options[] = {
    {.name = "--include",
     .value = "PATTERN",
     SETTING(includes),
     .repeats = true,
     .group = "Choosing tensors",
     .help = "take only the tensors that match; may be repeated"},
    {.name = "--exclude",
     .value = "PATTERN",
     SETTING(excludes),
     .repeats = true,
     .help = "leave out the tensors that match; may be repeated"},
    {.name = "--rename",
     .value = "s/ERE/TEXT/",
     SETTING(renames),
     .repeats = true,
     .help = "change names, as sed -E does; may be repeated"},
    {.name = "--keep-rest",
     SETTING(keep_rest),
     .help = "copy what was not chosen to the output, if any"},
    {0},
};

const struct option comparing_options[] = {
    {.name = "--atol",
     .value = "A",
     SETTING(atol),
     .parse = option_real,
     .high = INT64_MAX,
     .help = "allow abs(got - want) <= A + R * abs(want)"},
    {.name = "--rtol",
     .value = "R",
     SETTING(rtol),
     .parse = option_real,
     .high = INT64_MAX,
     .help = "see --atol; both are 0 unless given"},
    {.name = "--min-cosine",
     .value = "C",
     SETTING(min_cosine),
     .parse = option_real,
     .low = -1,
     .high = 1,
     .help = "require this cosine similarity"},
    {.name = "--equal-nan", SETTING(equal_nan), .help = "let NaN match NaN"},
    {.name = "--attrs",
     SETTING(compares_attributes),
     .help = "compare attributes and metadata too"},
    {0},
};
