/* What the commands need from the library beyond tnsr.h. It is not installed, and may change. */
#ifndef TNSR_TOOL_H
#define TNSR_TOOL_H

#include "tnsr.h"

enum { TOOL_NUMBER_TEXT = 64 };

struct tool_list {
    const char **items;
    int count;
};

/* Values to print. An elided axis has only its first and last TOOL_EDGE positions. */
enum { TOOL_EDGE = 3 };

struct tool_values {
    tnsr_dtype dtype;
    int rank;
    const int64_t *shape, *shown;
    /* Elements by their flat index among those shown; reading them in order is quickest. */
    tnsr_status (*read)(const struct tool_values *, int64_t index, long double parts[2],
                        tnsr_error *);
};

/* Flags as the user typed them; NULL or false where they were not given. */
struct tool_options {
    const char *output, *to, *from, *dtype, *overflow, *check, *compress, *chunks;
    const char *threads, *mem, *cf, *device, *shard;
    struct tool_list aliases;
    bool no_clobber, force, sync, in_place, follow_external, explain, verbose;

    const char *shape, *seed, *layout, *relabel, *channels, *permute;
    bool transpose, squeeze, resize;
    const char *expression, *axis, *ddof;
    bool keepdims, stack, virtual;
    const char *shader, *out_spec, *groups, *push, *repeat;
    struct tool_list specializations;
    const char *atol, *rtol, *min_cosine;
    bool equal_nan, stats, all;

    void (*notify)(const char *line);
    void (*explain_line)(const char *line);
    /* May be called from any thread, but by one at a time. */
    void (*progress)(double fraction, int64_t bytes);
    /* If set, a result with no output goes here, and not to standard output. */
    tnsr_status (*print_values)(const struct tool_values *, tnsr_error *);
};

typedef tnsr_status tool_command(const struct tool_options *, struct tool_list arguments,
                                 tnsr_error *);
tool_command tool_create, tool_reshape, tool_run_op, tool_run_shader, tool_convert, tool_concat,
    tool_show;

struct tool_stats {
    bool has_finite;
    char min[TOOL_NUMBER_TEXT], max[TOOL_NUMBER_TEXT];
    double mean, std;
    int64_t nans, infinities, zeros;
};

struct tool_attribute {
    const char *name;
    int rank;
    const int64_t *shape;
    bool is_text;
    const char **values; /* numbers are formatted */
};

struct tool_attributes {
    const struct tool_attribute *items;
    int count;
};

struct tool_tensor {
    const char *file, *name, *format;
    const char *unsupported, *note;
    bool in_container;
    tnsr_dtype dtype;
    int rank;
    const int64_t *shape, *strides, *chunks;
    int64_t size, nbytes, channels;
    const char *layout;
    struct tool_list aliases, filters;
    struct tool_attributes attributes;
    const struct tool_stats *stats;
    bool is_one_of_many; /* a whole container was named, and not this entry */
};

struct tool_info_sink {
    tnsr_status (*tensor)(void *user, const struct tool_tensor *, tnsr_error *);
    tnsr_status (*group)(void *user, const char *file, const char *name, struct tool_attributes,
                         tnsr_error *);
    void *user;
};

tnsr_status tool_info(const struct tool_options *, struct tool_list refs,
                      const struct tool_info_sink *, tnsr_error *);
/* Fails with TNSR_ERROR_CHECK unless the tensor fits a pattern such as "*x64xf32". With no tensor,
 * it checks only that the pattern is one. */
tnsr_status tool_expect(const char *pattern, const struct tool_tensor *tensor, tnsr_error *);

struct tool_mismatch {
    int64_t index[TNSR_MAX_RANK];
    double got, want, distance;
};

struct tool_difference {
    const char *name;
    bool equal;
    const char *reason; /* why the values were not compared; the rest is then unset */
    int rank;
    int64_t size, mismatches;
    tnsr_dtype got_dtype, want_dtype;
    struct tool_mismatch first, worst;
    double max_abs, max_rel, rmse, cosine;
};

tnsr_status tool_diff(const struct tool_options *, const char *got, const char *want,
                      tnsr_status (*report)(void *user, const struct tool_difference *,
                                            tnsr_error *),
                      void *user, tnsr_error *);

enum { TOOL_BINS = 20, TOOL_MAP_SIDE = 200 };

struct tool_picture {
    struct tool_stats stats;
    double low, high;
    int rows, columns;         /* set to the most that fit before a call for a heat map */
    int64_t counts[TOOL_BINS]; /* `rows` of them */
    bool whole_bins;           /* each bin is one integer, from `low` on */
    double cells[TOOL_MAP_SIDE * TOOL_MAP_SIDE]; /* each the mean of a block */
};

tnsr_status tool_histogram(const struct tool_options *, const char *ref, struct tool_picture *,
                           tnsr_error *);
tnsr_status tool_heatmap(const struct tool_options *, const char *ref, struct tool_picture *,
                         tnsr_error *);
/* The colour of a level from 0 to 1. */
void tool_heat_colour(double level, int rgb[3]);

/* A property of a device: text, a number or a flag. */
struct tool_fact {
    const char *key, *text;
    int64_t number;
    bool is_flag;
};

/* `why_no_vulkan` gets the reason where there is no Vulkan device. */
tnsr_status tool_devices(void (*report)(void *user, const struct tool_fact *, int count),
                         void *user, tnsr_error *why_no_vulkan, tnsr_error *);
bool tool_has_cooperative_matrices(void);

struct tool_function {
    const char *family, *name, *alias, *parameters, *summary;
};

/* False past the last. */
bool tool_function(int index, struct tool_function *function);

/* Text that is safe for a terminal, and valid UTF-8. */
char *tool_escape(char *out, size_t size, const char *text);
int tool_character_length(const char *text);
char *tool_format_number(char text[TOOL_NUMBER_TEXT], tnsr_dtype dtype, long double value);
/* The %e form with the fewest digits that identify the value; returns their count. */
int tool_shortest(char text[TOOL_NUMBER_TEXT], tnsr_dtype dtype, double value);
/* Adds "did you mean" to the error if one of the NULL-ended candidates is close. */
bool tool_suggest(const char *word, const char *const *candidates, tnsr_error *);
tnsr_status tool_fail(tnsr_error *, tnsr_status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void tool_hint(tnsr_error *, const char *hint);
/* Safe in a signal handler. */
void tool_remove_temporary_files(void);

#endif
