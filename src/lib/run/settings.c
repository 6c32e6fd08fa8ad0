#include "run/settings.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/sizes.h"
#include "base/text.h"

enum { MAX_THREADS = 1024 };

tnsr_status settings_parse_integer(const char *flag, const char *text, int64_t low, int64_t high,
                                   int64_t *value, tnsr_error *error)
{
    if (text_to_int(text, value) && *value >= low && *value <= high)
        return TNSR_OK;
    if (high == INT64_MAX)
        return fail_usage(error, "%s: '%s' is not a whole number of %" PRId64 " or more", flag,
                          text, low);
    return fail_usage(error, "%s: '%s' is not a whole number from %" PRId64 " to %" PRId64, flag,
                      text, low, high);
}

tnsr_status settings_parse_real(const char *flag, const char *text, double low, double high,
                                double *value, tnsr_error *error)
{
    const char *end;
    if (!text)
        return TNSR_OK;
    *value = text_to_double(text, &end);
    if (end == text || *end || !(*value >= low && *value <= high))
        return fail_usage(error, "%s: '%s' is not a number from %g to %g", flag, text, low, high);
    return TNSR_OK;
}

static tnsr_status parse_size(const char *text, int64_t *bytes, tnsr_error *error)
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
        return fail_usage(error, "--mem: '%s' is not a size such as 64M or 2G", text);
    *bytes = max64((int64_t)size, KIB);
    return TNSR_OK;
}

static tnsr_status parse_compression(const char *text, struct settings *settings, tnsr_error *error)
{
    static const char *const names[] = {"gzip", "zstd", "lzf", "none", NULL};
    static const struct {
        int id;
        int64_t usual, highest;
    } codecs[] = {{FILTER_GZIP, 4, 9}, {FILTER_ZSTD, 3, 22}, {FILTER_LZF}, {0}};
    const char *colon = strchr(text, ':');
    char name[64] = "";
    int index;
    text_append(name, sizeof name, "%.*s", (int)strcspn(text, ":"), text);
    TRY(text_choose("--compress", name, names, &index, error));
    int64_t level = codecs[index].usual;
    if (colon && !level)
        return fail_usage(error, "--compress: %s takes no level", name);
    if (colon)
        TRY(settings_parse_integer("--compress level", colon + 1, codecs[index].id != FILTER_GZIP,
                                   codecs[index].highest, &level, error));
    settings->filters[0] = (struct filter){FILTER_SHUFFLE, "shuffle"};
    settings->filters[1] = (struct filter){codecs[index].id, names[index], 1, {(unsigned)level}};
    settings->filter_count = codecs[index].id ? 2 : 0;
    return TNSR_OK;
}

tnsr_status settings_parse_device(const char *text, struct device_choice *choice, tnsr_error *error)
{
    static const char *const names[] = {"auto", "cpu", "vulkan", NULL};
    const char *what = text ? "--device" : "TNSR_DEVICE",
               *given = text ? text : getenv("TNSR_DEVICE");
    int kind = DEVICE_VULKAN;
    int64_t index = -1;
    if (given && text_starts_with(given, "vulkan:"))
        TRY(settings_parse_integer(what, given + strlen("vulkan:"), 0, 1023, &index, error));
    else
        TRY(text_choose(what, text || (given && *given) ? given : "auto", names, &kind, error));
    *choice = (struct device_choice){(unsigned)kind, (int)index};
    return TNSR_OK;
}

static tnsr_status shard_from_launcher(struct settings *settings, tnsr_error *error)
{
    /* The innermost launcher comes first: mpirun may itself run under Slurm. */
    static const char *const variables[][2] = {{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                               {"PMI_RANK", "PMI_SIZE"},
                                               {"SLURM_PROCID", "SLURM_NTASKS"}};
    for (int i = 0; i < COUNT_OF(variables); i++) {
        const char *rank = getenv(variables[i][0]), *size = getenv(variables[i][1]);
        if (!rank || !size)
            continue;
        TRY(settings_parse_integer(variables[i][1], size, 1, INT32_MAX, &settings->shard_count,
                                   error));
        return settings_parse_integer(variables[i][0], rank, 0, settings->shard_count - 1,
                                      &settings->shard, error);
    }
    return with_hint(fail_usage(error, "--shard auto: not started by Open MPI, MPICH or Slurm"),
                     error, "give the part yourself: --shard K/N");
}

static tnsr_status parse_shard(const char *text, struct settings *settings, tnsr_error *error)
{
    if (strcmp(text, "auto") == 0)
        return shard_from_launcher(settings, error);
    const char *slash = strchr(text, '/');
    if (!slash)
        return fail_usage(error, "--shard: '%s' is neither K/N nor auto", text);
    char part[32] = "";
    text_append(part, sizeof part, "%.*s", (int)(slash - text), text);
    TRY(settings_parse_integer("--shard N", slash + 1, 1, INT32_MAX, &settings->shard_count,
                               error));
    return settings_parse_integer("--shard K", part, 0, settings->shard_count - 1, &settings->shard,
                                  error);
}

static tnsr_status parse_writing(struct settings *settings, const struct tool_options *options,
                                 tnsr_error *error)
{
    static const char *const modes[] = {"error", "saturate", "wrap", NULL}, *const checks[] = {
                                                                                "finite", NULL};
    int index;
    TRY(text_choose("--overflow", options->overflow ? options->overflow : "error", modes, &index,
                    error));
    settings->overflow = (enum overflow)index;
    if (options->check)
        TRY(text_choose("--check", options->check, checks, &index, error));
    settings->has_dtype = options->dtype != NULL;
    if (options->dtype)
        TRY(tnsr_dtype_parse(options->dtype, &settings->dtype, error));
    if (options->to)
        TRY(format_parse("--to", options->to, &settings->to, error));
    if (options->compress)
        TRY(parse_compression(options->compress, settings, error));
    if (options->chunks)
        TRY(shape_parse("--chunks", options->chunks, &settings->chunk, error));
    for (int i = 0; i < settings->chunk.rank; i++)
        if (settings->chunk.dims[i] < 1)
            return fail_usage(error, "--chunks: every extent must be 1 or more");
    return options->shard ? parse_shard(options->shard, settings, error) : TNSR_OK;
}

tnsr_status settings_parse(struct settings *settings, const struct tool_options *options,
                           tnsr_error *error)
{
    static const char *const cf_modes[] = {"decode", "raw", NULL};
    *settings = (struct settings){.memory = 256 * MIB, .device = {DEVICE_CPU}};
    int64_t threads = min64(pool_default_threads(), MAX_THREADS);
    int cf = CF_UNSAID;
    if (options->threads)
        TRY(settings_parse_integer("--threads", options->threads, 1, MAX_THREADS, &threads, error));
    if (options->mem)
        TRY(parse_size(options->mem, &settings->memory, error));
    if (options->cf)
        TRY(text_choose("--cf", options->cf, cf_modes, &cf, error));
    if (options->from)
        TRY(format_parse("--from", options->from, &settings->from, error));
    settings->threads = (int)threads;
    settings->cf = (enum cf_mode)cf;
    return parse_writing(settings, options, error);
}
