/* Parses the values of options, and puts them into their fields. */
#include "session/option.h"

#include <float.h>
#include <inttypes.h>

#include "base/table.h"
#include "base/text.h"

tnsr_status integer_parse(const char *what, const char *text, int64_t low, int64_t high,
                          int64_t *value, tnsr_error *error)
{
    if (text_to_int(text, value) && *value >= low && *value <= high)
        return TNSR_OK;
    if (high == INT64_MAX)
        return fail_usage(error, "%s: '%s' is not a whole number of %" PRId64 " or more", what,
                          text, low);
    return fail_usage(error, "%s: '%s' is not a whole number from %" PRId64 " to %" PRId64, what,
                      text, low, high);
}

tnsr_status option_integer(const struct option *option, const char *text, void *field,
                           tnsr_error *error)
{
    struct given_integer *integer = field;
    integer->is_given = true;
    return integer_parse(option->name, text, option->low, option->high, &integer->value, error);
}

tnsr_status option_real(const struct option *option, const char *text, void *field,
                        tnsr_error *error)
{
    const double low = (double)option->low,
                 high = option->high == INT64_MAX ? DBL_MAX : (double)option->high;
    const char *end;
    struct given_real *real = field;
    *real = (struct given_real){true, text_to_double(text, &end)};
    if (end == text || *end || !(real->value >= low && real->value <= high))
        return fail_usage(error, "%s: '%s' is not a number from %g to %g", option->name, text, low,
                          high);
    return TNSR_OK;
}

tnsr_status option_shape(const struct option *option, const char *text, void *field,
                         tnsr_error *error)
{
    struct given_shape *shape = field;
    shape->is_given = true;
    return shape_parse(option->name, text, &shape->value, error);
}

tnsr_status option_dtype(const struct option *option, const char *text, void *field,
                         tnsr_error *error)
{
    (void)option;
    struct given_dtype *dtype = field;
    dtype->is_given = true;
    return tnsr_dtype_parse(text, &dtype->value, error);
}

tnsr_status option_choice(const struct option *option, const char *text, void *field,
                          tnsr_error *error)
{
    int index;
    TRY(text_choose(option->name, text, option->choices, &index, error));
    *(struct given_integer *)field = (struct given_integer){true, index};
    return TNSR_OK;
}

static tnsr_status apply(const struct given_option *given, struct arena *arena, tnsr_error *error)
{
    const struct option *option = given->option;
    void *field = (char *)given->fields + option->offset;
    if (option->parse)
        return option->parse(option, given->text, field, error);
    if (option->repeats) {
        struct words *words = field;
        TRY_ALLOC(ARENA_GROW(arena, words->items, words->count), error);
        words->items[words->count++] = given->text;
    } else if (option->value) {
        *(const char **)field = given->text;
    } else {
        *(bool *)field = true;
    }
    return TNSR_OK;
}

static bool is_overruled(const struct given_option *given, int count, int index)
{
    for (int i = index + 1; i < count && !given[index].option->repeats; i++)
        if (given[i].option == given[index].option)
            return true;
    return false;
}

tnsr_status options_apply(const struct given_option *given, int count, struct arena *arena,
                          tnsr_error *error)
{
    for (int i = 0; i < count; i++)
        if (!is_overruled(given, count, i))
            TRY(apply(&given[i], arena, error));
    return TNSR_OK;
}

uint64_t options_digest(const struct given_option *given, int count)
{
    uint64_t sum = 0, repeated = 0;
    for (int i = 0; i < count; i++) {
        const struct option *option = given[i].option;
        if (option->is_incidental || is_overruled(given, count, i))
            continue;
        /* One --rename works on what the one before gave. */
        const uint64_t own =
            hash_text(hash_text(option->repeats ? repeated : 0, option->name), given[i].text);
        repeated = option->repeats ? own : repeated;
        sum += option->repeats ? 0 : own;
    }
    return sum + repeated;
}
