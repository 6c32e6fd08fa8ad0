/* What the parts of the planner share. It works in three stages:
 *
 *   survey  makes one shared node of all the nodes that compute the same thing, and prices it;
 *   sweep   visits each shared node once, users first, and either stores it or leaves it inside the
 *           pass builders that use it;
 *   finish  turns each pass builder into a pass: lower, fuse, and choose the tile. */
#ifndef TNSR_PLAN_PLANNER_H
#define TNSR_PLAN_PLANNER_H

#include "base/table.h"
#include "plan/plan.h"

struct planner {
    struct plan_request request;
    struct arena *arena;
    struct plan *plan;
    tnsr_error *error;
    struct shared_node **nodes; /* each after its operands */
    int count;
    struct plan_root *roots; /* those of one shape are teed into one */
    struct shared_node **root_nodes;
    int root_count;
    struct table uses;
    struct pass_builder *builders; /* in the order in which they run */
    int64_t uploaded_bytes;        /* that the sweep has promised a place on the device */
};

struct shared_node {
    const struct node *node;
    struct shared_node **args;
    int users;
    struct store *store; /* where it can be read as it is: a source, a list, a join or a gather */
    /* Nanoseconds for an element: its own work, and that with the work that only it needs. */
    double own_cost, private_cost;
    double alone_cost; /* what it would cost more in a pass of its own */
    double card_cost;  /* see placement.c; both are 0 unless the request has a fallback */
    bool needs_cpu;
    int64_t *grain; /* the extents of the smallest box that is got at a fair cost */
    bool reads_chunks;
    struct use *uses;
    int use_count;
    double waste; /* the most work that is repeated on a path from a stored shared node to it */
    const void *claimant;       /* the part of a join that reads this source */
    struct intermediate **kept; /* what the store of a gather reads */
    int kept_count;
};

/* Which element of a shared node each point of a loop space needs. */
struct index_map {
    int rank;
    const int64_t *dims; /* the shared node's own, unless it is reshaped */
    const struct coordinate *at;
    bool is_reshaped;
    const struct node
        *spread;         /* the shared node is broadcast to this shape before it is reshaped */
    const int64_t *halo; /* by loop axis: how many further elements each point needs; or NULL */
};

/* Room for an index map while it is worked out. */
struct index_map_scratch {
    struct index_map index_map;
    int64_t dims[TNSR_MAX_RANK];
    struct coordinate at[TNSR_MAX_RANK];
};

/* A shared node as one pass builder sees it. */
struct use {
    struct shared_node *shared;
    struct pass_builder *builder;
    struct index_map index_map;
    struct use *sibling; /* of the same shared node */
    struct use *next;    /* in the pass builder, which lists each after its operands */
    bool on_top;         /* no fold or product encloses it */
    bool holds;          /* it counts as a reader of what its shared node holds */
    struct intermediate *stored;
    struct use *args[3];
    struct order consumed; /* the loop axes of a fold or a product, or of a gufunc's cores */
    bool streamed;
    struct value *value;
};

/* Where a pass builder's elements go: a box of a store. */
struct destination {
    struct store *store;
    struct shape dims, counts; /* the store may be seen under other dims if it is flat */
    int64_t start[TNSR_MAX_RANK];
    struct intermediate *intermediate; /* NULL for the plan's sink */
};

struct buffer_estimate {
    axis_set axes;
    int element_bytes;
};

/* A pass in the making. */
struct pass_builder {
    struct pass_builder *next;
    struct planner *planner;
    struct pass *pass;
    struct destination to;
    struct use *root; /* NULL once other pass builders have taken its place */
    struct use *uses;
    int use_count;
    struct order streamed;
    axis_set whole;          /* the axes that no tile may cut */
    int64_t grain[MAX_AXES]; /* a tile below this would be slow */
    struct buffer_estimate *buffers;
    int buffer_count;
    double least_bytes;         /* of those, in the smallest tile */
    struct value **side_values; /* one for each of the pass's side outputs */
};

/* What a use computes, once its views have vanished into the loads. */
struct value {
    const struct node *node; /* NULL for a copy */
    enum { VALUE_CONSTANT, VALUE_STEP, VALUE_OP } kind;
    struct step *step;                 /* it has an index once it is in the pass */
    const struct index_map *index_map; /* of a map */
    const void *constant;
    const int64_t *shift; /* where a copy begins in a load that has a halo, by loop axis */
    int arg_count;
    struct value *args[3];
    bool needs_buffer;
    const struct step *emitted_into;
    int instruction;
};

