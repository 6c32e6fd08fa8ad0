/* What the parts of the planner share. A pass is drafted with every node inside it; where that
 * proves too costly a node is set apart as an intermediate, and the pass is drafted again. */
#ifndef TNSR_PLAN_PLANNER_H
#define TNSR_PLAN_PLANNER_H

#include "plan/plan.h"

struct planner {
    struct arena *arena;
    struct plan *plan;
    const struct device *device;
    int64_t memory;
    tnsr_error *error;
    const void **apart; /* the nodes, and the stores of sources, that become intermediates */
    int apart_count;
};

/* A node as one pass sees it: over loop axes, with its views applied. */
struct value {
    struct node *node; /* NULL for a copy into another order */
    enum { VALUE_CONSTANT, VALUE_STEP, VALUE_OP } kind;
    struct step *step; /* the draft of its step; it has an index once it is in the pass */
    const void *constant;
    int arg_count;
    struct value *args[3];
    struct node *after; /* a streamed node whose result it needs */
    axis_set forces;    /* the axes that must be whole for it to be inside the pass */
    bool needs_buffer;
    const struct step *emitted_into;
    int instruction;
    struct value *next;
};

enum { MEMO_BUCKETS = 128 };

struct draft {
    struct planner *planner;
    struct arena *arena;
    struct pass *pass;
    const struct node *target; /* the intermediate being written, which is thus not read */
    struct value *values;
    int value_count;
    struct memo *memo[MEMO_BUCKETS];
    struct order streamed;
    axis_set always_whole;
    struct intermediate **needs;
    int need_count;
    struct node *misfit; /* a node that turned out not to belong in this pass */
};

/* plan.c */
bool planner_is_apart(const struct planner *planner, const struct node *node);
/* The intermediate that holds that part of the node, which has `counts` elements on each axis. */
struct intermediate *planner_intermediate(struct planner *planner, struct node *node,
                                          const struct coordinate *part,
                                          const struct shape *counts);

/* lower.c: NULL on failure, or with draft->misfit set. */
void *draft_alloc(struct draft *draft, int64_t count, size_t size);
struct value *lower_root(struct draft *draft, struct node *node, const struct coordinate *at,
                         const struct order *order);

/* fuse.c: turns the values into the pass's steps. */
tnsr_status fuse_steps(struct draft *draft, struct value *root);

/* cost.c: estimates for the pass's present tile, or for any other. */
double cost_tiles(const struct pass *pass, const int64_t *tile, axis_set axes);
double cost_of_step(const struct pass *pass, const struct step *step, const int64_t *tile);
double cost_of_pass(const struct pass *pass, const struct device *device, const int64_t *tile);
/* How many threads can share the arithmetic of one tile. */
int64_t cost_blocks(const struct pass *pass, const struct device *device, const int64_t *tile);
double cost_tile_bytes(const struct pass *pass, const int64_t *tile);

/* tiling.c */
enum { RESPECT_SINK = 1, RESPECT_SOURCES = 2 };

struct tiling {
    int64_t tile[MAX_AXES];
    double cost;
    bool fits;
};

struct tiling tiling_choose(const struct draft *draft, unsigned respected);
/* Fixes the tile, the splits and the steps' places in memory. */
tnsr_status tiling_apply(const struct draft *draft, const struct tiling *tiling);

#endif
