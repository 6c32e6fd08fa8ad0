/* A table of options says how each is spelt, what its value is, and where that goes. The program
 * and the library's functions read the same tables. */
#ifndef TNSR_SESSION_OPTION_H
#define TNSR_SESSION_OPTION_H

#include <stddef.h>

#include "tensor/shape.h"

struct option;
typedef tnsr_status option_parser(const struct option *, const char *text, void *field,
                                  tnsr_error *);

/* Tables end with an empty row. */
struct option {
    const char *name, *short_name; /* with their dashes */
    const char *value, *help;      /* `value` is NULL for a flag, whose field is a bool */
    const char *group;             /* the heading in the help, of this row and those after it */
    size_t offset;                 /* of its field, in the struct that the table fills */
    option_parser *parse;          /* NULL where the field is the text itself */
    bool repeats;                  /* its field is a struct words */
    bool is_for_program;           /* the library's functions do not take it */
    bool is_incidental;            /* shards of one output may differ in it */
    int64_t low, high;
    const char *const *choices;
};

struct words {
    const char **items;
    int count;
};

struct given_integer {
    bool is_given;
    int64_t value;
};

struct given_real {
    bool is_given;
    double value;
};

struct given_shape {
    bool is_given;
    struct shape value;
};

struct given_dtype {
    bool is_given;
    tnsr_dtype value;
};

/* Each fills the struct above of its name. An integer lies from `low` to `high`, and so does a
 * real, for which INT64_MAX means any. A choice is a given_integer, the index among `choices`. */
option_parser option_integer, option_real, option_shape, option_dtype, option_choice;

/* An option as it was given, before its text is parsed. */
struct given_option {
    const struct option *option;
    void *fields;
    const char *text;
};

/* Fills the fields. Of an option that is given twice, and does not repeat, only the last counts. */
tnsr_status options_apply(const struct given_option *given, int count, struct arena *arena,
                          tnsr_error *error);
/* Of those that count and are not incidental, in whatever order they were given. */
uint64_t options_digest(const struct given_option *given, int count);
tnsr_status integer_parse(const char *what, const char *text, int64_t low, int64_t high,
                          int64_t *value, tnsr_error *error);

#endif
