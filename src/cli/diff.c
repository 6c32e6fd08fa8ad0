/* tnsr diff: its options. analysis/diff.c compares, and verdict.c prints. */
#include "verdict.h"

struct flags {
    bool json, table;
};

static tnsr_status run(struct session *session, const void *own, struct words arguments)
{
    const struct flags *flags = own;
    const tnsr_operand sides[] = {{.ref = arguments.items[0]}, {.ref = arguments.items[1]}};
    struct verdict verdict = {.arena = &session->arena,
                              .form = flags->table ? VERDICT_TABLE : VERDICT_TEXT,
                              .shows_equal = session->settings->verbose,
                              .has_attributes = session->settings->compares_attributes};
    if (flags->json)
        verdict.form = VERDICT_JSON;
    const struct diff_listener listener = {verdict.form == VERDICT_TABLE, verdict_add, &verdict};
    verdict_start(&verdict);
    return verdict_finish(&verdict, diff_sides(session, &listener, sides), session->error);
}

static const struct option options[] = {
    {.name = "--table",
     FLAG(table),
     .help = "print a line for every pair, in the order of the layers"},
    {.name = "--json", FLAG(json), .help = "print one JSON object"},
    {0},
};

const struct command command_diff = {
    .name = "diff",
    .summary = "compare two tensors, or two containers",
    .usage = "diff GOT WANT [--atol A] [--rtol R]",
    .usual = "--atol --rtol --min-cosine --equal-nan --attrs --json --include --exclude",
    .examples = "tnsr diff out.bin@1x1000xf16 want.npy --rtol 1e-3 --atol 1e-5\n"
                "tnsr diff new.safetensors old.npz --json",
    .fewest = 2,
    .most = 2,
    .options = options,
    .flags_size = sizeof(struct flags),
    .shared = {comparing_options, choosing_options, reading_options},
    .run = run,
};
