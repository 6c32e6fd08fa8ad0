/* From the text of one cell to a number in the spool. */
#include <ctype.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/text/text.h"

struct value {
    enum { VALUE_NONE, VALUE_BOOL, VALUE_INTEGER, VALUE_REAL } kind;
    bool negative, oversized, is_whole;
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
    uint64_t magnitude = value->magnitude;
    for (uint64_t digit; (digit = (uint64_t)(*at - '0')) <= 9; at++) {
        if (magnitude >= UINT64_MAX / 10)
            value->oversized |= magnitude > UINT64_MAX / 10 || digit > UINT64_MAX % 10;
        magnitude = magnitude * 10 + digit;
    }
    value->magnitude = magnitude;
    return at;
}

/* digits * 10^exponent, correctly rounded, where integers of 128 bits can do that: 10^n is 5^n *
 * 2^n. */
static inline bool scale_digits(uint64_t digits, int64_t exponent, double *real)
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

/* Reads a decimal number, and returns where it ends. Its kind stays VALUE_NONE unless its value
 * could be worked out exactly. It is inlined, as the value is slow to pass through memory. */
static inline __attribute__((always_inline)) const char *read_decimal(const char *text,
                                                                      struct value *value)
{
    struct value power = {0};
    *value = (struct value){.negative = *text == '-'};
    const char *first = text + value->negative + (*text == '+'), *at = add_digits(value, first);
    const char *point = *at == '.' ? at : NULL;
    at = point ? add_digits(value, point + 1) : at;
    const char *power_digits = (*at | 0x20) == 'e' ? at + 1 + (at[1] == '-' || at[1] == '+') : NULL,
               *end = power_digits ? add_digits(&power, power_digits) : at;
    const int64_t exponent =
        (power_digits && at[1] == '-' ? -1 : 1) * (int64_t)(power.magnitude % 1000) -
        (point ? at - point - 1 : 0);
    value->is_whole = !point && !power_digits && at > first;
    if (at - first > (point != NULL) && !value->oversized &&
        (!power_digits || (end > power_digits && end - power_digits < 4)) &&
        scale_digits(value->magnitude, exponent, &value->real)) {
        value->real *= 1 - 2 * value->negative;
        value->kind = value->is_whole ? VALUE_INTEGER : VALUE_REAL;
    }
    return end;
}

/* Fortran writes 1.0D+03. */
static struct value read_fortran(const char *text, const char *letter)
{
    char own[64];
    const char *end;
    if (strlen(text) >= sizeof own ||
        !isdigit((unsigned char)letter[1 + (letter[1] == '+' || letter[1] == '-')]) ||
        !memchr(text, '.', (size_t)(letter - text)))
        return (struct value){VALUE_NONE};
    memcpy(own, text, strlen(text) + 1);
    own[letter - text] = 'e';
    const double real = text_to_double(own, &end);
    return (struct value){*end || !isfinite(real) ? VALUE_NONE : VALUE_REAL, .real = real};
}

static inline __attribute__((always_inline)) struct value read_value(const char *text)
{
    struct value value;
    const char *at = read_decimal(text, &value), *end;
    if (!*at && value.kind != VALUE_NONE)
        return value;
    if (*at == ',' || *at == 'x' || *at == 'X')
        return (struct value){VALUE_NONE};
    if ((*at | 0x20) == 'd' && at > text)
        return read_fortran(text, at);
    value.kind = value.is_whole && !*at ? VALUE_INTEGER : VALUE_REAL;
    value.real = text_to_double(text, &end);
    const bool overflowed = isinf(value.real) && strpbrk(text, "0123456789");
    return end == text || *end || overflowed ? read_word(text) : value;
}

bool cell_is_value(const char *text)
{
    return read_value(text).kind != VALUE_NONE;
}

