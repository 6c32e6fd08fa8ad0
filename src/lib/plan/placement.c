/* Shares a graph between a card and the CPU, where the card cannot compute all of it. The CPU takes
 * those shared nodes, and the light work around them; the card takes whatever is worth its
 * crossings. In cumsum(tanh(a @ b)) + 1, the card computes tanh(a @ b), and the CPU the rest. */
#include <math.h>

#include "plan/planner.h"

/* Roughly what it costs to cross the link and to be stored. */
static const double CROSSING_BYTE_NANOSECONDS = 1;

/* The dearest chain of work that the card could do in a shared node and below it, for an element.
 */
static double card_cost_of(const struct shared_node *shared)
{
    const struct node *node = shared->node;
    double dearest = 0;
    if (shared->needs_cpu || shared->store || node->kind == NODE_GATHER)
        return 0;
    for (int i = 0; i < node->arg_count; i++) {
        const double share = (double)node_count(node->args[i]) / fmax((double)node_count(node), 1);
        dearest = fmax(dearest, shared->args[i]->card_cost *
                                    (node->kind == NODE_VIEW ? fmin(share, 1) : share));
    }
    return shared->own_cost + dearest;
}

void placement_survey(struct planner *planner)
{
    const struct device *card = planner->request.device;
    for (int i = 0; planner->request.fallback && i < planner->count; i++) {
        struct shared_node *shared = planner->nodes[i];
        shared->needs_cpu = !card->computes(card, shared->node);
        shared->card_cost = card_cost_of(shared);
        planner->plan->is_shared |= shared->needs_cpu;
    }
}

const struct device *placement_of(const struct planner *planner, const struct shared_node *shared,
                                  const struct intermediate *to)
{
    /* A copy of a source is made where it will be read. */
    const bool on_card =
        shared->store
            ? to && !to->is_used_by_host && !shared->needs_cpu
            : shared->card_cost > CROSSING_BYTE_NANOSECONDS * dtype_size(shared->node->stored_type);
    return on_card || !planner->plan->is_shared ? planner->request.device
                                                : planner->request.fallback;
}

bool placement_forbids(const struct use *use)
{
    const struct planner *planner = use->builder->planner;
    const struct device *card = planner->request.device;
    return use->builder->pass->device == card ? use->shared->needs_cpu
                                              : placement_of(planner, use->shared, NULL) == card;
}

void placement_note_access(const struct pass_builder *builder, struct intermediate *intermediate)
{
    if (intermediate && builder->pass->device != builder->planner->request.device)
        intermediate->is_used_by_host = true;
}
