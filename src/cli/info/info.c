/* tnsr info: goes through the tensors of each REF, and checks them against --expect and --check. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "analysis/hash.h"
#include "base/text.h"
#include "describe.h"
#include "input/models/model.h"
#include "input/walk.h"
#include "inventory.h"
#include "jobs/job.h"
#include "output/description.h"
#include "overview.h"
#include "session/run.h"

struct expectation {
    const char *text; /* NULL where there is none */
    struct spec spec;
};

struct flags {
    bool stats, hash, json, table;
    struct given_integer sort, check;
    struct words fields;
    struct expectation expect;
};

struct listing {
    const struct flags *flags;
    const char *ref;
    /* one for all REFs */
    bool is_last;
    struct inventory inventory;
    cJSON *groups;
    struct overview *overview; /* NULL unless the present REF gets one */
    int expected_count, nonfinite_count;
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
    const char *name = d->name, *unsupported = d->stored->unsupported.reason;
    bool fits = !unsupported && (!spec->has_dtype || spec->dtype == seen->dtype) &&
                (!spec->has_shape || spec->shape.rank == seen->shape.rank);
    for (int i = 0; fits && i < spec->shape.rank; i++)
        fits = spec->shape.dims[i] == -1 || spec->shape.dims[i] == seen->shape.dims[i];
    if (!fits && unexpected->status == TNSR_OK)
        error_set(unexpected, TNSR_ERROR_CHECK, "%s%s%s: expected %s, but it is %s %s",
                  d->selection->ref.file, name ? ":" : "", name ? name : "", expect->text,
                  unsupported ? unsupported : dtype_name(seen->dtype), SHAPE_TEXT(&seen->shape));
}

static tnsr_status parse_fields(struct session *session, struct listing *listing)
{
    for (int i = 0; i < listing->flags->fields.count; i++) {
        char *rest = arena_printf(&session->arena, "%s", listing->flags->fields.items[i]);
        TRY_ALLOC(rest, session->error);
        for (int index; rest;
             listing->inventory.fields[listing->inventory.field_count++] = (enum info_field)index) {
            TRY(text_choose("--field", strsep(&rest, ","), field_names, &index, session->error));
            TRY_ALLOC(ARENA_GROW(&session->arena, listing->inventory.fields,
                                 listing->inventory.field_count),
                      session->error);
        }
    }
    return TNSR_OK;
}

static void check_finite(struct session *session, struct listing *listing,
                         const struct description *d, const struct stats *stats)
{
    if (stats->nans == 0 && stats->infinities == 0)
        return;
    listing->nonfinite_count++;
    progress_clear();
    notify(&session->notifier, "%s%s%s: it has %" PRId64 " NaN and %" PRId64 " infinite values",
           d->selection->file->label, d->name ? ":" : "", d->name ? d->name : "", stats->nans,
           stats->infinities);
}

static bool only_checks(const struct listing *listing)
{
    return listing->flags->expect.text || listing->flags->check.is_given;
}

static bool reads_values(const struct listing *listing)
{
    return listing->flags->stats || listing->inventory.has_hashes || listing->flags->check.is_given;
}

static tnsr_status read_values(struct session *session, struct listing *listing,
                               struct description *d, struct node *node, struct stats *stats,
                               struct hash_text *hash)
{
    const struct flags *flags = listing->flags;
    const bool needs_stats = flags->stats || flags->check.is_given;
    if (needs_stats && listing->inventory.has_hashes && d->selection->file->is_stream)
        TRY_NODE(session, node = engine_spool(session, node));
    if (needs_stats)
        TRY(stats_compute(session, node, stats));
    if (flags->check.is_given)
        check_finite(session, listing, d, stats);
    d->stats = flags->stats ? stats : NULL;
    d->hash = listing->inventory.has_hashes ? hash->text : NULL;
    return d->hash ? hash_compute(session, node, hash) : TNSR_OK;
}

static tnsr_status list_tensor(struct session *session, const struct row *row, void *context)
{
    struct listing *listing = context;
    const struct flags *flags = listing->flags;
    const struct tensor_ref tensor = row->tensors[0];
    struct description description = {
        .selection = tensor.selection, .stored = tensor.entry, .name = row->name};
    struct node *node = NULL;
    struct stats stats;
    struct hash_text hash;
    TRY(source_outline(session, tensor, &description.seen, reads_values(listing) ? &node : NULL));
    if (node)
        TRY(read_values(session, listing, &description, node, &stats, &hash));
    else if ((flags->check.is_given || listing->inventory.has_hashes) &&
             tensor.entry->unsupported.is_fault)
        return tensor_ref_refuse(tensor, session->error);
    if (!only_checks(listing) &&
        (listing->inventory.form == INVENTORY_TEXT || listing->inventory.form == INVENTORY_JSON))
        TRY(describe_ranges(session, &description));
    progress_clear();
    if (flags->expect.text && !(!entry_is_tensor(tensor.entry) && tensor.selection->is_whole)) {
        listing->expected_count++;
        check_expectation(&flags->expect, &description, &listing->unexpected);
    }
    if (only_checks(listing) && !description.stats && !description.hash &&
        listing->inventory.form == INVENTORY_TEXT)
        return TNSR_OK;
    if (listing->overview) {
        TRY_ALLOC(overview_add(listing->overview, &description), session->error);
        return TNSR_OK;
    }
    return inventory_add(&listing->inventory, &description, session->error);
}

