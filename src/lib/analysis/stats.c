/* Computes a tensor's range, mean, deviation and counts as one fold. */
#include "analysis/stats.h"

#include <math.h>

#include "expr/calls/apply.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "session/run.h"
#include "tensor/scalar.h"

tnsr_status stats_compute(struct session *session, struct node *node, struct stats *stats)
{
    struct graph *graph = &session->graph;
    if (node && dtype_is_complex(node->dtype))
        node = parse_unary(graph, "abs(x)", node);
    node = cast_decode(graph, node);
    TRY_NODE(session, node);
    struct stats_report report = {0};
    TRY(engine_to_memory(session,
                         apply_report(graph,
                                      (struct fold){.op = FOLD_STATS, .width = sizeof report},
                                      TNSR_U8, &node, 1),
                         &report));
    const bool has_finite = report.finite.count > 0;
    *stats = (struct stats){
        .has_finite = has_finite,
        .printed_as = dtype_is_float(node->stored_type) ? TNSR_F64 : node->stored_type,
        .min = has_finite ? scalar_get(node->stored_type, &report.min, 0) : NAN,
        .max = has_finite ? scalar_get(node->stored_type, &report.max, 0) : NAN,
        .mean = has_finite ? report.finite.mean : NAN,
        .std = has_finite ? sqrt(report.finite.squares / report.finite.count) : NAN,
        .nans = report.nans,
        .infinities = report.infinities,
        .zeros = report.zeros};
    return TNSR_OK;
}
