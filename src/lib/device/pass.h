/* A pass: a loop space cut into tiles, and the steps that compute each tile. */
#ifndef TNSR_DEVICE_PASS_H
#define TNSR_DEVICE_PASS_H

#include "expr/gufunc.h"
#include "expr/program.h"
#include "store/store.h"
#include "tensor/strided.h"

typedef uint64_t axis_set;

#define AXIS(axis) ((axis) < 0 ? (axis_set)0 : (axis_set)1 << (axis))
#define ALL_AXES (~(axis_set)0)
/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `axis`. */
#define FOR_EACH_AXIS(axis, set) \
    for (int axis = axis_next(set, 0); (axis) < MAX_AXES; (axis) = axis_next(set, (axis) + 1))
/* NOLINTEND(bugprone-macro-parentheses) */

static inline int axis_next(axis_set set, int from)
{
    return from < MAX_AXES && set >> from ? from + __builtin_ctzll(set >> from) : MAX_AXES;
}

/* Loop axes, outermost first. */
struct order {
    int rank;
    uint8_t axes[TNSR_MAX_RANK + 1];
    axis_set set;
};

static inline void order_add(struct order *order, int axis)
{
    if (axis >= 0)
        order->axes[order->rank++] = (uint8_t)axis;
    order->set |= AXIS(axis);
}

/* A store that only shows a table's elements again and again, at evenly spaced positions. */
struct windows {
    struct store *table;
    const struct shape *table_shape;
    const struct axis_map *maps;
};

/* The smallest box of the table that holds a box of the windows. */
struct box windows_span(const struct windows *windows, const struct box *box);
/* The strides, in elements of that span, of the box's axes. */
void windows_strides(const struct windows *windows, const struct box *box, int64_t *strides);

/* How a point of the loop space names an element of a store. */
struct access {
    struct store *store;
    int rank;
    const int64_t *dims;
    const struct coordinate *coordinates;
    const int64_t
        *halo;        /* how far a box reaches past its tile, by loop axis; NULL for not at all */
    bool is_resident; /* the store lies in the device's own memory, and never crosses to the host */
    int64_t resident_offset;
    const struct windows *windows; /* NULL unless the device spreads them out itself */
};

static inline int64_t access_halo(const struct access *access, int axis)
{
    return access->halo && axis >= 0 ? access->halo[axis] : 0;
}

enum step_kind { STEP_LOAD, STEP_MAP, STEP_FOLD, STEP_MATMUL, STEP_GUFUNC };

/* Its result is a dense buffer over its own axes. */
struct step {
    enum step_kind kind;
    int index;
    tnsr_dtype dtype;
    struct order order;
    axis_set flipped; /* a load's buffer runs backwards along these */
    bool turned;      /* a load whose buffer is not in the store's order */
    axis_set depends; /* the axes whose tile decides the result */
    int arg_count;
    struct step **args;
    bool streamed;                /* it gathers state across the tiles of the streamed axes */
    bool late;                    /* it runs once those are done */
    int64_t offset, state_offset; /* in a worker's memory */
    int64_t host_offset;          /* where the host puts a load */
    union {
        struct access access;
        struct {
            struct program program;
            const int64_t *
                *shifts; /* for each operand: NULL, or where in its halo it is read from */
        };
        struct {
            const struct fold *fold;
            struct order folded;     /* or a gufunc's core: adjacent in the first operand's order */
            const struct node *call; /* of a gufunc */
            const struct coordinate *at; /* where the loop sees that */
        };
        struct {
            axis_set row_axes, column_axes, inner_axes; /* each lies in its buffers as one axis */
            bool is_symmetric;   /* as x @ x.T is; it then has one row axis and one column axis */
            double largest_term; /* of an integer product */
        };
    };
};

/* A further result of a pass, on the same axes. */
struct side_output {
    struct step *step;
    struct access sink;
};

struct pass {
    const struct device *device;
    int rank;
    int64_t extent[MAX_AXES], tile[MAX_AXES];
    axis_set outer;    /* tasks are spread over these */
    axis_set streamed; /* and each task walks along these; any other axis is whole in a tile */
    bool scans;        /* the result has the streamed axis too, so each tile is written */
    axis_set
        mirrored; /* two outer axes, or none: a tile above their diagonal is written below it too */
    int64_t splits; /* the tasks that share the streamed tiles of one result tile */
    int step_count;
    struct step **steps; /* each after its operands */
    struct step *result;
    struct access sink;
    struct side_output *sides;
    int side_count;
    int64_t memory_bytes;  /* of one worker */
    int64_t scratch_bytes; /* roughly, that its gufuncs take besides */
    int64_t host_bytes;    /* through which its loads and results pass */
    double nanoseconds;    /* estimated, on one core */
    double matmul_flops;
};

