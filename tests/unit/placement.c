/* Random graphs that a card and the CPU must share give what the CPU alone does. The command line
 * comes to such plans only for work that is too heavy for a software device. */
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"

#include "exec/execute.h"
#include "expr/parse.h"
#include "session/cards.h"
#include "vulkan/vulkan.h"

#undef fail /* cmocka has one too */
#include "checks.h"
#include "jobs/job.h"
#include "session/run.h"

enum { SIDE = 208, STATEMENTS = 6 };

/* Each gives small whole numbers in the same shape, so that all results are exact. */
static const char *const forms[] = {"(a @ b) % 3",
                                    "(a.T @ b) % 3",
                                    "(a @ b + a) % 3",
                                    "cumsum(a, 0) % 3",
                                    "sort(a)",
                                    "topk(a, 208)",
                                    "(a + b) % 3",
                                    "a.T[::-1]",
                                    "concat([a[:100], b[100:]])",
                                    "real(a * 1j * 1j) % 3",
                                    "roll(a, 5, 0)",
                                    "max(b, 1) - a",
                                    "sum(sliding_window_view(pad(a, 1), [3, 3]), [2, 3]) % 3",
                                    "reshape(reshape(a, [104, -1]).T, [208, 208])"};

static void make_expression(char *text, size_t size, unsigned seed)
{
    snprintf(text, size, "v0 = x; ");
    for (int i = 1; i <= STATEMENTS; i++)
        text_append(text, size, "a = v%d; b = v%d; v%d = %s; ", i - 1, rand_r(&seed) % i, i,
                    forms[rand_r(&seed) % (i == 3 ? 3 : COUNT_OF(forms))]);
    text_append(text, size, "v%d", STATEMENTS);
}

struct trial {
    unsigned seed;
    int shared_plans;
};

static tnsr_status compare(struct session *session, void *context)
{
    static float x[SIDE * SIDE], want[SIDE * SIDE], got[SIDE * SIDE];
    struct trial *trial = context;
    struct arena *arena = session->graph.arena;
    const struct shape shape = {2, {SIDE, SIDE}};
    struct store *source;
    struct plan_root root;
    struct plan *plan;
    char text[1024];
    for (int i = 0; i < COUNT_OF(x); i++)
        x[i] = (float)(i * i / 7 % 3);
    make_expression(text, sizeof text, trial->seed);
    TRY(memory_store_open(&source, arena, x, TNSR_F32, &shape, session->error));
    TRY(memory_store_open(&root.sink, arena, got, TNSR_F32, &shape, session->error));
    struct node *node =
        parse_unary(&session->graph, text, graph_source(&session->graph, source, TNSR_F32, &shape));

    TRY(engine_to_memory(session, node, want));

    root.node = node;
    const struct plan_request work = {&root, 1, .memory = trial->seed % 2 ? MIB : 64 * MIB};
    TRY(cards_plan(session, session->devices.vulkan, &work, true, arena, &plan));
    TRY(execute_plan(
        plan, &(struct execution){session->devices.vulkan, session->devices.cpu, 2, work.memory},
        session->error));
    int on_card = 0;
    for (int i = 0; i < plan->pass_count; i++)
        on_card += plan->passes[i]->device == session->devices.vulkan;
    trial->shared_plans += on_card > 0 && on_card < plan->pass_count;
    for (int i = 0; i < COUNT_OF(x); i++)
        if (got[i] != want[i])
            fail_msg("element %d of %s", i, text);
    return TNSR_OK;
}

static tnsr_status compare_all(struct session *session, void *context)
{
    const char *cases = getenv("TNSR_CASES");
    struct trial *trial = context;
    TRY(cards_open_named(session, VULKAN_BEST));
    vulkan_use_features(session->devices.vulkan, ALL_FEATURES, FEATURE(RESIDENT));
    for (trial->seed = 0; trial->seed < (cases ? strtoul(cases, NULL, 10) : 16); trial->seed++)
        TRY(session_scope(session, compare, trial));
    return TNSR_OK;
}

TEST(shared_plans_are_right)
{
    const struct settings settings = {.threads.value = 2, .memory = 64 * MIB};
    struct trial trial = {0};

    if (card_find(&(struct card){0}, VULKAN_BEST, &error) != TNSR_OK)
        skip();
    if (job_run(&settings, &(struct reporter){0}, compare_all, &trial, &error) != TNSR_OK)
        fail_msg("seed %u: %s", trial.seed, error.message);
    assert_true(trial.shared_plans >= (int)trial.seed / 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(shared_plans_are_right)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