const char *cell_read_json(const char *text, struct cell_number *number)
{
    static const struct {
        const char *word;
        struct cell_number number;
    } words[] = {{"null", {NUMBER_MISSING}},
                 {"true", {NUMBER_TRUTH, 1}},
                 {"false", {NUMBER_TRUTH}},
                 {"NaN", {NUMBER_REAL, .real = NAN}},
                 {"Infinity", {NUMBER_REAL, .real = INFINITY}},
                 {"-Infinity", {NUMBER_REAL, .real = -INFINITY}}};
    struct value value;
    for (int i = 0; !isdigit((unsigned char)text[*text == '-']); i++) {
        if (i == COUNT_OF(words))
            return NULL;
        *number = words[i].number;
        if (text_starts_with(text, words[i].word))
            return text + strlen(words[i].word);
    }
    const char *end = read_decimal(text, &value), *exact_end = end;
    if (value.kind == VALUE_NONE)
        value.real = text_to_double(text, &exact_end);
    const bool fits = value.is_whole && !value.oversized &&
                      value.magnitude <= (uint64_t)INT64_MAX + value.negative;
    *number = (struct cell_number){
        fits ? NUMBER_INTEGER : NUMBER_REAL,
        (int64_t)(value.negative ? -value.magnitude : value.magnitude), value.real,
        value.is_whole && (value.oversized || (long double)value.magnitude != fabs(value.real))};
    return exact_end == end && isfinite(value.real) && !isalnum((unsigned char)*end) &&
                   *end != '.' && *end != '-'
               ? end
               : NULL;
}

/* Takes one of the marks off either end. */
static bool strip_mark(char *text, const char *const *marks)
{
    for (; *marks; marks++) {
        const size_t length = strlen(*marks), rest = strlen(text) - length;
        if (text_ends_with(text, *marks))
            text[rest] = '\0';
        else if (text_starts_with(text + (*text == '-'), *marks))
            memmove(text, text + length + (*text == '-'), rest + (*text != '-'));
        else
            continue;
        return true;
    }
    return false;
}

const char *cell_mark(const char *text)
{
    static const char *const limits[] = {"nd",  "n.d.", "n.d",  "bdl", "bql",  "lod",
                                         "loq", "<lod", "<loq", "<dl", "<mdl", "<rl"};
    static const struct {
        const char *what, *marks[9];
    } kinds[] = {
        {"a number in brackets", {"(", ")", "[", "]"}},
        {"a percentage", {"%"}},
        {"an amount of money", {"$", "\u20ac", "\u00a3", "\u00a5", "\u20b9"}},
        {"a bound, or a number with a mark", {"<=", ">=", "<", ">", "\u2264", "\u2265", "~", "*"}}};
    char own[64] = "", *to = own;
    const char *what = NULL;
    if (*text == '#' && strchr("!?", text[strlen(text) - 1]))
        return "a spreadsheet's error";
    for (int i = 0; i < COUNT_OF(limits); i++)
        if (strcasecmp(text, limits[i]) == 0)
            return "a mark for what was not detected";
    /* As units, (1) and [1] say that there are none. */
    if (strlen(text) >= sizeof own || strcmp(text, "(1)") == 0 || strcmp(text, "[1]") == 0)
        return NULL;
    for (; *text; text++)
        if (*text != ' ' && *text != ',')
            *to++ = *text;
    for (int i = 0; i < COUNT_OF(kinds); i++)
        while (strip_mark(own, kinds[i].marks))
            what = kinds[i].what;
    return strpbrk(own, "0123456789") && cell_is_value(own) ? what : NULL;
}

void cell_hint(const char *text, tnsr_error *error)
{
    if (cell_mark(text))
        error_hint(
            error,
            "it is %s; save the file with plain numbers, and empty cells for what is missing",
            cell_mark(text));
}

static tnsr_status flush(struct cells *cells, tnsr_error *error)
{
    const int64_t bytes = cells->buffered * (int64_t)sizeof *cells->buffer;
    cells->buffered = 0;
    return spool_append(cells->spool, cells->buffer, bytes, error);
}

static void note_rounding(struct cells *cells, const struct value *value, const char *text)
{
    char exact[400];
    if (cells->rounded_line)
        return;
    if (value->oversized)
        text_from_double(exact, sizeof exact, 'f', 0, fabs(value->real));
    const bool is_exact = value->oversized ? strcmp(exact, text + strspn(text, "+-0")) == 0
                                           : (long double)value->magnitude == fabs(value->real);
    cells->rounded_line = is_exact ? 0 : *cells->line;
    cells->rounded_column = cells->column;
}

static tnsr_status refuse_rounding(const struct container *container, const struct cells *cells,
                                   tnsr_error *error)
{
    char column[40] = "";
    if (cells->rounded_column)
        text_append(column, sizeof column, "column %" PRId64 ": ", cells->rounded_column);
    return with_hint(
        fail_data(error,
                  "%s: line %" PRId64
                  ": %san integer would be rounded to f64, as other cells are not integers",
                  container->input->path, cells->rounded_line, column),
        error, "FILE@f64 rounds it%s",
        cells->rounded_column ? "; or read that column apart, as FILE:NAME" : "");
}