static inline bool use_is_load(const struct use *use)
{
    return use->stored || use->shared->store;
}

/* A chunk may be decoded this often, as a copy may need far more disk than the source has. */
enum { MOST_DECODINGS = 3 };

/* survey.c: fills the planner's `nodes` and `root_nodes`. */
tnsr_status survey_graph(struct planner *planner);
void grain_of_store(const struct store *store, const struct shape *shape, int64_t *grain);

/* The step behind a use that is a load, once the pass builder has been lowered. */
static inline const struct step *use_load(const struct use *use)
{
    return (use->value->shift ? use->value->args[0] : use->value)->step;
}

/* placement.c: which device computes what. */
void placement_survey(struct planner *planner);
/* For a pass builder that writes the shared node to an intermediate, or to the plan's sink if that
 * is NULL. */
const struct device *placement_of(const struct planner *planner, const struct shared_node *shared,
                                  const struct intermediate *to);
/* Whether the shared node belongs on the other device than the use's pass builder. */
bool placement_forbids(const struct use *use);
/* For each pass builder that reads or writes it, before it has a place. It may be NULL. */
void placement_note_access(const struct pass_builder *builder, struct intermediate *intermediate);

/* index_map.c */
struct index_map index_map_of_node(const struct node *node, const struct coordinate *at);
/* The loop axes, among `only`, in the order in which the index map has them. */
struct order index_map_order(const struct index_map *index_map, axis_set only);
/* How a map, a view or a reshape that is seen like this sees an operand. False where no
 * coordinates can say that. */
bool index_map_of_operand(const struct node *node, const struct index_map *index_map, int operand,
                          struct index_map_scratch *scratch);

/* pass_builder.c */
/* `part` picks the shared node's elements; it is NULL for all of them. The caller puts the pass
 * builder in line.
 */
tnsr_status builder_open(struct pass_builder **out, struct planner *planner,
                         struct shared_node *shared, const struct coordinate *part,
                         const struct destination *to);
/* Finds the use, or adds it to the shared node's. The index map is copied. */
tnsr_status builder_use(struct use **out, struct pass_builder *builder, struct shared_node *shared,
                        const struct index_map *index_map, bool on_top);
/* Lists a use whose fate is settled. */
tnsr_status builder_list(struct use *use);
/* Makes siblings of a shared node's uses in one pass builder, which are listed side by side from
 * `first` on. */
struct use *builder_link_siblings(struct use *first);
tnsr_status builder_add_buffer(struct pass_builder *builder, axis_set axes, tnsr_dtype dtype);
/* The bytes of its buffers so far, in such a tile. */
double builder_bytes(const struct pass_builder *builder, const int64_t *tile);
/* Whether more work in it would cost too many buffers, open files or bytes. */
bool builder_is_full(const struct pass_builder *builder);
/* Whether all that it does is to copy a store into an intermediate. */
bool builder_only_copies(const struct pass_builder *builder);

/* intermediate.c */
/* The smallest box, with steps, that holds all that a list of siblings need. */
struct region {
    struct shape counts;
    struct coordinate part[TNSR_MAX_RANK];
};

struct region region_of_uses(const struct use *uses);
bool intermediate_suits_memory(const struct planner *planner, double bytes);
tnsr_status intermediate_open(struct destination *out, struct planner *planner, tnsr_dtype dtype,
                              const struct region *region);
/* Has the siblings read an intermediate, and opens the pass builder that writes it. */
tnsr_status intermediate_of_uses(struct pass_builder **writer, struct planner *planner,
                                 struct use *uses);
/* Sends the pass builder's result to an intermediate, whose last axes are those with a bit in
 * `inner`, and opens the pass builder that copies it on from there. */
tnsr_status intermediate_divert(struct pass_builder *builder, uint32_t inner,
                                struct pass_builder **copy);
/* The node's axis that lies along this one of the store's. The intermediate may be NULL. */
static inline int intermediate_axis(const struct intermediate *intermediate, int axis)
{
    return intermediate && intermediate->order ? (int)intermediate->order[axis] : axis;
}
/* Both are called in the order in which the passes run. */
tnsr_status intermediate_place(struct planner *planner, struct intermediate *intermediate);
void intermediate_release(struct intermediate *intermediate);
bool intermediate_fits_device(struct planner *planner, int64_t bytes);
/* For an access to its store. It may be NULL. */
void intermediate_note_residence(const struct planner *planner,
                                 const struct intermediate *intermediate, struct access *access);

