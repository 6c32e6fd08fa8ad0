/* Prints values as NumPy's str() lays them out: one pass finds the widths, and a second prints. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "tensor/scalar.h"

enum { LINE_WIDTH = 75, MOST_DECIMALS = 8, WORD = 160 };

/* How the real or the imaginary parts are written. */
struct style {
    tnsr_dtype dtype;
    bool scientific, shows_plus;
    double least, greatest;                   /* non-zero magnitudes */
    int whole, decimals, exponent, nonfinite; /* the widest of each */
};

struct printer {
    const struct values *values;
    struct style styles[2];
    int part_count;
    int64_t next;
    int column, padding;
    tnsr_status status;
    tnsr_error *error;
};

struct digits {
    char whole[WORD / 4], decimals[WORD / 4];
    int exponent;
};

static bool is_float(tnsr_dtype dtype)
{
    return tnsr_dtype_kind(dtype) >= TNSR_KIND_FLOAT;
}

static int wider(int a, size_t b)
{
    return a > (int)b ? a : (int)b;
}

static struct digits digits_of(const struct style *style, double value)
{
    struct digits digits = {0};
    char text[SCALAR_TEXT];
    const int count = scalar_shortest(text, style->dtype, value);
    const int needed =
        count - 1 - (style->scientific ? 0 : (int)strtol(strchr(text, 'e') + 1, NULL, 10));
    snprintf(text, sizeof text, style->scientific ? "%+#.*e" : "%+#.*f",
             (int)min64(max64(needed, 0), MOST_DECIMALS), value);
    const char *whole = text + (text[0] == '+' && !style->shows_plus), *point = strchr(text, '.');
    int length = (int)strcspn(point + 1, "e");
    digits.exponent = style->scientific ? (int)strtol(point + length + 2, NULL, 10) : 0;
    while (length > 0 && point[length] == '0')
        length--;
    snprintf(digits.whole, sizeof digits.whole, "%.*s", (int)(point - whole), whole);
    snprintf(digits.decimals, sizeof digits.decimals, "%.*s", length, point + 1);
    return digits;
}

static const char *plain_text(char *text, const struct style *style, long double value)
{
    if (style->dtype == TNSR_BOOL)
        return value != 0 ? "True" : "False";
    text[0] = '+';
    scalar_format(text + 1, style->dtype, value);
    return style->shows_plus && text[1] != '-' ? text : text + 1;
}

static void measure_range(struct style *style, long double value)
{
    if (isfinite(value) && value != 0) {
        style->least = fmin(style->least, fabs((double)value));
        style->greatest = fmax(style->greatest, fabs((double)value));
    }
}

static void measure_width(struct style *style, long double value)
{
    char text[WORD];
    if (!is_float(style->dtype)) {
        style->whole = wider(
            style->whole, style->dtype == TNSR_BOOL ? 5 : strlen(plain_text(text, style, value)));
    } else if (isfinite(value)) {
        const struct digits digits = digits_of(style, (double)value);
        style->whole = wider(style->whole, strlen(digits.whole));
        style->decimals = wider(style->decimals, strlen(digits.decimals));
        style->exponent = wider(style->exponent, abs(digits.exponent) >= 100 ? 3 : 2);
    } else {
        style->nonfinite = wider(style->nonfinite, strlen(plain_text(text, style, value)));
    }
}

static void format_part(char *word, const struct style *style, long double value,
                        const char *suffix)
{
    char text[WORD];
    const int tail = !is_float(style->dtype)
                         ? 0
                         : 1 + style->decimals + (style->scientific ? 2 + style->exponent : 0);
    const int whole = wider(style->whole + tail, (size_t)style->nonfinite) - tail;
    if (!is_float(style->dtype) || !isfinite(value)) {
        sprintf(word, "%*s%s", whole + tail, plain_text(text, style, value), suffix);
        return;
    }
    const struct digits digits = digits_of(style, (double)value);
    const int missing = style->decimals - (int)strlen(digits.decimals);
    if (style->scientific)
        sprintf(word, "%*s.%s%.*se%+0*d%s", whole, digits.whole, digits.decimals, missing,
                "00000000", style->exponent + 1, digits.exponent, suffix);
    else
        sprintf(word, "%*s.%s%s%*s", whole, digits.whole, digits.decimals, suffix, missing, "");
}

