/* tnsr info */
#include <inttypes.h>

#include "describe.h"
#include "engine/walk.h"

enum field { FIELD_SHAPE, FIELD_DTYPE, FIELD_SIZE, FIELD_NBYTES, FIELD_LAYOUT, FIELD_NAME };
static const char *const fields[] = {"shape", "dtype", "size", "nbytes", "layout", "name", NULL};

struct expectation {
    const char *text; /* NULL where there is none */
    struct spec spec;
};

struct flags {
    bool stats, json;
    struct given_integer field;
    struct expectation expect;
};

struct listing {
    const struct flags *flags;
    const char *ref;
    cJSON *document, *tensors, *groups;
    int expected_count;
    tnsr_error unexpected; /* the first tensor that did not fit --expect */
};

static tnsr_status parse_expectation(const struct option *option, const char *text, void *field,
                                     tnsr_error *error)
{
    (void)option;
    struct expectation *expect = field;
    TRY(spec_parse(expect->text = text, &expect->spec, error));
    expect->spec.has_shape |= !expect->spec.has_dtype;
    return TNSR_OK;
}

static void check_expectation(const struct expectation *expect, const struct description *d,
                              tnsr_error *unexpected)
{
    const struct spec *spec = &expect->spec;
    const struct tensor_entry *seen = &d->seen;
    const char *name = d->stored->name, *unsupported = d->stored->unsupported;
    bool fits = !unsupported && (!spec->has_dtype || spec->dtype == seen->dtype) &&
                (!spec->has_shape || spec->shape.rank == seen->shape.rank);
    for (int i = 0; fits && i < spec->shape.rank; i++)
        fits = spec->shape.dims[i] == -1 || spec->shape.dims[i] == seen->shape.dims[i];
    if (!fits && unexpected->status == TNSR_OK)
        error_set(unexpected, TNSR_ERROR_CHECK, "%s%s%s: expected %s, but it is %s %s",
                  d->selection->ref.file, name ? ":" : "", name ? name : "", expect->text,
                  unsupported ? unsupported : dtype_name(seen->dtype), SHAPE_TEXT(&seen->shape));
}

static tnsr_status print_field(const struct description *d, enum field field, tnsr_error *error)
{
    if (d->stored->unsupported)
        return d->selection->is_whole ? TNSR_OK
                                      : fail_data(error, "%s: not a tensor: %s",
                                                  d->selection->ref.file, d->stored->unsupported);
    switch (field) {
    case FIELD_SHAPE: print_extents(d->seen.shape.rank, d->seen.shape.dims); break;
    case FIELD_DTYPE: fputs(dtype_name(d->seen.dtype), stdout); break;
    case FIELD_SIZE: printf("%" PRId64, ELEMENT_COUNT(&d->seen.shape)); break;
    case FIELD_NBYTES: printf("%" PRId64, description_bytes(d)); break;
    case FIELD_LAYOUT: fputs(d->seen.layout->name, stdout); break;
    case FIELD_NAME: print_safely(stdout, d->stored->name ? d->stored->name : ""); break;
    }
    putchar('\n');
    return TNSR_OK;
}

static tnsr_status list_tensor(struct session *session, const struct row *row, void *context)
{
    struct listing *listing = context;
    const struct flags *flags = listing->flags;
    const struct pick pick = row->picks[0];
    struct description description = {
        .selection = pick.selection, .stored = pick.entry, .seen = *pick.entry};
    struct stats stats;
    if (!pick.entry->unsupported &&
        (flags->stats || pick.selection->ref.slice || settings_decode_cf(&session->settings))) {
        struct node *node = source_node(session, pick);
        TRY_NODE(session, node);
        TRY(source_describe(session, pick, node, &description.seen));
        description.seen.shape = (struct extents){node->rank, node->dims};
        if (flags->stats)
            TRY(stats_compute(session, node, &stats));
        description.stats = flags->stats ? &stats : NULL;
    }
    progress_clear();
    if (flags->expect.text && !(pick.entry->unsupported && pick.selection->is_whole)) {
        listing->expected_count++;
        check_expectation(&flags->expect, &description, &listing->unexpected);
    }
    if (flags->field.is_given)
        return print_field(&description, (enum field)flags->field.value, session->error);
    if (flags->json)
        describe_in_json(json_add(listing->tensors, NULL, cJSON_CreateObject()), &description);
    else if (!flags->expect.text || description.stats)
        describe_in_text(&description);
    return TNSR_OK;
}

