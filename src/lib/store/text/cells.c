/* From the text of one cell to a number in the spool. */
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "base/sizes.h"
#include "base/text.h"
#include "store/text/text.h"

struct value {
    enum { VALUE_NONE, VALUE_BOOL, VALUE_INTEGER, VALUE_REAL } kind;
    bool negative, oversized;
    uint64_t magnitude;
    double real;
};

static struct value read_word(const char *text)
{
    static const char *const missing[] = {"", "na", "n/a", "#n/a", "<na>", "null", "none"};
    for (int i = 0; i < COUNT_OF(missing); i++)
        if (strcasecmp(text, missing[i]) == 0)
            return (struct value){VALUE_REAL, .real = NAN};
    const bool truth = strcasecmp(text, "true") == 0;
    if (truth || strcasecmp(text, "false") == 0)
        return (struct value){VALUE_BOOL, .magnitude = truth, .real = truth};
    return (struct value){VALUE_NONE};
}

/* Returns where the digits end. */
static inline const char *add_digits(struct value *value, const char *at)
{
    for (; *at >= '0' && *at <= '9'; at++) {
        const uint64_t digit = (uint64_t)(*at - '0');
        if (value->magnitude >= UINT64_MAX / 10)
            value->oversized |= value->magnitude > UINT64_MAX / 10 || digit > UINT64_MAX % 10;
        value->magnitude = value->magnitude * 10 + digit;
    }
    return at;
}

/* digits * 10^exponent, correctly rounded, where integers of 128 bits can do that: 10^n is 5^n *
 * 2^n. */
