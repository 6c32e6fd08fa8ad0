/* Prints the results of tnsr diff as text, a table or JSON. */
#include "verdict.h"

#include <inttypes.h>

#include "base/text.h"
#include "tensor/scalar.h"

static void add_figures(cJSON *object, const struct comparison *c)
{
    const struct difference *d = &c->difference;
    const struct {
        const char *key;
        double value;
    } measures[] = {
        {"max_abs", d->max_abs}, {"max_rel", d->max_rel}, {"rmse", d->rmse}, {"cosine", d->cosine}};
    const bool has_places = d->mismatches && !c->reason;
    json_add(object, "mismatches",
             c->reason ? cJSON_CreateNull() : json_number(TNSR_I64, d->mismatches));
    json_add(object, "first",
             has_places ? json_extents(c->rank, d->first.index) : cJSON_CreateNull());
    json_add(object, "worst",
             has_places ? json_extents(c->rank, d->worst.index) : cJSON_CreateNull());
    for (int i = 0; i < COUNT_OF(measures); i++)
        json_add(object, measures[i].key,
                 c->reason || c->is_exact ? cJSON_CreateNull()
                                          : json_number(TNSR_F64, measures[i].value));
    if (c->reason)
        json_add(object, "reason", json_text(c->reason));
    else if (c->field)
        json_add(object, "field", json_text(c->field));
}

static void add_to_json(struct verdict *verdict, const struct diff_result *result)
{
    cJSON *object =
        json_add(result->is_group ? verdict->groups : verdict->tensors, NULL, cJSON_CreateObject());
    json_add(object, "name", json_text(result->name));
    json_add(object, "equal", cJSON_CreateBool(diff_result_is_equal(result)));
    if (!result->is_group)
        add_figures(object, &result->comparison);
    cJSON *names = verdict->has_attributes ? json_add(object, "attrs", cJSON_CreateArray()) : NULL;
    for (int i = 0; i < result->attribute_count; i++)
        json_add(names, NULL, json_text(result->attributes[i].name));
}

/* The report holds doubles, which may only be near a 64-bit integer. */
static const char *format_value(char text[SCALAR_TEXT], tnsr_dtype dtype, double value)
{
    const bool is_exact_integer =
        tnsr_dtype_kind(dtype) < TNSR_KIND_FLOAT && value < 0x1p53 && value > -0x1p53;
    return scalar_format(
        text, is_exact_integer || tnsr_dtype_kind(dtype) == TNSR_KIND_FLOAT ? dtype : TNSR_F64,
        value);
}

static void print_mismatch(const char *label, const struct comparison *c,
                           const struct located_mismatch *mismatch)
{
    char got[SCALAR_TEXT], want[SCALAR_TEXT];
    const bool magnitudes = dtype_is_complex(c->got_dtype) || dtype_is_complex(c->want_dtype);
    printf("  %s at %s%s", label, dims_format(c->rank, mismatch->index).text,
           c->field ? " in field " : "");
    print_safely(stdout, c->field ? c->field : "");
    if (!c->is_exact)
        printf(": got %s, want %s%s, off by %g",
               format_value(got, magnitudes ? TNSR_F64 : c->got_dtype, mismatch->got),
               format_value(want, magnitudes ? TNSR_F64 : c->want_dtype, mismatch->want),
               magnitudes ? " (magnitudes)" : "", mismatch->distance);
    putchar('\n');
}

static void print_name(const struct diff_result *result)
{
    print_safely(stdout, result->name ? result->name : "");
    fputs(result->name ? ": " : "", stdout);
}

static void print_comparison(const struct comparison *c)
{
    const struct difference *d = &c->difference;
    if (c->reason) {
        print_safely(stdout, c->reason);
        putchar('\n');
        return;
    }
    printf("%s%" PRId64 " of %" PRId64 " elements differ\n", c->equal ? "accepted: " : "",
           d->mismatches, c->count);
    if (d->mismatches)
        print_mismatch("first", c, &d->first);
    if (c->is_exact)
        return;
    if (d->mismatches)
        print_mismatch("worst", c, &d->worst);
    printf("  max abs %g, max rel %g, rmse %g, cosine %.9g\n", d->max_abs, d->max_rel, d->rmse,
           d->cosine);
}

