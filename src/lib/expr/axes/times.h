/* Nodes whose numbers are times. Dates are worked out while the graph is built, so the planner sees
 * only sources. */
#ifndef TNSR_EXPR_AXES_TIMES_H
#define TNSR_EXPR_AXES_TIMES_H

#include "expr/axes/calendar.h"
#include "expr/graph.h"

/* Fails, and says why, for a quantity that is no time. It may be NULL. */
bool times_read_units(struct graph *graph, const struct quantity *quantity,
                      struct time_units *units);
/* Integers; or floats, where a time is missing. */
struct node *times_field(struct graph *graph, struct node *times, enum date_field field);

/* Widens the dtype, to i64 or f64, until it holds the times exactly in the other units. */
bool times_widen(struct graph *graph, struct node *times, const struct time_units *from,
                 const struct time_units *to, tnsr_dtype *dtype);
/* The same instants in other units. It fails where the dtype cannot hold one. */
struct node *times_rebase(struct graph *graph, struct node *times, const struct time_units *from,
                          const struct time_units *to, tnsr_dtype dtype);
/* Gives all parts the first one's units, and one dtype. */
bool times_rebase_all(struct graph *graph, struct node **parts, const struct time_units *units,
                      int count);

/* A date where the units, which may be NULL, make it one; and else the number. */
struct date_text time_format(const struct time_units *units, tnsr_dtype dtype, long double time);

#endif
