/* The verifier passes what the planner makes, and finds each kind of damage done to it. */
#include "plan/plan.h"
#include "base/sizes.h"
#include "cpu/cpu.h"
#include "expr/parse.h"
#include "session/session.h"

#undef fail /* cmocka has its own */
#include "checks.h"
#include "session/run.h"

static struct arena arena;

static int free_arena(void **state)
{
    (void)state;
    arena_free(&arena);
    return 0;
}

/* x is f32 of [600,600], in a file that is never read. */
static struct plan *planned(const char *expression)
{
    static struct bytes file;
    struct device *cpu;
    struct store *source;
    struct plan *plan;
    file = bytes_of_file(-1, "a file");
    succeeds(cpu_open(&cpu, &arena, &error));
    succeeds(flat_store_open(&source, &arena, (struct flat_layout){.bytes = &file}, TNSR_F32,
                             &(struct shape){2, {600, 600}}, &error));
    struct graph graph = {.arena = &arena, .error = &error, .evaluator = engine_evaluator(cpu)};
    const struct binding x = {"x", graph_source(&graph, source, TNSR_F32, &source->shape)};
    struct plan_root root = {parse_expression(&graph, expression, &x, 1)};
    const struct plan_request request = {
        .roots = &root, .root_count = 1, .device = cpu, .memory = MIB};
    if (!root.node)
        abort();
    succeeds(flat_store_open(&root.sink, &arena, (struct flat_layout){.bytes = &file},
                             root.node->stored_type, SHAPE_OF(root.node), &error));
    succeeds(plan_create(&plan, &arena, &request, &error));
    return plan;
}

TEST(steps_must_be_in_order_and_apart)
{
    struct plan *plan = planned("x + 1");
    plan->passes[0]->steps[1]->offset -= 256;
    is_refused(plan_verify(plan, &error), "buffers do not overlap");
    plan = planned("x + 1");
    plan->passes[0]->steps[0]->index = 1;
    is_refused(plan_verify(plan, &error), "after its operands");
    plan = planned("x + 1");
    plan->passes[0]->memory_bytes /= 2;
    is_refused(plan_verify(plan, &error), "within a worker's memory");
}

TEST(boxes_must_lie_in_their_stores)
{
    struct plan *plan = planned("x[1:] + x[:-1]");
    ((int64_t *)plan->passes[0]->steps[0]->access.halo)[1]++;
    is_refused(plan_verify(plan, &error), "within their store");
}

TEST(a_fold_must_see_all_its_elements)
{
    struct plan *plan = planned("x - mean(x, 1, true)");
    plan->passes[0]->tile[1] /= 2;
    is_refused(plan_verify(plan, &error), "all of its axes");
    plan = planned("sum(x, 0) + 1");
    plan->passes[0]->result->late = false;
    is_refused(plan_verify(plan, &error), "once it is complete");
}

TEST(an_intermediate_must_be_there_when_it_is_read)
{
    struct plan *plan = planned("softmax(x, 0)");
    struct pass *first = plan->passes[0];
    assert_int_equal(plan->pass_count, 3);
    plan->passes[0] = plan->passes[1];
    plan->passes[1] = first;
    is_refused(plan_verify(plan, &error), "after it is written");
    plan = planned("softmax(x, 0)");
    plan->intermediates->offset = plan->intermediates->next->offset;
    is_refused(plan_verify(plan, &error), "before its room is used again");
}

TEST(a_pipe_must_be_read_once)
{
    struct plan *plan = planned("x + x.T");
    plan->passes[0]->steps[0]->access.store->access = STORE_FORWARD;
    is_refused(plan_verify(plan, &error), "read once");
}

TEST(an_expression_past_the_limit_is_refused)
{
    tnsr_tensor *result;
    char *text = arena_alloc(&arena, PARSE_MAX_LENGTH + 2, 1);
    if (!text)
        abort();
    memset(text, ' ', PARSE_MAX_LENGTH);
    text[0] = '1';
    succeeds(tnsr_eval(&result, text, NULL, 0, NULL, &error));
    tnsr_tensor_free(result);
    text[PARSE_MAX_LENGTH] = ' ';
    is_refused(tnsr_eval(&result, text, NULL, 0, NULL, &error), "limit");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steps_must_be_in_order_and_apart),
        cmocka_unit_test(boxes_must_lie_in_their_stores),
        cmocka_unit_test(a_fold_must_see_all_its_elements),
        cmocka_unit_test(an_intermediate_must_be_there_when_it_is_read),
        cmocka_unit_test(a_pipe_must_be_read_once),
        cmocka_unit_test(an_expression_past_the_limit_is_refused)};
    return cmocka_run_group_tests(tests, NULL, free_arena);
}
