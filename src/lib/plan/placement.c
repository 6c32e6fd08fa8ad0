/* Shares a graph between a card and the CPU, where the card cannot compute all of it. The CPU takes
 * those terms, and the light work around them; the card takes whatever is worth its crossings. In
 * cumsum(tanh(a @ b)) + 1, the card computes tanh(a @ b), and the CPU the rest. */
#include <math.h>

#include "plan/planner.h"

/* Roughly what it costs to cross the link and to be stored. */
static const double CROSSING_BYTE_NANOSECONDS = 1;

/* The dearest chain of work that the card could do in a term and below it, for an element. */
static double card_cost_of(const struct term *term)
{
    const struct node *node = term->node;
    double dearest = 0;
    if (term->needs_cpu || term->store || node->kind == NODE_GATHER)
        return 0;
    for (int i = 0; i < node->arg_count; i++) {
        const double share = (double)node_count(node->args[i]) / fmax((double)node_count(node), 1);
        dearest = fmax(dearest, term->args[i]->card_cost *
                                    (node->kind == NODE_VIEW ? fmin(share, 1) : share));
    }
    return term->own_cost + dearest;
}

void placement_survey(struct planner *planner)
{
    const struct device *card = planner->request.device;
    for (int i = 0; planner->request.fallback && i < planner->term_count; i++) {
        struct term *term = planner->terms[i];
        term->needs_cpu = !card->computes(card, term->node);
        term->card_cost = card_cost_of(term);
        planner->plan->is_shared |= term->needs_cpu;
    }
}

const struct device *placement_of(const struct planner *planner, const struct term *term,
                                  const struct intermediate *to)
{
    /* A copy of a source is made where it will be read. */
    const bool on_card =
        term->store ? to && !to->is_used_by_host && !term->needs_cpu
                    : term->card_cost > CROSSING_BYTE_NANOSECONDS * dtype_size(term->node->held);
    return on_card || !planner->plan->is_shared ? planner->request.device
                                                : planner->request.fallback;
}

bool placement_forbids(const struct use *use)
{
    const struct planner *planner = use->draft->planner;
    const struct device *card = planner->request.device;
    return use->draft->pass->device == card ? use->term->needs_cpu
                                            : placement_of(planner, use->term, NULL) == card;
}

void placement_note_access(const struct draft *draft, struct intermediate *intermediate)
{
    if (intermediate && draft->pass->device != draft->planner->request.device)
        intermediate->is_used_by_host = true;
}