static inline bool step_loads_from_host(const struct step *step)
{
    return step->kind == STEP_LOAD && !step->access.is_resident;
}

/* The extent of a step's buffer along a loop axis, in a tile of that extent. */
static inline int64_t step_extent(const struct step *step, int axis, int64_t count)
{
    return count + (step->kind == STEP_LOAD ? access_halo(&step->access, axis) : 0);
}

static inline bool step_ranks(const struct step *step)
{
    return step->kind == STEP_FOLD && fold_table[step->fold->op].ranks;
}

static inline bool step_loads_span(const struct step *step)
{
    return step_loads_from_host(step) && step->access.windows;
}

static inline bool step_has_own_state(const struct step *step)
{
    return step->kind == STEP_FOLD || step_loads_span(step);
}

struct tile {
    int64_t start[MAX_AXES], count[MAX_AXES];
};

int64_t tile_elements(const int64_t *count, axis_set axes);
/* The number of tiles along these axes. */
int64_t pass_tiles(const struct pass *pass, axis_set axes);
/* The first tile, which has the full size. */
struct tile pass_full_tile(const struct pass *pass);
/* Moves a tile to that place, in C order, among those along these axes. */
void pass_place_tile(const struct pass *pass, struct tile *tile, axis_set axes, int64_t number);
/* The first of the streamed tiles that a split takes. They end where the next one's begin. */
int64_t pass_split_start(const struct pass *pass, int64_t split);
/* Positive above the diagonal of a mirrored pass, negative below it, and else 0. */
int64_t pass_side_of_diagonal(const struct pass *pass, const struct tile *tile);
int64_t step_bytes(const struct step *step, const int64_t *count);
/* What the host reads for a load. */
int64_t step_host_bytes(const struct step *step, const int64_t *count);
/* A product's state is its result, and that of windows is their span. */
int64_t step_state_bytes(const struct step *step, const int64_t *count);
/* By the steps of its pass, and as an output. */
int step_count_uses(const struct pass *pass, const struct step *used);

struct box access_box(const struct access *access, const struct tile *tile);

/* A large load is read in pieces of about this size, which threads may share. */
enum { LOAD_PIECE_BYTES = 1 << 20 };
bool load_is_shareable(const struct step *step, const int64_t *count);

/* The operands of a fold or a gufunc, within a tile, as [outer][length][inner]. */
struct fold_extents {
    int64_t outer, length, inner;
    /* From a position in `length` to one in the whole fold. */
    int rank;
    int64_t first, count[TNSR_MAX_RANK], stride[TNSR_MAX_RANK];
};

struct fold_extents step_fold_extents(const struct step *step, const struct pass *pass,
                                      const struct tile *tile);

static inline int64_t fold_position(const struct fold_extents *extents, int64_t local)
{
    int64_t position = extents->first;
    for (int i = extents->rank - 1; i > 0; local /= extents->count[i--])
        position += local % extents->count[i] * extents->stride[i];
    return extents->rank ? position + local * extents->stride[0] : position;
}

/* A product within a tile. Strides are in elements. */
struct product_extents {
    int64_t rows, columns, inner;
    int64_t a_row, a_inner, b_inner, b_column, c_row;
    int64_t batches;
    struct strided batch; /* `to` strides are a's, and `from` strides are b's */
};

struct product_extents step_product_extents(const struct step *step, const struct pass *pass,
                                            const struct tile *tile);

/* A deep float product is computed in blocks of its result, which threads may share. Any other is
 * one block. */
enum { PRODUCT_BLOCK_ROWS = 2048, PRODUCT_BLOCK_COLUMNS = 512 };
int64_t product_blocks(const struct step *step, const int64_t *count);

/* The operands of a map, with its axes merged wherever every operand allows. */
struct map_extents {
    int rank;
    int64_t count[TNSR_MAX_RANK + 1];
};

/* Fills a row of `strides` for each operand: its origin, and then a stride for each axis. */
enum { MAP_STRIDES = TNSR_MAX_RANK + 2 };
struct map_extents step_map_extents(const struct step *step, const struct pass *pass,
                                    const struct tile *tile, int64_t (*strides)[MAP_STRIDES]);

#endif
