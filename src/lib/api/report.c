/* The functions of tnsr.h that compare. */
#include <math.h>
#include <stdlib.h>

#include "analysis/diff.h"
#include "api/call.h"

struct report {
    tnsr_report shown;
    struct arena arena;
    const tnsr_difference **differences;
    const tnsr_operand *sides;
};

static bool keep_text(struct arena *arena, const char *text, const char **copy)
{
    return !text || (*copy = arena_printf(arena, "%s", text));
}

static bool keep_mismatch(struct arena *arena, const struct comparison *c,
                          const struct located_mismatch *own, tnsr_mismatch *shown)
{
    *shown = (tnsr_mismatch){NULL, NAN, NAN};
    if (c->reason || c->difference.mismatches == 0)
        return true;
    if (!c->is_exact)
        *shown = (tnsr_mismatch){NULL, own->got, own->want};
    return (shown->index = arena_copy(arena, own->index, c->rank, sizeof *own->index));
}

/* Copies the result for one pair into the report, as that lasts only while it is recorded. */
static tnsr_status record(void *user, const struct diff_result *result, tnsr_error *error)
{
    struct report *report = user;
    struct arena *arena = &report->arena;
    const struct comparison *c = &result->comparison;
    const struct difference *d = &c->difference;
    const bool has_figures = !c->reason && !c->is_exact && !result->is_group;
    tnsr_difference *shown = ARENA_NEW(arena, tnsr_difference, 1);
    const char **names = ARENA_NEW(arena, const char *, result->attribute_count);
    TRY_ALLOC(shown && names && ARENA_GROW(arena, report->differences, report->shown.count), error);
    *shown = (tnsr_difference){.equal = diff_result_is_equal(result),
                               .is_group = result->is_group,
                               .rank = c->rank,
                               .count = c->count,
                               .mismatches = c->reason ? -1 : d->mismatches,
                               .max_abs = has_figures ? d->max_abs : NAN,
                               .max_rel = has_figures ? d->max_rel : NAN,
                               .rmse = has_figures ? d->rmse : NAN,
                               .cosine = has_figures ? d->cosine : NAN,
                               .attributes = names,
                               .attribute_count = result->attribute_count};
    TRY_ALLOC(keep_text(arena, result->name, &shown->name) &&
                  keep_text(arena, c->reason, &shown->reason) &&
                  keep_text(arena, c->field, &shown->field) &&
                  keep_mismatch(arena, c, &d->first, &shown->first) &&
                  keep_mismatch(arena, c, &d->worst, &shown->worst),
              error);
    for (int i = 0; i < result->attribute_count; i++)
        TRY_ALLOC(keep_text(arena, result->attributes[i].name, &names[i]), error);
    report->differences[report->shown.count++] = shown;
    report->shown.pairs = report->differences;
    report->shown.equal &= shown->equal;
    return TNSR_OK;
}

static tnsr_status compare(struct session *session, void *context)
{
    struct report *report = context;
    TRY(call_register(session, &report->sides, 2));

    return diff_sides(session, &(struct diff_listener){.record = record, .user = report},
                      report->sides);
}

tnsr_status tnsr_diff(tnsr_report **out, const tnsr_operand *got, const tnsr_operand *want,
                      const char *const *options, tnsr_error *error)
{
    if (out)
        *out = NULL;
    if (!out || !got || !want)
        return fail_null(error);
    const tnsr_operand sides[] = {*got, *want};
    struct report *report = malloc(sizeof *report);
    TRY_ALLOC(report, error);
    *report = (struct report){.shown.equal = true, .sides = sides};
    const tnsr_status status =
        call_once(&(struct call_form){options, {choosing_options, comparing_options}}, compare,
                  report, error);
    if (status == TNSR_OK)
        *out = &report->shown;
    else
        tnsr_report_free(&report->shown);
    return status;
}

void tnsr_report_free(tnsr_report *report)
{
    if (report)
        arena_free(&((struct report *)report)->arena);
    free(report);
}
