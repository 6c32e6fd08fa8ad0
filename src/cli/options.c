/* One table of options both parses a command's words and prints its help. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

enum { MAX_OPTIONS = 64 };

const struct option reading_options[] = {
    TEXT("--from", tool.from, "FORMAT", "the format of an input with no signature or extension"),
    TEXT("--cf", tool.cf, "decode|raw", "apply scale_factor, add_offset and _FillValue, or not"),
    FLAG("--follow-external", tool.follow_external,
         "read HDF5 external storage outside its file's folder"),
    TEXT("--threads", tool.threads, "N", "threads to use (default: the CPUs allowed)"),
    TEXT("--mem", tool.mem, "SIZE", "memory for tiles (default: 256M)"),
    FLAG("--progress", progress, "show progress, even if not on a terminal"),
    FLAG("--no-progress", no_progress, "never show progress"),
    {"--verbose", OPTION_FLAG, offsetof(struct invocation, tool.verbose), NULL,
     "say what is being done", "-v"},
    {0},
};

const struct option writing_options[] = {
    {"--output", OPTION_TEXT, offsetof(struct invocation, tool.output), "REF",
     "where to write (default: standard output)", "-o"},
    TEXT("--to", tool.to, "FORMAT", "npy, npz, h5, safetensors, raw, csv, tsv, txt, json or png"),
    TEXT("--dtype", tool.dtype, "T", "the result's dtype"),
    TEXT("--overflow", tool.overflow, "MODE",
         "error, saturate or wrap, for a value that does not fit"),
    TEXT("--check", tool.check, "finite", "write nothing if the result has NaN or an infinity"),
    TEXT("--compress", tool.compress, "HOW", "gzip[:LEVEL], lzf, zstd[:LEVEL] or none"),
    TEXT("--chunks", tool.chunks, "SHAPE", "the HDF5 chunk shape"),
    LIST("--alias", tool.aliases, "NAME", "a further name for the tensor; may be repeated"),
    FLAG("--no-clobber", tool.no_clobber, "fail if the output exists"),
    FLAG("--force", tool.force, "replace a container, even if tensors are lost"),
    FLAG("--in-place", tool.in_place, "update an HDF5 file without copying it (not crash-safe)"),
    FLAG("--sync", tool.sync, "flush the output to disk before it appears"),
    {0},
};

const struct option shard_options[] = {
    TEXT("--shard", tool.shard, "K/N|auto", "compute only part K of N along the first axis"),
    {0},
};

static const struct option help_option = {
    "--help", OPTION_FLAG, offsetof(struct invocation, help), NULL, "show this help", "-h"};

static int collect_options(const struct command *command, const struct option **options)
{
    int count = 0;
    for (const struct option *const *table = command->options; *table; table++)
        for (const struct option *option = *table; option->name; option++)
            options[count++] = option;
    options[count++] = &help_option;
    return count;
}

/* Negative numbers, and REFs to standard input, are arguments. */
static bool is_option(const char *word)
{
    return word[0] == '-' && word[1] && !isdigit((unsigned char)word[1]) &&
           !strchr(".:@[", word[1]) && strcmp(word, "-inf") != 0 && strcmp(word, "-nan") != 0 &&
           strcmp(word, "-pi") != 0;
}

static tnsr_status find_option(const struct command *command, const char *word,
                               const struct option **found, const char **value, tnsr_error *error)
{
    const struct option *options[MAX_OPTIONS];
    const char *names[MAX_OPTIONS + 1] = {0};
    const int count = collect_options(command, options);
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    *value = strchr(word, '=') ? strchr(word, '=') + 1 : NULL;
    for (int i = 0; i < count; i++) {
        *found = options[i];
        if (strcmp(names[i] = options[i]->name, name) == 0 ||
            (options[i]->short_name && strcmp(options[i]->short_name, name) == 0))
            return TNSR_OK;
    }
    tool_fail(error, TNSR_ERROR_USAGE, "%s: unknown option '%s'", command->name, name);
    char hint[64];
    snprintf(hint, sizeof hint, "tnsr help %s lists the options", command->name);
    if (!tool_suggest(name, names, error))
        tool_hint(error, hint);
    return TNSR_ERROR_USAGE;
}

