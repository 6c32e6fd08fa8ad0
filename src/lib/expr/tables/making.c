/* The functions that make tensors, and those about dtypes. */
#include "expr/tables/rows.h"

/* clang-format off */
#define MAKES(order) .casts = CASTS_RESULT, .positions = order
#define LIKE(value) \
    .definition = "if dtype is None: dtype = x.dtype\n" \
                  "if shape is not None: return broadcast_to(astype(" value ", dtype), shape)\n" \
                  "_axes_like(broadcast_to(astype(" value ", dtype), x.shape), x)"
#define TAPER(name, summary, formula) \
    name, "M:int", summary, .definition = "if M == 1: return [1.0]\n t = arange(1 - M, M, 2) / (M - 1); " formula
#define SIZED(one, other) "if size is None: size = (zeros(" one ".shape) + zeros(" other ".shape)).shape\n"

static const struct function making[] = {
    {"arange", "start:number, stop:number=None, step:number=1", "from start up to stop, or from 0 up to start",
     .build = build_arange, .aliases = "range", MAKES("start stop step dtype")},
    {"linspace", "start:number, stop:number, num:int=50, endpoint:number=true", "num evenly spaced values",
     .build = build_linspace, MAKES("start stop num endpoint retstep dtype"),
     .cases = "if dtype is not None: if dtype.kind in 'iu': return floor(linspace(start, stop, num, endpoint))"},
    {"logspace", "start:number, stop:number, num:int=50, endpoint:number=true, base:number=10", "base ** linspace",
     MAKES("start stop num endpoint base dtype"), .definition = "base ** linspace(start, stop, num, endpoint)"},
    {"geomspace", "start:number, stop:number, num:int=50, endpoint:number=true", "num values in equal ratios",
     MAKES("start stop num endpoint dtype"),
     .definition = "if sign(start) * sign(stop) != 1: raise 'start and stop need one sign, and cannot be 0'\n"
                   "k = arange(num); "
                   "inner = sign(start) * logspace(log10(abs(start)), log10(abs(stop)), num, endpoint)\n"
                   "where(k == 0, start, where((k == num - 1) & (endpoint != 0), stop, inner))"},
    {"zeros", "shape:ints", "all 0", BY(build_filled, 0), .aliases = "empty", MAKES("shape dtype")},
    {"ones", "shape:ints", "all 1", BY(build_filled, 1), MAKES("shape dtype")},
    {"full", "shape:ints, fill_value", "all one value", MAKES("shape fill_value dtype"),
     .definition = "broadcast_to(fill_value, shape)"},
    {"zeros_like", "x, dtype:dtype=None, shape:ints=None", "0, with the shape, axes and dtype of x", LIKE("0"),
     .aliases = "empty_like"},
    {"ones_like", "x, dtype:dtype=None, shape:ints=None", "1, likewise", LIKE("1")},
    {"full_like", "x, fill_value, dtype:dtype=None, shape:ints=None", "one value, likewise", LIKE("fill_value")},
    {"eye", "N:int, M:int=None, k:int=0", "1 on a diagonal, and 0 elsewhere", .build = build_eye, MAKES("N M k dtype")},
    {"identity", "n:int", "eye(n)", MAKES("n dtype"), .definition = "eye(n)"},
    {"tri", "N:int, M:int=None, k:int=0", "1 on and below a diagonal", MAKES("N M k dtype"),
     .definition = "if M is None: M = N\n where(arange(M) - arange(N)[:, None] <= k, ones(()), 0)"},
    {"meshgrid", "*vectors, indexing:xy|ij='xy', sparse:number=false, copy:number=true",
     "each vector, spread over a grid of all",
     .definition = "n = len(vectors); places = arange(n)\n"
                   "if (indexing == 'xy') & (n > 1): places = [1, 0, *places[2:]]\n"
                   "grid = "
                   "tuple([reshape(vectors[k], where(arange(n) == places[k], vectors[k].size, 1)) for k in range(n)])\n"
                   "if sparse: return grid\n"
                   "broadcast_arrays(*grid)"},
    {"indices", "dimensions:ints", "the index along each axis of a grid", MAKES("dimensions dtype"),
     .definition = "stack(meshgrid(*[arange(n) for n in dimensions], indexing='ij'))"},
    {TAPER("hanning", "Hann's window", "0.5 + 0.5 * cos(pi * t)")},
    {TAPER("hamming", "Hamming's window", "0.54 + 0.46 * cos(pi * t)")},
    {TAPER("blackman", "Blackman's window", "0.42 + 0.5 * cos(pi * t) + 0.08 * cos(2 * pi * t)")},
    {TAPER("bartlett", "the triangular window", "1 - abs(t)")},
    {0},
};

