/* What a command is, and what the commands share. */
#ifndef TNSR_CLI_COMMAND_H
#define TNSR_CLI_COMMAND_H

#include <cjson/cJSON.h>
#include <stdio.h>

#include "base/sizes.h"
#include "base/text.h"
#include "output/save.h"

struct command {
    const char *name, *summary;
    const char *usage, *examples; /* lines */
    const char *usual;            /* the options that -h shows, with blanks between them */
    int fewest, most;             /* arguments; -1 for any number */
    const struct option *options; /* its own, which fill a zeroed struct of `flags_size` bytes */
    size_t flags_size;
    const struct option *shared[7]; /* tables that fill the session's settings */
    /* Optional: changes the settings, which are constant from then on. */
    tnsr_status (*settle)(struct settings *, const void *flags, tnsr_error *);
    tnsr_status (*run)(struct session *, const void *flags, struct words arguments);
};

/* For a row of a command's options, in the file that defines its `struct flags`. */
#define FLAG(field) .offset = offsetof(struct flags, field)

extern const struct command command_create, command_info, command_show, command_reshape,
    command_run_op, command_convert, command_concat, command_diff, command_devices;

/* arguments.c */
enum { MAX_OPTIONS = 64 };
enum help { HELP_NONE, HELP_BRIEF, HELP_FULL };

struct invocation {
    const struct command *command;
    struct settings settings;
    void *flags;
    struct words arguments;
    enum help help;
};

tnsr_status arguments_parse(struct invocation *invocation, char **words, int count,
                            struct arena *arena, tnsr_error *error);
/* Returns their number. The command's own come first. */
int arguments_list_options(const struct command *command, const struct option **options,
                           int *own_count);

/* help.c */
void help_print(const struct command *command, enum help help);

/* habits.c: each hint is a line to type. The first is for words that begin with no command, and
 * says whether it knew one. */
bool habits_hint_command(struct words words, tnsr_error *error);
void habits_hint_expression(const char *expression, struct words operands, const char *output,
                            tnsr_error *error);
void habits_hint_whole_files(struct words files, const char *output, tnsr_error *error);
bool habits_is_expression(const char *word);
/* tnsr's name for another tool's option, or NULL. */
const char *habits_option(const char *name);

/* output.c */
void print_safely(FILE *stream, const char *text);
void print_extents(int rank, const int64_t *extents);

/* json.c: builders that remember a failed allocation for json_print to report. */
cJSON *json_add(cJSON *parent, const char *key, cJSON *item);
cJSON *json_text(const char *text); /* null for NULL */
cJSON *json_number(tnsr_dtype dtype, long double value);
cJSON *json_extents(int rank, const int64_t *extents);
cJSON *json_document(void);
/* Prints the document unless `status` is an error other than a failed check, and frees it. */
tnsr_status json_print(cJSON *document, tnsr_status status, tnsr_error *error);

/* progress.c */
void progress_start(bool forced);
bool progress_update(void *user, double fraction, int64_t bytes);
/* Clears the bar, so that other text can be written. */
void progress_clear(void);
void progress_finish(void);

/* values.c: values to print. An elided axis has only its first and last SHOWN_EDGE positions. */
enum { SHOWN_EDGE = 3 };

struct values {
    tnsr_dtype dtype;
    int rank;
    const int64_t *shape, *shown;
    /* Elements by their flat index among those shown; reading them in order is quickest. */
    tnsr_status (*read)(const struct values *, int64_t index, long double parts[2], tnsr_error *);
};

tnsr_status print_values(const struct values *values, tnsr_error *error);

/* show.c */
tnsr_status show_values(struct session *session, struct node *node, const char *name);

/* device_test.c: `named` is NULL for all devices. */
tnsr_status test_devices(struct session *session, const char *named, bool as_json);

/* shader.c */
struct shader_flags {
    const char *path, *out_spec, *push;
    struct given_shape groups;
    struct words constants;
    struct given_integer repeats;
};

tnsr_status run_shader(struct session *session, const struct shader_flags *flags,
                       struct words refs);

#endif