/* uploads.c: sources that are worth a copy in the device's own memory, so that they cross once. */
bool upload_serves_several_passes(struct planner *planner, const struct shared_node *shared);
/* The first use of the source that such tiles would send again most, or NULL. */
struct use *upload_most_repeated(struct pass_builder *builder, const int64_t *tile);

/* contraction.c: the loop axes of folds, products and gufuncs. */
bool contraction_fits(const struct use *use);
/* Gives it its axes, and its operands their uses. It must fit. */
tnsr_status contraction_place(struct use *use);

/* joining.c: gives a concatenation a store, where one can stand for its parts. */
tnsr_status joining_try(struct planner *planner, struct shared_node *shared);
/* A store that computes an operand as it is read. Leaves `*out` NULL where that is too much work.
 */
tnsr_status joining_open_computed(struct store **out, struct planner *planner,
                                  struct shared_node *const *operand);

/* Whether the device spreads such windows out itself, from the span of a tile's. */
bool gathering_is_of_windows(const struct device *device, const struct node *node);
/* gathering.c: gives a gather its store. `writers` gets the pass builders that must run before it
 * is read.
 */
tnsr_status gathering_open(struct planner *planner, struct shared_node *shared,
                           struct pass_builder **writers);

/* sweep.c: fills the planner's `builders`. */
tnsr_status sweep_nodes(struct planner *planner);

/* loads.c and lower.c: give the pass builder's uses their values. NULL when out of memory. */
struct value *value_create(struct pass_builder *builder, const struct node *node,
                           const struct step *step, struct value *const *args, int count);
tnsr_status lower_loads(struct pass_builder *builder);
tnsr_status lower_pass(struct pass_builder *builder, struct value **root);

/* fuse.c: turns the values into the pass's steps. */
tnsr_status fuse_steps(struct pass_builder *builder, struct value *root);

/* cost.c: estimates in nanoseconds, for any tile. */
double cost_elements(const int64_t *tile, axis_set axes);
double cost_tiles(const struct pass *pass, const int64_t *tile, axis_set axes);
double cost_of_step(const struct pass *pass, const struct step *step, const int64_t *tile);
double cost_of_pass(const struct pass *pass, const int64_t *tile);
/* The part of that which is not the host's reading and writing. */
double cost_on_device(const struct pass *pass, const int64_t *tile);
/* What a load brings from the host in the whole pass; and all of them, with the results. */
double cost_sent_bytes(const struct pass *pass, const struct step *step, const int64_t *tile);
double cost_crossing_bytes(const struct pass *pass, const int64_t *tile);
double cost_of_reading_byte(enum store_access access);
/* Writing that much to an intermediate in a pass of its own, and reading it once. */
double cost_of_round_trip(const struct planner *planner, double bytes);
/* Whether boxes of these counts make such short writes that it is quicker to write them to an
 * intermediate in which they lie whole, and to transpose that. */
bool cost_scatters(const struct pass_builder *builder, const int64_t *counts, double boxes);
/* How many threads can share the arithmetic of one tile. */
int64_t cost_blocks(const struct pass *pass, const int64_t *tile);
double cost_tile_bytes(const struct pass *pass, const int64_t *tile);
/* What passes through the host for a tile: all its loads at once, and then each result. */
double cost_host_bytes(const struct pass *pass, const int64_t *tile);

/* tiling.c */
enum { RESPECT_SINK = 1, RESPECT_SOURCES = 2 };

struct tiling {
    int64_t tile[MAX_AXES];
    axis_set mirrored;
    double cost;
    bool fits;
};

/* The bytes of a tile that takes one of that many parts of the memory. None takes over a quarter.
 */
int64_t tiling_share(const struct pass_builder *builder, int64_t parts);
struct tiling tiling_choose(const struct pass_builder *builder, unsigned respected);
/* Fixes the tile, the splits and the steps' places in memory. */
tnsr_status tiling_apply(const struct pass_builder *builder, const struct tiling *tiling);

static inline double use_elements(const struct use *use)
{
    return cost_elements(use->builder->pass->extent,
                         index_map_order(&use->index_map, ALL_AXES).set);
}

#endif