static tnsr_status append(struct tool_list *list, const char *item, int capacity, tnsr_error *error)
{
    if (!list->items && !(list->items = calloc((size_t)capacity, sizeof *list->items)))
        return fail_for_memory(error);
    list->items[list->count++] = item;
    return TNSR_OK;
}

static tnsr_status set_option(const struct option *option, const char *value, int capacity,
                              struct invocation *invocation, tnsr_error *error)
{
    void *field = (char *)invocation + option->offset;
    const char *name = option->short_name ? option->short_name : option->name;
    if ((option->kind == OPTION_FLAG) != (value == NULL))
        return tool_fail(error, TNSR_ERROR_USAGE,
                         value ? "%s: it takes no value" : "%s: it needs a value", name);
    if (option->kind == OPTION_LIST)
        return append(field, value, capacity, error);
    if (option->kind == OPTION_FLAG)
        *(bool *)field = true;
    else
        *(const char **)field = value;
    return TNSR_OK;
}

static tnsr_status check_argument_count(const struct command *command,
                                        const struct invocation *invocation, tnsr_error *error)
{
    const int count = invocation->arguments.count;
    char hint[256];
    if (invocation->help ||
        (count >= command->fewest && (command->most < 0 || count <= command->most)))
        return TNSR_OK;
    if (count < command->fewest)
        tool_fail(error, TNSR_ERROR_USAGE, "%s: an argument is missing", command->name);
    else
        tool_fail(error, TNSR_ERROR_USAGE, "%s: unexpected argument '%s'", command->name,
                  invocation->arguments.items[command->most]);
    snprintf(hint, sizeof hint, "usage: tnsr %.*s", (int)strcspn(command->usage, "\n"),
             command->usage);
    tool_hint(error, hint);
    return TNSR_ERROR_USAGE;
}

tnsr_status options_parse(const struct command *command, char **words, int count,
                          struct invocation *invocation, tnsr_error *error)
{
    tnsr_status status = TNSR_OK;
    bool options_ended = false;
    for (int i = 0; i < count && status == TNSR_OK; i++) {
        const struct option *option;
        const char *value;
        if (options_ended || !is_option(words[i]))
            status = append(&invocation->arguments, words[i], count, error);
        else if (strcmp(words[i], "--") == 0)
            options_ended = true;
        else if ((status = find_option(command, words[i], &option, &value, error)) == TNSR_OK)
            status = set_option(
                option, !value && option->kind != OPTION_FLAG && i + 1 < count ? words[++i] : value,
                count, invocation, error);
    }
    return status == TNSR_OK ? check_argument_count(command, invocation, error) : status;
}

void options_free(struct invocation *invocation)
{
    free(invocation->arguments.items);
    free(invocation->tool.aliases.items);
    free(invocation->tool.specializations.items);
}

static void print_lines(const char *first_prefix, const char *prefix, const char *lines)
{
    for (const char *line = lines; *line; line += *line == '\n') {
        const int length = (int)strcspn(line, "\n");
        printf("%s%.*s\n", line == lines ? first_prefix : prefix, length, line);
        line += length;
    }
}

void options_print_help(const struct command *command)
{
    const struct option *options[MAX_OPTIONS];
    const int count = collect_options(command, options);
    printf("tnsr %s: %s\n\n", command->name, command->summary);
    print_lines("Usage: tnsr ", "       tnsr ", command->usage);
    puts("\nOptions:");
    for (int i = 0; i < count; i++) {
        const struct option *option = options[i];
        char left[64];
        snprintf(left, sizeof left, "%s%s%s %s", option->short_name ? option->short_name : "",
                 option->short_name ? ", " : "", option->name, option->value ? option->value : "");
        printf("  %-22s %s\n", left, option->help);
    }
    puts("\nExamples:");
    print_lines("  ", "  ", command->examples);
    printf("\nThe full reference is man tnsr-%s.\n", command->name);
}