static const struct function random_numbers[] = {
    {"rand", "*shape:ints=()", "uniform from 0 up to 1", BY(build_draw, DRAW_UNIT)},
    {"random", "size:ints=None", "the same", .aliases = "random_sample", .definition = "uniform(0, 1, size)"},
    /* The Box-Muller transform. */
    {"randn", "*shape:ints=()", "normal, with mean 0 and deviation 1",
     .definition = "sqrt(-2 * log(1 - rand(shape))) * cos(2 * pi * rand(shape))"},
    {"standard_normal", "size:ints=None", "the same", .definition = "normal(0, 1, size)"},
    {"uniform", "low=0, high=1, size:ints=None", "uniform from low up to high", REAL_ONLY,
     .definition = SIZED("low", "high") "broadcast_to(low + (f64(high) - low) * rand(size), size)"},
    {"normal", "loc=0, scale=1, size:ints=None", "normal, with mean loc and deviation scale", REAL_ONLY,
     .definition = SIZED("loc", "scale")
                   "broadcast_to(loc + _provided(scale, ~(scale < 0), 'scale cannot be negative') * randn(size), "
                   "size)"},
    {"randint", "low:int, high:int=None, size:ints=None", "integers from low up to high, or from 0 up to low",
     MAKES("low high size dtype"),
     .definition = "if high is None: high = low; low = 0\n"
                   "if size is None: size = ()\n"
                   "if low >= high: raise 'low must be below high'\n"
                   "view(_offsets(size, high - 1 - low), i64) + low"},
    {"_offsets", "shape:ints, span:number", BY(build_draw, DRAW_INTEGER)},
    {"permutation", "x", "the rows in a random order, or those of arange(x)",
     .definition = "if x.ndim == 0: return argsort(rand(x))\n x[argsort(rand(len(x)))]"},
    {"choice", "x, size:ints=None, replace:number=true", "rows drawn at random, or those of arange(x)",
     .definition = "if x.ndim == 0: x = i64(arange(x))\n"
                   "if size is None: size = ()\n"
                   "if replace: return x[randint(len(x), size=size)]\n"
                   "if prod(size) > len(x): raise 'without replacement, there are too few to draw'\n"
                   "x[reshape(permutation(len(x))[:prod(size)], size)]"},
    {0},
};

static const struct function dtypes[] = {
    {"array", "x/object, dtype:dtype=None, copy:number=None, ndmin:int=0",
     "a tensor that has a dtype, as no literal does",
     .aliases = "asarray ascontiguousarray", .keeps_units = true,
     .definition = "if dtype is not None: return astype(_with_rank(x, ndmin), dtype)\n _with_rank(_typed(x), ndmin)"},
    {"astype", "x, dtype:dtype, copy:number=true", "a cast", MOVES(build_astype), .keeps_units = true},
    {"copy", "x", "x itself, as no value is ever changed", .aliases = "tolist", .definition = "x"},
    {"item", "x", "the one element, as a scalar", .keeps_units = true, .definition = "reshape(x, ())"},
    {"result_type", "x:any, y:any", "the dtype that two tensors or dtypes meet in", MOVES(build_result_type)},
    {"finfo", "dtype:any", "a float dtype's bits, min, max, eps and tiny", MOVES(build_limits), .primitive = 1},
    {"iinfo", "dtype:any", "an integer dtype's bits, min and max", MOVES(build_limits)},
    {0},
};
/* clang-format on */

FAMILY(making, "Making", NULL, making);
FAMILY(random, "Random numbers", "np.random.", random_numbers);
FAMILY(dtype, "Dtypes", NULL, dtypes);
