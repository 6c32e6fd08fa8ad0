/* tnsr diff */
#include <inttypes.h>

#include "cli.h"

struct verdict {
    const struct invocation *invocation;
    cJSON *tensors;
    bool equal;
};

static void add_to_json(cJSON *object, const struct tool_difference *d)
{
    const struct {
        const char *key;
        double value;
    } measures[] = {
        {"max_abs", d->max_abs}, {"max_rel", d->max_rel}, {"rmse", d->rmse}, {"cosine", d->cosine}};
    json_add(object, "name", json_text(d->name));
    json_add(object, "equal", cJSON_CreateBool(d->equal));
    json_add(object, "mismatches", d->reason ? cJSON_CreateNull() : json_integer(d->mismatches));
    json_add(object, "first",
             d->mismatches ? json_extents(d->rank, d->first.index) : cJSON_CreateNull());
    json_add(object, "worst",
             d->mismatches ? json_extents(d->rank, d->worst.index) : cJSON_CreateNull());
    for (int i = 0; i < LENGTH(measures); i++)
        json_add(object, measures[i].key,
                 d->reason ? cJSON_CreateNull() : json_real(measures[i].value));
    if (d->reason)
        json_add(object, "reason", json_text(d->reason));
}

/* The report holds doubles, which may only be near a 64-bit integer. */
static const char *format_value(char text[TOOL_NUMBER_TEXT], tnsr_dtype dtype, double value)
{
    const bool is_exact_integer =
        tnsr_dtype_kind(dtype) < TNSR_KIND_FLOAT && value < 0x1p53 && value > -0x1p53;
    return tool_format_number(
        text, is_exact_integer || tnsr_dtype_kind(dtype) == TNSR_KIND_FLOAT ? dtype : TNSR_F64,
        value);
}

static void print_mismatch(const char *label, const struct tool_difference *d,
                           const struct tool_mismatch *mismatch)
{
    char got[TOOL_NUMBER_TEXT], want[TOOL_NUMBER_TEXT];
    const bool magnitudes = tnsr_dtype_kind(d->got_dtype) == TNSR_KIND_COMPLEX ||
                            tnsr_dtype_kind(d->want_dtype) == TNSR_KIND_COMPLEX;
    printf("  %s at [", label);
    print_extents(d->rank, mismatch->index);
    printf("]: got %s, want %s%s, off by %g\n",
           format_value(got, magnitudes ? TNSR_F64 : d->got_dtype, mismatch->got),
           format_value(want, magnitudes ? TNSR_F64 : d->want_dtype, mismatch->want),
           magnitudes ? " (magnitudes)" : "", mismatch->distance);
}

static void print_difference(const struct tool_difference *d)
{
    print_safely(stdout, d->name ? d->name : "");
    fputs(d->name ? ": " : "", stdout);
    if (d->reason) {
        puts(d->reason);
        return;
    }
    printf("%s%" PRId64 " of %" PRId64 " elements differ\n", d->equal ? "accepted: " : "",
           d->mismatches, d->size);
    if (d->mismatches) {
        print_mismatch("first", d, &d->first);
        print_mismatch("worst", d, &d->worst);
    }
    printf("  max abs %g, max rel %g, rmse %g, cosine %.9g\n", d->max_abs, d->max_rel, d->rmse,
           d->cosine);
}

static tnsr_status report(void *user, const struct tool_difference *difference, tnsr_error *error)
{
    (void)error;
    struct verdict *verdict = user;
    verdict->equal &= difference->equal;
    progress_clear();
    if (verdict->invocation->json)
        add_to_json(json_add(verdict->tensors, NULL, cJSON_CreateObject()), difference);
    else if (!difference->equal || verdict->invocation->tool.verbose)
        print_difference(difference);
    return TNSR_OK;
}

static tnsr_status run(struct invocation *invocation, tnsr_error *error)
{
    cJSON *document = invocation->json ? json_document() : NULL;
    struct verdict verdict = {
        invocation, invocation->json ? json_add(document, "tensors", cJSON_CreateArray()) : NULL,
        true};
    tnsr_status status = tool_diff(&invocation->tool, invocation->arguments.items[0],
                                   invocation->arguments.items[1], report, &verdict, error);
    if (status == TNSR_OK && !verdict.equal)
        status = tool_fail(error, TNSR_ERROR_CHECK, "%s", ""); /* the report has said it */
    if (!invocation->json)
        return status;
    json_add(document, "equal", cJSON_CreateBool(verdict.equal));
    return json_print(document, status, error);
}

static const struct option options[] = {
    TEXT("--atol", tool.atol, "A", "allow abs(got - want) <= A + R * abs(want)"),
    TEXT("--rtol", tool.rtol, "R", "see --atol; both are 0 unless given"),
    TEXT("--min-cosine", tool.min_cosine, "C", "require this cosine similarity"),
    FLAG("--equal-nan", tool.equal_nan, "let NaN match NaN"),
    FLAG("--json", json, "print one JSON object"),
    {0},
};

const struct command command_diff = {"diff",
                                     "compare two tensors, or two containers",
                                     "diff GOT WANT [--atol A] [--rtol R]",
                                     "tnsr diff out.bin@1x1000xf16 want.npy --rtol 1e-3 --atol "
                                     "1e-5\ntnsr diff new.safetensors old.npz --json",
                                     2,
                                     2,
                                     {options, reading_options},
                                     run};
