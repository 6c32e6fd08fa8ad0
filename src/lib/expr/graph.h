/* The graph that every command builds. A builder that fails fills the graph's error and returns
 * NULL, and every builder given NULL returns NULL, so only the final result needs a check. */
#ifndef TNSR_EXPR_GRAPH_H
#define TNSR_EXPR_GRAPH_H

#include "base/arena.h"
#include "expr/fold.h"
#include "expr/ops.h"
#include "tensor/axis_map.h"
#include "tensor/shape.h"

enum overflow { OVERFLOW_ERROR, OVERFLOW_SATURATE, OVERFLOW_WRAP };

/* What asked for a cast, which decides the hint when a value does not fit. */
enum cast_origin { CAST_OF_RESULT, CAST_OF_PARTS, CAST_IN_EXPRESSION, CAST_OF_TEXT, CAST_OF_PATCH };

enum node_kind {
    NODE_NONE, /* Python's None; it and the next three can only be arguments */
    NODE_TEXT,
    NODE_DTYPE,
    NODE_LIST,  /* of items that make no constant, or of several results */
    NODE_INDEX, /* 0, 1, 2 and so on */
    NODE_SOURCE,
    NODE_CONSTANT,
    NODE_MAP, /* operands broadcast as in NumPy */
    NODE_VIEW,
    NODE_RESHAPE,
    NODE_FOLD,   /* keeps its rank: folded axes have extent 1, or the last has the fold's width */
    NODE_MATMUL, /* [batch][rows][inner] times [batch][inner][columns]; the batches broadcast */
    NODE_GUFUNC, /* see gufunc.h */
    NODE_CONCAT,
    NODE_GATHER, /* of a table and, if an axis is listed, a vector of i64 positions */
};

/* An index that is start + step * (position along `axis`), or just start where axis is -1. */
struct coordinate {
    int axis;
    int64_t start, step;
};

/* Why a check is there, which decides what its failure says. */
struct check_reason {
    enum { CHECK_NARROWING, CHECK_EXPONENT, CHECK_FINITE, CHECK_INDEX, CHECK_STATED } kind;
    tnsr_dtype dtype;
    enum cast_origin origin;
    const char *complaint; /* of CHECK_STATED */
};

/* The stored variable whose values a node still measures, in the same units. */
struct quantity {
    uint64_t source; /* as in an axis */
    const char *label, *name;
    const char *units, *calendar; /* NULL where it states none */
    bool is_encoded;              /* its numbers are as stored, and need decoding to mean that */
    bool is_field;                /* of times, such as their months; `name` says which */
    const void *stored;           /* its entry and that one's selection; NULL where it has none */
    void *owner;
};

struct product_ranks {
    int rows, inner, columns;
};

struct node {
    enum node_kind kind;
    int depth; /* the longest chain of operands below it */
    int rank;
    const int64_t *dims;
    const struct axis *axes;           /* NULL where nothing is known of any */
    tnsr_dtype dtype;                  /* what users see, and what it is stored as by default */
    tnsr_dtype stored_type;            /* what its elements are inside the engine, unnarrowed */
    const char *label;                 /* of the REF that it is */
    const struct quantity *quantity;   /* NULL once arithmetic has been done */
    const struct reduction *reduction; /* see partial_of */
    const struct keys *keys;           /* of a list of axes along which folds go by key */
    bool is_cast;                      /* by a function that the user wrote */
    bool literal;                      /* it has no dtype of its own */
    bool whole; /* an integer literal, even if it is too large for 64 bits and is kept as f64 */
    bool wide;  /* it depends on a literal that f32 cannot hold */
    bool floats_alone; /* an integer literal that is stored as f64, as zeros() is */
    bool is_tuple;
    bool is_unwritten;     /* a source that stands for a stage which a dry run has left out */
    long double low, high; /* bounds on the values of an integer or a constant */
    int arg_count, item_count;
    struct node **args;
    struct node **items; /* of what was written as a list or a tuple */
    union {
        struct store *store;
        const void *data;
        struct {
            enum op op;
            struct check_reason reason;
            struct store *sink; /* of a tee */
        };
        const struct coordinate *view; /* one for each axis of the operand */
        struct {
            const struct fold *fold;
            uint32_t folded; /* a bit for each axis */
        };
        const struct gufunc *gufunc;
        int concat_axis;
        struct product_ranks ranks;
        const struct gathering *gathering;
        const char *text;
        tnsr_dtype named_dtype;
        const char *const *item_names; /* of a NODE_LIST; NULL where they have none */
    };
};