tnsr_status cells_add(struct cells *cells, const char *text, bool *valid, tnsr_error *error)
{
    const struct value value = read_value(text);
    *valid = value.kind != VALUE_NONE;
    if (!*valid)
        return TNSR_OK;
    cells->all_bool &= value.kind == VALUE_BOOL;
    if (cells->compute_type == TNSR_F64) {
        cells->buffer[cells->buffered].real = value.real;
        if (value.kind == VALUE_INTEGER && (value.oversized || value.magnitude >> DBL_MANT_DIG))
            note_rounding(cells, &value, text);
    } else if (value.kind == VALUE_REAL) {
        cells->compute_type = TNSR_F64;
        cells->start_over = true;
    } else {
        uint64_t most;
        if (cells->compute_type == TNSR_U64)
            most = value.negative ? 0 : UINT64_MAX;
        else
            most = (uint64_t)INT64_MAX + value.negative;
        if ((value.oversized || value.magnitude > most) && !cells->oversized_line)
            cells->oversized_line = *cells->line;
        cells->buffer[cells->buffered].integer =
            value.negative ? -value.magnitude : value.magnitude;
    }
    cells->count++;
    return ++cells->buffered == CELLS_BUFFERED ? flush(cells, error) : TNSR_OK;
}

int64_t cells_add_plain(struct cells *cells, char **at, char separator, int64_t most)
{
    char *next = *at;
    int64_t count = 0;
    most = cells->compute_type == TNSR_F64 ? min64(most, CELLS_BUFFERED - 1 - cells->buffered) : 0;
    for (struct value value; next && count < most; count++) {
        char *end = (char *)read_decimal(next, &value);
        if (value.kind == VALUE_NONE || (*end && *end != separator) ||
            (value.is_whole && value.magnitude >> DBL_MANT_DIG))
            break;
        cells->buffer[cells->buffered + count].real = value.real;
        next = *end ? end + 1 : NULL;
    }
    *at = next;
    cells->all_bool &= count == 0;
    cells->buffered += (int)count;
    cells->count += count;
    return count;
}

void cells_start(struct cells *cells, tnsr_dtype compute_type)
{
    cells->compute_type = compute_type;
    cells->start_over = false;
    cells->all_bool = true;
    cells->rounded_line = 0;
    cells->spool->size = cells->count = cells->oversized_line = cells->buffered = 0;
}

tnsr_status cells_merge(struct cells *cells, struct cells *next, tnsr_error *error)
{
    struct spool *spool = cells->spool, *own = next->spool;
    const int64_t end = spool->size;
    cells->compute_type = next->compute_type;
    cells->start_over = next->start_over;
    cells->all_bool &= next->all_bool;
    cells->oversized_line = cells->oversized_line ? cells->oversized_line : next->oversized_line;
    cells->count += next->count;
    if (!cells->rounded_line) {
        cells->rounded_line = next->rounded_line;
        cells->rounded_column = next->rounded_column;
    }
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
    if (spec->has_dtype && spec->dtype == TNSR_U64)
        cells.compute_type = TNSR_U64;
    else if (!spec->has_dtype || dtype_is_integer(spec->dtype))
        cells.compute_type = TNSR_I64;
    else
        cells.compute_type = TNSR_F64;
    do {
        cells_start(&cells, cells.compute_type);
        text_source_rewind(source);
        TRY(scan(source, &cells, state, &shape, error));
    } while (cells.start_over);
    TRY(extents_keep(&entry->shape, container->arena, &shape, error));
    if (cells.oversized_line)
        return with_hint(fail_data(error, "%s: line %" PRId64 ": an integer does not fit %s",
                                   source->path, cells.oversized_line,
                                   dtype_name(cells.compute_type)),
                         error, "name a dtype that holds it: FILE@u64 or FILE@f64");
    if (cells.rounded_line && (!spec->has_dtype || dtype_is_integer(spec->dtype)))
        return refuse_rounding(container, &cells, error);
    if (spec->has_dtype)
        entry->dtype = spec->dtype;
    else if (cells.all_bool && cells.count)
        entry->dtype = TNSR_BOOL;
    else
        entry->dtype = cells.compute_type;
    reading->spool = cells.spool;
    reading->compute_type = cells.compute_type;
    return flush(&cells, error);
}
