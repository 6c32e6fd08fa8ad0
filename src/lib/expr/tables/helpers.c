/* What the formulas of several families call. Users cannot. */
#include "expr/tables/rows.h"

/* clang-format off */
static const struct function helpers[] = {
    /* Types */
    {"_typed", "x", MOVES(build_typed), .keeps_units = true},
    {"_like", "x, model", MOVES(build_like)},
    {"_rounded", "x, a, b=None", MOVES(build_rounded)},
    {"_float", "x", .on_integers = "x * 1.0", .definition = "x"},
    {"_double", "x", .on_complex = "c128(x)", .definition = "f64(x)"},
    {"_bits", "x", .definition = "if x.itemsize == 8: return i64\n if x.itemsize == 4: return i32\n i16"},

    /* Axes */
    {"_axis", "x, axis:axes", MOVES(build_axis)},
    /* An axis that was reordered keeps only its name. */
    {"_axes_like", "x, model, reordered:int=None", MOVES(build_axes_like)},
    {"_cut", "x, axis:int, start:int, stop:int=None", MOVES(build_cut), .keeps_units = true},
    {"_with_rank", "x, rank:int", .keeps_units = true,
     .definition = "if x.ndim >= rank: return x\n expand_dims(x, arange(rank - x.ndim))"},
    /* The shape of x, with another extent for one axis. */
    {"_resized", "x, axis:int, n:int", .definition = "where(arange(x.ndim) == _axis(x, axis), n, x.shape)"},
    /* A vector, shaped to broadcast along an axis of x. */
    {"_along", "v, x, axis:int", .definition = "reshape(v, where(arange(x.ndim) == _axis(x, axis), v.size, 1))"},
    /* What pad takes, for margins along some axes. */
    {"_widths", "x, axes:ints, before, after",
     .definition = "has = arange(x.ndim)[:, None] == _axis(x, axes); "
                   "stack([sum(has * before, 1), sum(has * after, 1)], 1)"},

    /* Longitudes that are moved by whole turns. */
    {"_shifted", "x, degrees", .on_integers = "if x.dtype.kind == 'i': if x.itemsize > 1: return _like(x + degrees, x)\n"
                                              "i32(x) + degrees",
     .definition = "x + degrees"},

    /* Work that is done while the graph is built: see struct stager. */
    {"_keep", "x", MOVES(build_keep)},
    {"_reused", "x", MOVES(build_reused)},
    {"_now", "x", MOVES(build_now)},

    /* The same x, but the run fails with the complaint where the condition is false. */
    {"_provided", "x, condition, complaint:text", MOVES(build_provided)},
    {"_is_one_number", "x:any", MOVES(build_is_one_number)},
    {"_has_keys", "axis:any", MOVES(build_has_keys)},
    {"_is_for_vulkan", "", .build = build_is_for_vulkan},
    {0},
};
/* clang-format on */

FAMILY(helper, NULL, NULL, helpers);
