#include "expr/graph.h"
#include "fuzz.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker gives these names */
struct node *__real_graph_finish(struct graph *graph, struct node *node);
struct node *__wrap_graph_finish(struct graph *graph, struct node *node);
/* NOLINTEND(bugprone-reserved-identifier) */

/* A few characters can ask for days of work, as sum(arange(1e15)) does. */
struct node *__wrap_graph_finish(struct graph *graph, struct node *node)
{
    for (int i = -1; node && i < node->arg_count; i++)
        if (node_count(i < 0 ? node : node->args[i]) > 5000)
            return graph_fail(graph, "too large to fuzz");
    return __real_graph_finish(graph, node);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct {
        const char *name;
        tnsr_dtype dtype;
        int rank;
        int64_t shape[3];
    } models[] = {{"x", TNSR_F32, 2, {2, 3}}, {"y", TNSR_I64, 1, {3}}, {"z", TNSR_U4, 3, {2, 1, 3}},
                  {"u", TNSR_U64, 0},         {"c", TNSR_C64, 1, {2}}, {"n", TNSR_BF16, 2, {0, 3}}};
    enum { COUNT = sizeof models / sizeof *models };
    static char bytes[] = "\0\0\0\0\0\0\0\x80\xff\xff\xff\xff\xff\xff\xff\xff\3\0\0\0\0\0\0\0";
    static tnsr_operand operands[COUNT + 1] = {
        [COUNT] = {"s", .ref = "../named-expression/1.nc:v"}};
    for (int i = 0; i < COUNT && !operands[i].name; i++) {
        operands[i].name = models[i].name;
        if (tnsr_tensor_wrap((tnsr_tensor **)&operands[i].tensor, models[i].dtype, models[i].rank,
                             models[i].shape, bytes, sizeof bytes, "cpu", NULL, NULL,
                             NULL) != TNSR_OK)
            abort();
    }
    static const char *const modes[] = {"overflow=error", "overflow=wrap", "overflow=saturate"};
    char *text = strndup((const char *)data, size);
    tnsr_tensor *result;
    tnsr_error error;
    const tnsr_status status =
        tnsr_eval(&result, text, operands, COUNT + (strstr(text, "s[") || strstr(text, "(s")),
                  (const char *[]){"device=cpu", "threads=1", modes[size % 3],
                                   size % 2 ? "mem=8K" : NULL, NULL},
                  &error);
    check_outcome(status, &error, result);
    free(text);
    return 0;
}
