/* tnsr diff */
#include <inttypes.h>

#include "command.h"
#include "engine/compare.h"
#include "engine/walk.h"
#include "tensor/scalar.h"

struct flags {
    struct given_real atol, rtol, min_cosine;
    bool equal_nan, json;
};

struct verdict {
    const struct flags *flags;
    cJSON *tensors;
    bool equal;
};

struct pair {
    const char *name;
    const struct node *got, *want;
    const char *reason; /* why the values were not compared */
    struct difference difference;
    bool equal;
};

static void add_to_json(cJSON *object, const struct pair *pair)
{
    const struct difference *d = &pair->difference;
    const struct {
        const char *key;
        double value;
    } measures[] = {
        {"max_abs", d->max_abs}, {"max_rel", d->max_rel}, {"rmse", d->rmse}, {"cosine", d->cosine}};
    json_add(object, "name", json_text(pair->name));
    json_add(object, "equal", cJSON_CreateBool(pair->equal));
    json_add(object, "mismatches",
             pair->reason ? cJSON_CreateNull() : json_number(TNSR_I64, d->mismatches));
    json_add(object, "first",
             d->mismatches ? json_extents(pair->got->rank, d->first.index) : cJSON_CreateNull());
    json_add(object, "worst",
             d->mismatches ? json_extents(pair->got->rank, d->worst.index) : cJSON_CreateNull());
    for (int i = 0; i < COUNT_OF(measures); i++)
        json_add(object, measures[i].key,
                 pair->reason ? cJSON_CreateNull() : json_number(TNSR_F64, measures[i].value));
    if (pair->reason)
        json_add(object, "reason", json_text(pair->reason));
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

static void print_mismatch(const char *label, const struct pair *pair,
                           const struct located_mismatch *mismatch)
{
    char got[SCALAR_TEXT], want[SCALAR_TEXT];
    const bool magnitudes =
        dtype_is_complex(pair->got->dtype) || dtype_is_complex(pair->want->dtype);
    printf("  %s at [", label);
    print_extents(pair->got->rank, mismatch->index);
    printf("]: got %s, want %s%s, off by %g\n",
           format_value(got, magnitudes ? TNSR_F64 : pair->got->dtype, mismatch->got),
           format_value(want, magnitudes ? TNSR_F64 : pair->want->dtype, mismatch->want),
           magnitudes ? " (magnitudes)" : "", mismatch->distance);
}

static void print_pair(const struct pair *pair)
{
    const struct difference *d = &pair->difference;
    print_safely(stdout, pair->name ? pair->name : "");
    fputs(pair->name ? ": " : "", stdout);
    if (pair->reason) {
        puts(pair->reason);
        return;
    }
    printf("%s%" PRId64 " of %" PRId64 " elements differ\n", pair->equal ? "accepted: " : "",
           d->mismatches, node_count(pair->got));
    if (d->mismatches) {
        print_mismatch("first", pair, &d->first);
        print_mismatch("worst", pair, &d->worst);
    }
    printf("  max abs %g, max rel %g, rmse %g, cosine %.9g\n", d->max_abs, d->max_rel, d->rmse,
           d->cosine);
}

static tnsr_status compare_picks(struct session *session, const struct flags *flags,
                                 const struct pick *picks, struct pair *pair)
{
    struct node *got, *want;
    TRY_NODE(session, pair->got = got = source_node(session, picks[0]));
    TRY_NODE(session, pair->want = want = source_node(session, picks[1]));
    if (!shape_equal(SHAPE_OF(got), SHAPE_OF(want))) {
        pair->reason = arena_printf(session->graph.arena, "shapes differ: %s and %s",
                                    SHAPE_TEXT(got), SHAPE_TEXT(want));
        return pair->reason ? TNSR_OK : fail_memory(session->error);
    }
    const struct tolerance tolerance = {
        .atol = flags->atol.value, .rtol = flags->rtol.value, .equal_nan = flags->equal_nan};
    const struct difference *d = &pair->difference;
    const bool by_cosine_alone =
        flags->min_cosine.is_given && !flags->atol.is_given && !flags->rtol.is_given;
    TRY(compare_nodes(session, got, want, tolerance, &pair->difference));
    pair->equal = (by_cosine_alone ? d->nonfinite_mismatches : d->mismatches) == 0 &&
                  (!flags->min_cosine.is_given || d->cosine >= flags->min_cosine.value);
    return TNSR_OK;
}

static tnsr_status judge_row(struct session *session, const struct row *row, void *context)
{
    struct verdict *verdict = context;
    struct pair pair = {.name = row->name,
                        .reason = !row->picks[0].entry   ? "missing from GOT"
                                  : !row->picks[1].entry ? "missing from WANT"
                                                         : NULL};
    if (!pair.reason)
        TRY(compare_picks(session, verdict->flags, row->picks, &pair));
    verdict->equal &= pair.equal;
    progress_clear();
    if (verdict->flags->json)
        add_to_json(json_add(verdict->tensors, NULL, cJSON_CreateObject()), &pair);
    else if (!pair.equal || session->settings.verbose)
        print_pair(&pair);
    return TNSR_OK;
}

static tnsr_status judge(struct session *session, const char *const *refs, struct verdict *verdict)
{
    struct selection *sides[2];
    struct pick picks[2];
    for (int i = 0; i < 2; i++)
        TRY(session_select(session, refs[i], &session->arena, &sides[i]));
    if (sides[0]->is_whole && sides[1]->is_whole) {
        int count;
        TRY(walk_entries(
            session,
            &(struct walk){.sides = sides, .side_count = 2, .visit = judge_row, .context = verdict},
            &count));
        if (count == 0)
            return fail_data(session->error, "%s and %s hold no tensors to compare", refs[0],
                             refs[1]);
    } else {
        for (int i = 0; i < 2; i++)
            TRY(selection_single(session, sides[i], &picks[i]));
        TRY(judge_row(session,
                      &(struct row){picks[picks[0].entry->name ? 0 : 1].entry->name, picks},
                      verdict));
    }
    TRY(session_finish_inputs(session));
    return verdict->equal
               ? TNSR_OK
               : fail(session->error, TNSR_ERROR_CHECK, "%s", ""); /* the report has said it */
}

static tnsr_status run(struct session *session, const void *own, struct words arguments)
{
    const struct flags *flags = own;
    struct verdict verdict = {.flags = flags, .equal = true};
    if (!flags->json)
        return judge(session, arguments.items, &verdict);
    cJSON *document = json_document();
    verdict.tensors = json_add(document, "tensors", cJSON_CreateArray());
    const tnsr_status status = judge(session, arguments.items, &verdict);
    json_add(document, "equal", cJSON_CreateBool(verdict.equal));
    return json_print(document, status, session->error);
}

static const struct option options[] = {
    {.name = "--atol",
     .value = "A",
     FLAG(atol),
     .parse = option_real,
     .high = INT64_MAX,
     .help = "allow abs(got - want) <= A + R * abs(want)"},
    {.name = "--rtol",
     .value = "R",
     FLAG(rtol),
     .parse = option_real,
     .high = INT64_MAX,
     .help = "see --atol; both are 0 unless given"},
    {.name = "--min-cosine",
     .value = "C",
     FLAG(min_cosine),
     .parse = option_real,
     .low = -1,
     .high = 1,
     .help = "require this cosine similarity"},
    {.name = "--equal-nan", FLAG(equal_nan), .help = "let NaN match NaN"},
    {.name = "--json", FLAG(json), .help = "print one JSON object"},
    {0},
};

const struct command command_diff = {
    .name = "diff",
    .summary = "compare two tensors, or two containers",
    .usage = "diff GOT WANT [--atol A] [--rtol R]",
    .examples = "tnsr diff out.bin@1x1000xf16 want.npy --rtol 1e-3 --atol 1e-5\n"
                "tnsr diff new.safetensors old.npz --json",
    .fewest = 2,
    .most = 2,
    .options = options,
    .flags_size = sizeof(struct flags),
    .shared = {reading_options},
    .run = run,
};