/* Computes a small node into memory, there and then. Any thread may call it. */
struct evaluator {
    tnsr_status (*run)(const struct evaluator *, const struct node *node, void *data, tnsr_error *);
    struct device *device;
};

struct graph;
struct coordinate_match;

/* A stream of random numbers: f64 from 0 up to 1, or u64 from 0 to `span`. */
struct draw {
    uint64_t seed, stream;
    bool is_integer;
    uint64_t span;
};

/* Changes one element in place. Any thread may call it. */
typedef tnsr_status element_converter(const void *context, long double *value, tnsr_error *);

/* Work that is done while the graph is built: what decides a shape, so that every plan has fixed
 * shapes, and what takes several passes. `name` is that of the function that needs it. */
struct stager {
    int64_t (*memory)(struct graph *);
    /* The same values, fit to be read several times. With `stores`, they lie in C order. */
    struct node *(*keep)(struct graph *, struct node *, bool stores);
    /* Computes the reductions of at most `most` elements that the node is made from, so that none
     * is repeated each time that it is read. */
    bool (*keep_reductions)(struct graph *, struct node *, int64_t most);
    /* Where `name` is NULL, no shape depends on the data, and a dry run leaves it as it is. */
    bool (*read)(struct graph *, struct node *, void *data, const char *name);
    /* The flat positions at which a node of bools is true. */
    struct node *(*find)(struct graph *, struct node *, const char *name);
    /* A gufunc that orders, whose rows are too long for a tile. */
    struct node *(*order)(struct graph *, struct node *);
    /* Runs work whose nodes end with it, and have values even in a description or a dry run. */
    bool (*evaluate_now)(struct graph *, bool (*work)(struct graph *, void *), void *context);
    /* The same, for work that reads a node of the present scope. A dry run does it too if that is
     * cheap, as it is for a coordinate. */
    bool (*inspect)(struct graph *, struct node *, const char *name,
                    bool (*work)(struct graph *, void *), void *context);
    /* Each element passed through a function that no kernel has, into that dtype. */
    struct node *(*convert)(struct graph *, struct node *, tnsr_dtype, element_converter *,
                            const void *context);
    struct node *(*draw)(struct graph *, struct draw, const struct shape *);
    /* The elements in memory, for as long as the graph. Only a run gives them their values. */
    const void *(*hold)(struct graph *, struct node *);
};

/* Coordinates lie in files, which the graph knows nothing of. */
struct coordinate_reader {
    /* The decoded values of an axis's coordinate. It fails where there is none. */
    struct node *(*decode)(struct graph *, const struct axis *);
    /* Compares the coordinates of two axes, which both have one. */
    bool (*match)(struct graph *, const struct axis *, const struct axis *,
                  struct coordinate_match *);
};

/* What decides the next random numbers. */
struct randomness {
    uint64_t seed;
    const char *tensor; /* the name of the one that --each is at, or NULL */
    uint64_t draws;     /* so far, in this expression */
};

struct graph {
    struct arena *arena;
    tnsr_error *error;
    const struct notifier *notifier; /* may be NULL */
    enum overflow overflow;
    enum cast_origin cast_origin;
    bool all_f64;
    bool is_for_vulkan; /* it was asked for by name, so no step may need the CPU if it can be helped
                         */
    int formula_depth;  /* within tnsr's own formulas, axes meet by position */
    struct evaluator evaluator; /* for nodes made only of constants, which typing must know */
    const struct stager *stager;
    const struct coordinate_reader *coordinates;
    const struct node *culprit; /* the argument that a failure is about */
    const char *caller;         /* the function that the user called, while it is being built */
    struct randomness random;
};