static void visit_all(struct printer *p, void (*visit)(struct style *, long double))
{
    int64_t count = 1;
    for (int i = 0; i < p->values->rank; i++)
        count *= p->values->shown[i];
    long double parts[2];
    for (int64_t i = 0;
         i < count && (p->status = p->values->read(p->values, i, parts, p->error)) == TNSR_OK; i++)
        for (int part = 0; part < p->part_count; part++)
            visit(&p->styles[part], parts[part]);
}

/* A word's trailing padding is held back, since a line that wraps ends without it. */
static void print_word(struct printer *p, const char *word, bool first)
{
    const int rank = p->values->rank, length = (int)strlen(word);
    if (!first && p->column + 1 + length > LINE_WIDTH - rank) {
        p->column = printf("\n%*s", rank, "") - 1;
    } else if (!first) {
        printf("%*s", p->padding + 1, "");
        p->column++;
    }
    for (p->padding = 0; word[length - 1 - p->padding] == ' ';)
        p->padding++;
    printf("%.*s", length - p->padding, word);
    p->column += length;
}

static void print_axis(struct printer *p, int axis)
{
    const struct values *values = p->values;
    const bool innermost = axis == values->rank - 1;
    p->column = axis + printf("[");
    for (int64_t i = 0; i < values->shown[axis] && p->status == TNSR_OK; i++) {
        const bool after_gap = i == SHOWN_EDGE && values->shown[axis] < values->shape[axis];
        for (int gap = after_gap; gap >= 0 && i > 0 && !innermost; gap--)
            printf("%.*s%*s%s", values->rank - 1 - axis, "\n\n\n\n\n\n\n\n", axis + 1, "",
                   gap ? "..." : "");
        if (!innermost) {
            print_axis(p, axis + 1);
            continue;
        }
        long double parts[2];
        char word[2 * WORD];
        p->status = values->read(values, p->next++, parts, p->error);
        if (p->status != TNSR_OK)
            return;
        format_part(word, &p->styles[0], parts[0], "");
        if (p->part_count == 2)
            format_part(word + strlen(word), &p->styles[1], parts[1], "j");
        if (after_gap)
            print_word(p, "...", false);
        print_word(p, word, i == 0);
    }
    printf("%*s]", innermost ? p->padding : 0, "");
}

static tnsr_status print_scalar(const struct printer *p)
{
    long double parts[2];
    char text[WORD];
    const tnsr_status status = p->values->read(p->values, 0, parts, p->error);
    for (int part = 0; status == TNSR_OK && part < p->part_count; part++)
        printf("%s%s", plain_text(text, &p->styles[part], parts[part]), part ? "j" : "");
    putchar('\n');
    return status;
}

tnsr_status print_values(const struct values *values, tnsr_error *error)
{
    struct printer p = {
        .values = values,
        .styles = {{.dtype = dtype_part(values->dtype), .least = INFINITY},
                   {.dtype = dtype_part(values->dtype), .shows_plus = true, .least = INFINITY}},
        .part_count = dtype_is_complex(values->dtype) ? 2 : 1,
        .error = error};
    progress_clear();
    if (values->rank == 0)
        return print_scalar(&p);
    for (int i = 0; i < values->rank; i++) {
        if (values->shown[i] == 0) {
            puts("[]");
            return TNSR_OK;
        }
    }
    visit_all(&p, measure_range);
    for (struct style *style = p.styles; style < p.styles + 2; style++)
        style->scientific =
            is_float(style->dtype) &&
            (style->greatest >= 1e8 || style->least < 1e-4 || style->greatest / style->least > 1e3);
    if (p.status == TNSR_OK)
        visit_all(&p, measure_width);
    print_axis(&p, 0);
    putchar('\n');
    return p.status;
}