static bool scale_digits(uint64_t digits, int64_t exponent, double *real)
{
    static const double tens[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                  1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                  1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    enum { MOST_FIVES = 27 };
    /* Both numbers are exact as doubles, so one operation rounds once. */
    if (digits >> DBL_MANT_DIG == 0 && llabs(exponent) < COUNT_OF(tens)) {
        *real = exponent < 0 ? (double)(int64_t)digits / tens[-exponent]
                             : (double)(int64_t)digits * tens[exponent];
        return true;
    }
    if (digits == 0 || exponent >= 0 || exponent < -MOST_FIVES)
        return false;
    uint64_t fives = 1;
    for (uint64_t power = 5, left = (uint64_t)-exponent; left; left >>= 1, power *= power)
        fives *= left & 1 ? power : 1;
    /* The quotient has 62 or 63 bits, and its lowest stands for any remainder. */
    const int shift = __builtin_clzll(digits) - __builtin_clzll(fives) + 62;
    const unsigned __int128 wide = (unsigned __int128)digits << shift;
    const uint64_t quotient = (uint64_t)(wide / fives);
    *real = ldexp((double)(int64_t)(quotient | ((unsigned __int128)quotient * fives != wide)),
                  (int)exponent - shift);
    return true;
}

static struct value read_value(const char *text)
{
    struct value value = {VALUE_INTEGER, .negative = *text == '-'}, power = {0};
    const char *first = text + value.negative + (*text == '+'), *at = add_digits(&value, first);
    const char *point = *at == '.' ? at : NULL;
    at = point ? add_digits(&value, point + 1) : at;
    const int64_t digits = at - first - (point != NULL);
    if (*at || point || digits == 0)
        value.kind = VALUE_REAL;
    const char *power_digits = (*at | 0x20) == 'e' ? at + 1 + (at[1] == '-' || at[1] == '+') : NULL,
               *end = power_digits ? add_digits(&power, power_digits) : at;
    const int64_t exponent =
        (power_digits && at[1] == '-' ? -1 : 1) * (int64_t)(power.magnitude % 1000) -
        (point ? at - point - 1 : 0);
    if (!*end && digits > 0 && !value.oversized &&
        (!power_digits || (end > power_digits && end - power_digits < 4)) &&
        scale_digits(value.magnitude, exponent, &value.real)) {
        value.real *= 1 - 2 * value.negative;
        return value;
    }
    if (*at == ',')
        return (struct value){VALUE_NONE};
    value.real = text_to_double(text, &end);
    const bool overflowed = digits > 0 && isinf(value.real);
    return end == text || *end || *at == 'x' || *at == 'X' || overflowed ? read_word(text) : value;
}

bool cell_is_value(const char *text)
{
    return read_value(text).kind != VALUE_NONE;
}

static tnsr_status flush(struct cells *cells, tnsr_error *error)
{
    const int64_t bytes = cells->buffered * (int64_t)sizeof *cells->buffer;
    cells->buffered = 0;
    return spool_append(cells->spool, cells->buffer, bytes, error);
}

static bool wants_rounding(const struct cells *cells, int64_t column)
{
    for (int i = 0; i < cells->rounding_count; i++)
        if (cells->roundings[i].column == column)
            return false;
    return cells->rounding_count < MOST_TEXT_WARNINGS;
}

static void note_rounding(struct cells *cells, const struct value *value, const char *text)
{
    char exact[400];
    if (!wants_rounding(cells, cells->column))
        return;
    if (value->oversized)
        text_from_double(exact, sizeof exact, 'f', 0, fabs(value->real));
    const bool is_exact = value->oversized ? strcmp(exact, text + strspn(text, "+-0")) == 0
                                           : (long double)value->magnitude == fabs(value->real);
    if (!is_exact)
        cells->roundings[cells->rounding_count++] = (struct rounding){*cells->line, cells->column};
}

static void warn_of_roundings(const struct container *container, const struct cells *cells)
{
    for (const struct rounding *r = cells->roundings; r < cells->roundings + cells->rounding_count;
         r++) {
        char column[40] = "";
        if (r->column)
            text_append(column, sizeof column, "column %" PRId64 ": ", r->column);
        notify(container->options->notifier,
               "warning: %s: line %" PRId64 ": %san integer is rounded to f64, as other cells are "
               "not integers; FILE@f64 silences this",
               container->input->path, r->line, column);
    }
}

tnsr_status cells_add(struct cells *cells, const char *text, bool *valid, tnsr_error *error)
{
    const struct value value = read_value(text);
    if (!(*valid = value.kind != VALUE_NONE))
        return TNSR_OK;
    cells->all_bool &= value.kind == VALUE_BOOL;
    if (cells->lane == TNSR_F64) {
        cells->buffer[cells->buffered].real = value.real;
        if (value.kind == VALUE_INTEGER && (value.oversized || value.magnitude >> DBL_MANT_DIG))
            note_rounding(cells, &value, text);
    } else if (value.kind == VALUE_REAL) {
        cells->lane = TNSR_F64;
        cells->start_over = true;
    } else {
        const uint64_t most = cells->lane == TNSR_U64 ? (value.negative ? 0 : UINT64_MAX)
                                                      : (uint64_t)INT64_MAX + value.negative;
        if ((value.oversized || value.magnitude > most) && !cells->oversized_line)
            cells->oversized_line = *cells->line;
        cells->buffer[cells->buffered].integer =
            value.negative ? -value.magnitude : value.magnitude;
    }
    cells->count++;
    return ++cells->buffered == CELLS_BUFFERED ? flush(cells, error) : TNSR_OK;
}

void cells_start(struct cells *cells, tnsr_dtype lane)
{
    cells->lane = lane;
    cells->start_over = false;
    cells->all_bool = true;
    cells->rounding_count = 0;
    cells->spool->size = cells->count = cells->oversized_line = cells->buffered = 0;
}

tnsr_status cells_merge(struct cells *cells, struct cells *next, tnsr_error *error)
{
    struct spool *spool = cells->spool, *own = next->spool;
    const int64_t end = spool->size;
    cells->lane = next->lane;
    cells->start_over = next->start_over;
    cells->all_bool &= next->all_bool;
    cells->oversized_line = cells->oversized_line ? cells->oversized_line : next->oversized_line;
    cells->count += next->count;
    for (int i = 0; i < next->rounding_count; i++)
        if (wants_rounding(cells, next->roundings[i].column))
            cells->roundings[cells->rounding_count++] = next->roundings[i];
    TRY(flush(next, error));
    if (own->bytes.access == BYTES_MEMORY)
        return spool_append(spool, own->bytes.memory, own->size, error);
    TRY(spool_reserve(spool, end + own->size, error));
    return bytes_copy(&spool->bytes, end, &own->bytes, 0, own->size, error);
}

tnsr_status text_scan(struct container *container, text_scanner *scan, void *state,
                      struct text_reading *reading, tnsr_error *error)
{
    const struct spec *spec = &container->spec;
    struct text_source *source = ((struct text_file *)container->state)->source;
    struct tensor_entry *entry = reading->entry;
    struct shape shape = {0};
    struct cells cells = {.line = &source->line};
    TRY(spool_create(&cells.spool, container->input->arena, container->options->spool_memory,
                     error));
    cells.lane = !spec->has_dtype                ? TNSR_I64
                 : spec->dtype == TNSR_U64       ? TNSR_U64
                 : dtype_is_integer(spec->dtype) ? TNSR_I64
                                                 : TNSR_F64;
    do {
        cells_start(&cells, cells.lane);
        text_source_rewind(source);
        TRY(scan(source, &cells, state, &shape, error));
    } while (cells.start_over);
    TRY(extents_keep(&entry->shape, container->arena, &shape, error));
    if (cells.oversized_line)
        return with_hint(fail_data(error, "%s: line %" PRId64 ": an integer does not fit %s",
                                   source->path, cells.oversized_line, dtype_name(cells.lane)),
                         error, "name a dtype that holds it: FILE@u64 or FILE@f64");
    if (!spec->has_dtype || dtype_is_integer(spec->dtype))
        warn_of_roundings(container, &cells);
    entry->dtype = spec->has_dtype                 ? spec->dtype
                   : cells.all_bool && cells.count ? TNSR_BOOL
                                                   : cells.lane;
    reading->spool = cells.spool;
    reading->lane = cells.lane;
    return flush(&cells, error);
}