static void print_result(const struct verdict *verdict, const struct diff_result *result)
{
    if (!result->is_group && (!result->comparison.equal || verdict->shows_equal)) {
        print_name(result);
        print_comparison(&result->comparison);
    }
    for (int i = 0; i < result->attribute_count; i++) {
        print_name(result);
        fputs("attribute ", stdout);
        print_safely(stdout, result->attributes[i].name);
        printf(" %s\n", result->attributes[i].how);
    }
}

static tnsr_status add_line(struct verdict *verdict, const char *name, const char *cells,
                            tnsr_error *error)
{
    struct words *lines = &verdict->lines;
    TRY_ALLOC(ARENA_GROW(verdict->arena, lines->items, lines->count), error);
    lines->items[lines->count] = columns_add(&verdict->columns, verdict->arena, name, cells);
    TRY_ALLOC(lines->items[lines->count], error);
    lines->count++;
    return TNSR_OK;
}

static tnsr_status add_to_table(struct verdict *verdict, const struct diff_result *result,
                                tnsr_error *error)
{
    const struct comparison *c = &result->comparison;
    const struct difference *d = &c->difference;
    char cells[1024] = "", remark[400] = "", safe[sizeof remark];
    if (verdict->lines.count == 0)
        TRY(add_line(verdict, "name", "result\tmismatches\tmax abs\tmax rel\trmse\tcosine", error));
    text_append(cells, sizeof cells, "%s\t", diff_result_is_equal(result) ? "ok" : "DIFFERS");
    if (!c->reason && !result->is_group)
        text_append(cells, sizeof cells, "%" PRId64, d->mismatches);
    if (c->reason || result->is_group || c->is_exact)
        text_append(cells, sizeof cells, "\t\t\t\t\t");
    else if (d->nonfinite_mismatches) /* the figures are those of the finite pairs alone */
        text_append(cells, sizeof cells, "\tnan\tnan\tnan\tnan\t");
    else
        text_append(cells, sizeof cells, "\t%.3g\t%.3g\t%.3g\t%.6f\t", d->max_abs, d->max_rel,
                    d->rmse, d->cosine);
    text_append(remark, sizeof remark, "%s", c->reason ? c->reason : "");
    for (int i = 0; i < result->attribute_count; i++)
        text_append(remark, sizeof remark, "%sattribute %s %s", remark[0] ? "; " : "",
                    result->attributes[i].name, result->attributes[i].how);
    text_append(cells, sizeof cells, "%s", text_escape(safe, sizeof safe, remark));
    return add_line(verdict, result->name ? result->name : "-", cells, error);
}

void verdict_start(struct verdict *verdict)
{
    verdict->equal = true;
    verdict->columns.to_the_right = 0x7c;
    if (verdict->form != VERDICT_JSON)
        return;
    verdict->tensors =
        json_add(verdict->document = json_document(), "tensors", cJSON_CreateArray());
    verdict->groups =
        verdict->has_attributes ? json_add(verdict->document, "groups", cJSON_CreateArray()) : NULL;
}

tnsr_status verdict_add(void *object, const struct diff_result *result, tnsr_error *error)
{
    struct verdict *verdict = object;
    verdict->equal &= diff_result_is_equal(result);
    if (verdict->form == VERDICT_TABLE)
        return add_to_table(verdict, result, error);
    if (verdict->form == VERDICT_JSON) {
        add_to_json(verdict, result);
    } else if (!diff_result_is_equal(result) || verdict->shows_equal) {
        progress_clear();
        print_result(verdict, result);
    }
    return TNSR_OK;
}

tnsr_status verdict_finish(struct verdict *verdict, tnsr_status status, tnsr_error *error)
{
    progress_clear();
    for (int i = 0; status == TNSR_OK && i < verdict->lines.count; i++)
        columns_print(&verdict->columns, verdict->lines.items[i]);
    if (status == TNSR_OK && !verdict->equal)
        status = fail(error, TNSR_ERROR_CHECK, "%s", ""); /* the report has said it */
    if (verdict->form != VERDICT_JSON)
        return status;
    json_add(verdict->document, "equal", cJSON_CreateBool(verdict->equal));
    return json_print(verdict->document, status, error);
}
