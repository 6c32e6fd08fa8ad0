/* What the files of the program share. They see the library only through tnsr.h and tool.h. */
#ifndef TNSR_CLI_CLI_H
#define TNSR_CLI_CLI_H

#include <cjson/cJSON.h>
#include <stdio.h>

#include "tool.h"

#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

struct invocation {
    struct tool_options tool;
    struct tool_list arguments;
    const char *field, *expect;
    bool help, json, list, hist, heatmap, progress, no_progress;
};

struct option {
    const char *name; /* with its dashes */
    enum { OPTION_FLAG, OPTION_TEXT, OPTION_LIST } kind;
    size_t offset; /* in struct invocation */
    const char *value, *help;
    const char *short_name;
};

#define FLAG(name, field, help) \
    {name, OPTION_FLAG, offsetof(struct invocation, field), NULL, help, NULL}
#define TEXT(name, field, value, help) \
    {name, OPTION_TEXT, offsetof(struct invocation, field), value, help, NULL}
#define LIST(name, field, value, help) \
    {name, OPTION_LIST, offsetof(struct invocation, field), value, help, NULL}

/* Tables end with an empty row. */
extern const struct option reading_options[], writing_options[], shard_options[];

struct command {
    const char *name, *summary;
    const char *usage, *examples; /* lines */
    int fewest, most;             /* arguments; -1 for any number */
    const struct option *options[5];
    tnsr_status (*run)(struct invocation *, tnsr_error *);
};

extern const struct command command_create, command_info, command_show, command_reshape,
    command_run_op, command_convert, command_concat, command_diff, command_devices;

/* Frees with options_free, even after a failure. */
tnsr_status options_parse(const struct command *command, char **words, int count,
                          struct invocation *invocation, tnsr_error *error);
void options_free(struct invocation *invocation);
void options_print_help(const struct command *command);

/* output.c */
void print_safely(FILE *stream, const char *text);
void print_extents(int rank, const int64_t *extents);
tnsr_status fail_for_memory(tnsr_error *error);

/* json.c: builders that remember a failed allocation for json_print to report. */
cJSON *json_add(cJSON *parent, const char *key, cJSON *item);
cJSON *json_text(const char *text); /* null for NULL */
cJSON *json_integer(int64_t value);
cJSON *json_real(double value);
cJSON *json_formatted_number(const char *text);
cJSON *json_extents(int rank, const int64_t *extents);
cJSON *json_document(void);
/* Prints the document unless `status` is an error other than a failed check, and frees it. */
tnsr_status json_print(cJSON *document, tnsr_status status, tnsr_error *error);

/* progress.c */
void progress_start(bool forced);
void progress_update(double fraction, int64_t bytes);
/* Clears the bar, so that other text can be written. */
void progress_clear(void);
void progress_finish(void);

/* values.c and pictures.c */
tnsr_status print_values(const struct tool_values *values, tnsr_error *error);
tnsr_status print_picture(const struct invocation *invocation, tnsr_error *error);

#endif