static void list_group(struct listing *listing, const char *file, const struct group *group)
{
    const struct flags *flags = listing->flags;
    if (flags->json && !listing->groups)
        listing->groups = json_add(listing->inventory.document, "groups", cJSON_CreateArray());
    if (flags->json)
        describe_group_in_json(json_add(listing->groups, NULL, cJSON_CreateObject()), file, group);
    else if (listing->inventory.form == INVENTORY_TEXT && !only_checks(listing))
        describe_group_in_text(file, group);
}

static tnsr_status list_ref(struct session *session, void *context)
{
    struct listing *listing = context;
    const bool reads = reads_values(listing);
    struct selection *selection;

    TRY(selection_open(session, listing->ref, &session->arena, &selection));
    /* Where the values are read, a lone entry that has none is an error. */
    if (reads && !selection->is_whole && !entry_is_tensor(selection->entries[0]))
        return selection_skip(session, (struct tensor_ref){selection, selection->entries[0]});
    selection->is_verbatim = !reads && !session->settings->cf.is_given;
    if (listing->flags->stats)
        TRY(model_see_plain(session, &selection));
    if (!reads)
        TRY(inputs_finish(session));
    const struct walk walk = {.sides = &selection,
                              .side_count = 1,
                              .is_last = listing->is_last,
                              .visit = list_tensor,
                              .context = listing};
    listing->overview = NULL;
    if (selection->is_whole && listing->inventory.form == INVENTORY_TEXT && !reads &&
        !only_checks(listing) && !session->settings->verbose && isatty(STDOUT_FILENO)) {
        listing->overview = ARENA_NEW(&session->arena, struct overview, 1);
        TRY_ALLOC(listing->overview, session->error);
        listing->overview->arena = &session->arena;
    }
    TRY(walk_entries(session, &walk));
    if (listing->overview) {
        TRY_ALLOC(overview_print(listing->overview, selection), session->error);
        return TNSR_OK;
    }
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
        listing->is_last = i == refs.count - 1;
        TRY(job_run_within(session, list_ref, listing));
    }
    if (expected && listing->expected_count == 0)
        return fail(session->error, TNSR_ERROR_CHECK, "expected %s, but there is no tensor",
                    expected);
    if (listing->nonfinite_count && listing->unexpected.status == TNSR_OK)
        return fail(session->error, TNSR_ERROR_CHECK, "--check finite: %d %s not finite",
                    listing->nonfinite_count,
                    listing->nonfinite_count > 1 ? "tensors are" : "tensor is");
    return (*session->error = listing->unexpected).status;
}

static tnsr_status run(struct session *session, const void *own, struct words arguments)
{
    const struct flags *flags = own;
    struct listing listing = {.flags = flags,
                              .inventory = {.arena = &session->arena,
                                            .sort = flags->sort,
                                            .has_stats = flags->stats,
                                            .has_hashes = flags->hash}};
    TRY(parse_fields(session, &listing));
    for (int i = 0; i < listing.inventory.field_count; i++)
        listing.inventory.has_hashes |= listing.inventory.fields[i] == FIELD_HASH;
    if (listing.inventory.field_count && flags->json)
        return fail_usage(session->error, "info: give --field or --json, not both");
    if (flags->sort.is_given && flags->sort.value >= SORT_MIN && !flags->stats)
        return with_hint(fail_usage(session->error, "--sort %s: it needs the values",
                                    sort_names[flags->sort.value]),
                         session->error, "give --stats too");
    if (flags->json)
        listing.inventory.form = INVENTORY_JSON;
    else if (listing.inventory.field_count)
        listing.inventory.form = INVENTORY_FIELDS;
    else if (flags->table || flags->sort.is_given)
        listing.inventory.form = INVENTORY_TABLE;
    else
        listing.inventory.form = INVENTORY_TEXT;
    listing.inventory.names_files = arguments.count > 1;
    inventory_start(&listing.inventory);
    return inventory_finish(&listing.inventory, list_refs(session, arguments, &listing),
                            session->error);
}

static const struct option options[] = {
    {.name = "--stats", FLAG(stats), .help = "read the values: min, max, mean, std and counts"},
    {.name = "--hash",
     FLAG(hash),
     .help = "read the values: their XXH3-128, the same in any format"},
    {.name = "--check",
     .value = "finite",
     FLAG(check),
     .parse = option_choice,
     .choices = (const char *const[]){"finite", NULL},
     .help = "exit 1, naming the tensors that have NaN or infinities"},
    {.name = "--table", FLAG(table), .help = "print a line for each tensor, and their totals"},
    {.name = "--sort",
     .value = "KEY",
     FLAG(sort),
     .parse = option_choice,
     .choices = sort_names,
     .help = "by name, size, nbytes, min, max or std"},
    {.name = "--json", FLAG(json), .help = "print one JSON object"},
    {.name = "--field",
     .value = "F[,F]",
     FLAG(fields),
     .repeats = true,
     .help = "only shape, dtype, size, nbytes, layout, name or hash"},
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
    .usual = "--stats --hash --check --table --sort --json --field --expect --verbose",
    .examples = "tnsr info model.h5\n"
                "tnsr info ckpt/ --table --sort nbytes\n"
                "tnsr info x.npy --stats --json\n"
                "tnsr info x.npy --expect '*x256xf32'",
    .fewest = 1,
    .most = -1,
    .options = options,
    .flags_size = sizeof(struct flags),
    .shared = {choosing_options, reading_options},
    .run = run,
};