static void list_group(struct listing *listing, const char *file, const struct group *group)
{
    const struct flags *flags = listing->flags;
    if (flags->json && !listing->groups)
        listing->groups = json_add(listing->document, "groups", cJSON_CreateArray());
    if (flags->json)
        describe_group_in_json(json_add(listing->groups, NULL, cJSON_CreateObject()), file, group);
    else if (!flags->field.is_given && !flags->expect.text)
        describe_group_in_text(file, group);
}

static tnsr_status list_ref(struct session *session, void *context)
{
    struct listing *listing = context;
    const bool reads_values = listing->flags->stats;
    struct selection *selection;
    int count;
    TRY(session_select(session, listing->ref, &session->arena, &selection));
    /* Where the values are read, a lone entry that has none is an error. */
    if (reads_values && !selection->is_whole && selection->entries[0]->unsupported)
        return selection_skip(session, (struct pick){selection, selection->entries[0]});
    session->warned_of_cf = !reads_values;
    if (!reads_values)
        TRY(session_finish_inputs(session));
    const struct walk walk = {.sides = &selection,
                              .side_count = 1,
                              .visits_unsupported = true,
                              .visit = list_tensor,
                              .context = listing};
    TRY(walk_entries(session, &walk, &count));
    for (int i = 0; selection->is_whole && i < selection->group_count; i++)
        if (selection->groups[i].attributes.count)
            list_group(listing, selection->ref.file, &selection->groups[i]);
    return TNSR_OK;
}

/* Each REF has a session of its own, so that memory does not grow with their number. */
static tnsr_status list_refs(const struct session *session, struct words refs,
                             struct listing *listing)
{
    const char *expected = listing->flags->expect.text;
    for (int i = 0; i < refs.count; i++) {
        listing->ref = refs.items[i];
        TRY(session_run(&session->settings, &session->reporter, list_ref, listing, session->error));
    }
    if (expected && listing->expected_count == 0)
        return fail(session->error, TNSR_ERROR_CHECK, "expected %s, but there is no tensor",
                    expected);
    return (*session->error = listing->unexpected).status;
}

static tnsr_status run(struct session *session, const void *own, struct words arguments)
{
    const struct flags *flags = own;
    struct listing listing = {.flags = flags};
    if (flags->field.is_given && flags->json)
        return fail_usage(session->error, "info: give --field or --json, not both");
    if (!flags->json)
        return list_refs(session, arguments, &listing);
    listing.tensors = json_add(listing.document = json_document(), "tensors", cJSON_CreateArray());
    return json_print(listing.document, list_refs(session, arguments, &listing), session->error);
}

static const struct option options[] = {
    {.name = "--stats", FLAG(stats), .help = "read the values: min, max, mean, std and counts"},
    {.name = "--json", FLAG(json), .help = "print one JSON object"},
    {.name = "--field",
     .value = "F",
     FLAG(field),
     .parse = option_choice,
     .choices = fields,
     .help = "print only shape, dtype, size, nbytes, layout or name"},
    {.name = "--expect",
     .value = "SPEC",
     FLAG(expect),
     .parse = parse_expectation,
     .help = "exit 1 unless it fits, as in '*x64xf32'"},
    {0},
};

const struct command command_info = {
    .name = "info",
    .summary = "describe tensors",
    .usage = "info REF... [--stats] [--json]",
    .examples = "tnsr info model.h5\n"
                "tnsr info x.npy --stats --json\n"
                "tnsr info x.npy --expect '*x256xf32'",
    .fewest = 1,
    .most = -1,
    .options = options,
    .flags_size = sizeof(struct flags),
    .shared = {reading_options},
    .run = run,
};