#define graph_fail(graph, ...) (error_set((graph)->error, TNSR_ERROR_USAGE, __VA_ARGS__), NULL)

#define graph_blame(graph, node, ...) ((graph)->culprit = (node), graph_fail(graph, __VA_ARGS__))

static inline bool node_is_none(const struct node *node)
{
    return node->kind == NODE_NONE;
}

static inline bool node_is_tensor(const struct node *node)
{
    return node->kind > NODE_LIST;
}

/* The dtype that it would be stored as, by itself. */
static inline tnsr_dtype node_dtype_alone(const struct node *node)
{
    return node->floats_alone ? TNSR_F64 : node->dtype;
}

static inline int64_t node_count(const struct node *node)
{
    return dims_count(node->rank, node->dims);
}

static inline struct shape node_shape(const struct node *node)
{
    return shape_make(node->rank, node->dims);
}

void *graph_alloc(struct graph *graph, int64_t count, size_t size);
/* A node typed like its first operand, to be adjusted and then passed to graph_finish. */
struct node *graph_node(struct graph *graph, enum node_kind kind, const struct shape *shape,
                        int arg_count, struct node *const *args);
struct node *graph_finish(struct graph *graph, struct node *node);
void node_set_type(struct node *node, tnsr_dtype dtype);
/* For a node whose values are another's: all that typing knows of them, but the stored type. */
void node_type_like(struct node *node, const struct node *like);

struct node *graph_source(struct graph *graph, struct store *store, tnsr_dtype dtype,
                          const struct shape *shape);
struct node *graph_constant(struct graph *graph, tnsr_dtype dtype, const struct shape *shape,
                            const void *data);
/* A scalar of that dtype, which must be able to hold the value. */
struct node *graph_scalar(struct graph *graph, tnsr_dtype dtype, long double value);
/* Literals. An integer beyond 64 bits becomes a float. */
struct node *graph_integer(struct graph *graph, long double value);
struct node *graph_float(struct graph *graph, double value);
struct node *graph_bool(struct graph *graph, bool value);
struct node *graph_none(struct graph *graph);
struct node *graph_text(struct graph *graph, const char *text);
struct node *graph_dtype(struct graph *graph, tnsr_dtype dtype);
/* Constants of one shape make a constant, which still has its items. */
struct node *graph_list(struct graph *graph, int count, struct node *const *items);
/* A NODE_LIST, whatever the items are. */
struct node *graph_items(struct graph *graph, int count, struct node *const *items);
/* The i64 literals from 0 up to the count. */
struct node *graph_index(struct graph *graph, int64_t count);
/* Fails for None, text, a dtype, and a list that makes no constant. */
struct node *graph_require_tensor(struct graph *graph, struct node *node);
/* Computes a small tensor now, into a constant, for what decides a shape. Anything else stays as it
 * is. */
struct node *graph_settle(struct graph *graph, struct node *node);

/* Reads a node's elements by the stager's `inspect`. */
bool graph_inspect(struct graph *graph, struct node *node, void *data, const char *name);

/* An op on operands that are already in its compute type. */
struct node *graph_map(struct graph *graph, enum op op, tnsr_dtype stored_type, int arg_count,
                       struct node *const *args);
/* The same values, seen as another dtype; the result is no literal. */
struct node *graph_retype(struct graph *graph, struct node *node, tnsr_dtype dtype);
bool graph_broadcast_shapes(struct graph *graph, struct shape *shape, int rank,
                            const int64_t *dims);

/* Reads a constant scalar or list of integers. */
bool graph_read_integers(struct graph *graph, const struct node *node, const char *what,
                         struct shape *list);
/* Turns a negative axis into a positive one, or fails and returns -1. */
int graph_axis(struct graph *graph, int64_t axis, int rank);

#endif
