/* Fourier transforms of any length. Short rows are transformed side by side. A long one is folded
 * into a grid, whose columns and then rows are short. A length with a large prime factor becomes a
 * convolution. */
#include "cpu/kernels/isa.h"

#if !TYPE_IS_FLOAT
const struct gufunc_kernel FOR_TYPE(fourier) = {0};
#else

#include "cpu/kernels/butterflies.h"

/* Roots are worked out with more digits than they keep. */
#ifdef TYPE_f32
typedef double precise;
#else
typedef long double precise;
#endif

/* The n-th roots of unity, each the product of two from tables of about sqrt(n). */
struct circle {
    int64_t n, fine_count;
    precise (*coarse)[2], (*fine)[2];
};

/* The complex transform of one length. */
struct transform {
    int64_t length;
    enum { BY_FACTORS, BY_CHIRP, BY_GRID } method;
    int radices[64];
    number *roots, *spectrum;   /* a chirp has its values in `roots` */
    struct transform *parts[2]; /* a chirp's longer transform; a grid's columns and rows */
    void *buffers[2];
    struct circle circle; /* of a grid, with the roots for its first few columns */
    lanes *twiddles;
};

struct job {
    struct transform *transform;
    number *real_roots; /* NULL unless a real row is taken as a complex one of half its length */
    void *buffers[2];
    element scale;
};

static bool circle_open(struct circle *c, int64_t n, struct arena *arena)
{
    const long double turn = -6.283185307179586476925286766559L / (long double)n;
    *c = (struct circle){n, (int64_t)sqrt((double)n) + 1};
    c->coarse = arena_alloc(arena, 2 * c->fine_count, sizeof *c->coarse);
    if (!c->coarse)
        return false;
    c->fine = c->coarse + c->fine_count;
    for (int64_t i = 0; i < 2 * c->fine_count; i++) {
        const int64_t k = i < c->fine_count ? i * c->fine_count : i - c->fine_count;
        c->coarse[i][0] = (precise)cosl(turn * (long double)k);
        c->coarse[i][1] = (precise)sinl(turn * (long double)k);
    }
    return true;
}

static number root_of(const struct circle *c, int64_t k)
{
    static const number on_axes[] = {{1, 0}, {0, -1}, {-1, 0}, {0, 1}};
    const precise *a = c->coarse[k / c->fine_count], *b = c->fine[k % c->fine_count];
    for (int quarter = 0; quarter < 4; quarter++)
        if (4 * k == quarter * c->n)
            return on_axes[quarter];
    return (number){(element)(a[0] * b[0] - a[1] * b[1]), (element)(a[0] * b[1] + a[1] * b[0])};
}

static number *first_roots(int64_t n, int64_t count, struct arena *arena)
{
    struct circle circle;
    number *roots =
        circle_open(&circle, n, arena) ? arena_bulk(arena, count * (int64_t)sizeof *roots) : NULL;
    for (int64_t k = 0; roots && k < count; k++)
        roots[k] = root_of(&circle, k);
    return roots;
}

/* Up to a vector's length of rows, each of `length` numbers of `parts` elements. They follow each
 * other where `inner` is 1, and are else neighbouring columns of a matrix that wide. */
struct bundle {
    int64_t rows, length, inner, parts;
};

INLINE void move_columns(element *restrict cells, element *restrict x, struct bundle b, bool loads)
{
    enum { AHEAD = 8 };
    for (int64_t at = 0; at < b.length;
         at++, x += b.inner * b.parts, cells += b.parts * VECTOR_LENGTH) {
        const element *later = x + min64(AHEAD, b.length - 1 - at) * b.inner * b.parts;
        __builtin_prefetch(later);
        __builtin_prefetch(later + b.rows * b.parts / 2);
        __builtin_prefetch(later + b.rows * b.parts - 1);
        for (int64_t lane = 0; lane < b.rows; lane++)
            for (int64_t part = 0; part < b.parts; part++)
                if (loads)
                    cells[part * VECTOR_LENGTH + lane] = x[lane * b.parts + part];
                else
                    x[lane * b.parts + part] = cells[part * VECTOR_LENGTH + lane];
    }
}

INLINE void move(void *cells, element *x, struct bundle b, bool loads)
{
    const int64_t count = b.length * b.parts;
    if (loads && b.rows < VECTOR_LENGTH)
        zero_bytes(cells, count * VECTOR_BYTES);
    if (b.inner == 1 && loads)
        FOR_ISA(copy_plane)(cells, x, &(struct plane){count, b.rows, VECTOR_LENGTH, 1, 1, count},
                            sizeof *x);
    else if (b.inner == 1)
        FOR_ISA(copy_plane)(x, cells, &(struct plane){b.rows, count, count, 1, 1, VECTOR_LENGTH},
                            sizeof *x);
    else if (b.rows == VECTOR_LENGTH && b.parts == 2)
        move_columns(cells, x, (struct bundle){VECTOR_LENGTH, b.length, b.inner, 2}, loads);
    else if (b.rows == VECTOR_LENGTH)
        move_columns(cells, x, (struct bundle){VECTOR_LENGTH, b.length, b.inner, 1}, loads);
    else
        move_columns(cells, x, b, loads);
}

static void load(void *cells, const void *from, struct bundle b)
{
    move(cells, (element *)from, b, true);
}

static void store(void *to, void *cells, struct bundle b)
{
    move(cells, to, b, false);
}

static void transform_lanes(const struct transform *t, lanes *out, lanes *in);
static void transform_row(const struct transform *t, number *out, number *in);

#define CELL lanes
#define PART vector
#define TRANSFORM transform_lanes
#define NAMED(name) name##_lanes
#include "cpu/kernels/fourier_steps.h"
#define CELL number
#define PART element
#define TRANSFORM transform_row
#define NAMED(name) name##_row
#include "cpu/kernels/fourier_steps.h"

static void transform_lanes(const struct transform *t, lanes *out, lanes *in)
{
    if (t->method == BY_CHIRP)
        by_chirp_lanes(t, out, in);
    else
        by_factors(out, t->length, in, 1, t->radices, t->roots);
}

/* The four-step method, which overwrites its input. */
static void transform_row(const struct transform *t, number *out, number *in)
{
    if (t->method == BY_CHIRP) {
        by_chirp_row(t, out, in);
        return;
    }
    const int64_t height = t->parts[0]->length, width = t->parts[1]->length;
    lanes *a = t->buffers[0], *b = t->buffers[1];
    for (int64_t column = 0; column < width; column += VECTOR_LENGTH) {
        const struct bundle columns = {min64(VECTOR_LENGTH, width - column), height, width, 2};
        load(a, in + column, columns);
        transform_lanes(t->parts[0], b, a);
        for (int64_t k = 1; k < height; k++) {
            const lanes w = times_lanes(t->twiddles[k], root_of(&t->circle, k * column)), x = b[k];
            b[k] = (lanes){x.re * w.re - x.im * w.im, x.re * w.im + x.im * w.re};
        }
        store(in + column, b, columns);
    }
    for (int64_t row = 0; row < height; row += VECTOR_LENGTH) {
        const int64_t rows = min64(VECTOR_LENGTH, height - row);
        load(a, in + row * width, (struct bundle){rows, width, 1, 2});
        transform_lanes(t->parts[1], b, a);
        store(out + row, b, (struct bundle){rows, width, height, 2});
    }
}

/* False if the length has a prime factor above the largest radix. The eights go last, where they
 * need no twiddles. */
static bool find_radices(int64_t length, int *radices)
{
    int twos = __builtin_ctzll((uint64_t)length);
    length >>= twos;
    *radices = 1;
    for (int radix = 3; radix <= LARGEST_RADIX; radix += 2)
        for (; length % radix == 0; length /= radix)
            *radices++ = radix;
    for (; twos % 3 != 0; twos -= twos == 1 ? 1 : 2)
        *radices++ = twos == 1 ? 2 : 4;
    for (; twos > 0; twos -= 3)
        *radices++ = 8;
    return length == 1;
}

/* The least length from this one on that is a power of two times 1, 3, 5, 9 or 15. */
static int64_t good_length(int64_t least)
{
    static const int odd_parts[] = {1, 3, 5, 9, 15};
    int64_t best = INT64_MAX;
    for (int i = 0; i < COUNT_OF(odd_parts); i++) {
        int64_t length = odd_parts[i];
        while (length < least)
            length *= 2;
        best = min64(best, length);
    }
    return best;
}

static bool allocate_buffers(void **buffers, int64_t bytes, struct arena *arena)
{
    buffers[0] = arena_bulk(arena, bytes);
    buffers[1] = arena_bulk(arena, bytes);
    return buffers[0] && buffers[1];
}

static struct transform *transform_open(int64_t length, bool is_row, struct arena *arena);

static bool open_chirp(struct transform *t, bool is_row, struct arena *arena)
{
    const int64_t padded = good_length(2 * t->length - 1);
    struct circle circle;
    t->method = BY_CHIRP;
    t->parts[0] = transform_open(padded, is_row, arena);
    t->roots = arena_bulk(arena, t->length * (int64_t)sizeof(number));
    t->spectrum = arena_bulk(arena, padded * (int64_t)sizeof(number));
    if (!t->parts[0] || !t->roots || !t->spectrum || !circle_open(&circle, 2 * t->length, arena) ||
        !allocate_buffers(t->buffers, padded * (int64_t)(is_row ? sizeof(number) : sizeof(lanes)),
                          arena))
        return false;
    for (int64_t i = 0, square = 0; i < t->length; square = (square + 2 * i++ + 1) % circle.n)
        t->roots[i] = root_of(&circle, square);
    (is_row ? find_spectrum_row : find_spectrum_lanes)(t);
    return true;
}

static bool open_grid(struct transform *t, int64_t height, struct arena *arena)
{
    const int64_t width = t->length / height;
    t->method = BY_GRID;
    t->parts[0] = transform_open(height, false, arena);
    t->parts[1] = transform_open(width, false, arena);
    t->twiddles = arena_bulk(arena, height * (int64_t)sizeof(lanes));
    if (!t->parts[0] || !t->parts[1] || !t->twiddles ||
        !circle_open(&t->circle, t->length, arena) ||
        !allocate_buffers(t->buffers, width * (int64_t)sizeof(lanes), arena))
        return false;
    for (int64_t k = 0; k < height; k++) {
        for (int lane = 0; lane < VECTOR_LENGTH; lane++) {
            const number w = root_of(&t->circle, k * lane);
            t->twiddles[k].re[lane] = w.re;
            t->twiddles[k].im[lane] = w.im;
        }
    }
    return true;
}

static struct transform *transform_open(int64_t length, bool is_row, struct arena *arena)
{
    enum { LEAST_HEIGHT = 16 };
    struct transform *t = ARENA_NEW(arena, struct transform, 1);
    if (!t)
        return NULL;
    t->length = length;
    if (!is_row && find_radices(length, t->radices)) {
        t->roots = first_roots(length, length, arena);
        return t->roots ? t : NULL;
    }
    int64_t height = is_row ? (int64_t)sqrt((double)length) : 1;
    while (length % height != 0)
        height--;
    const bool opens =
        height >= LEAST_HEIGHT ? open_grid(t, height, arena) : open_chirp(t, is_row, arena);
    return opens ? t : NULL;
}

static bool prepare(struct gufunc_call *call, struct arena *arena)
{
    const struct gufunc *g = call->gufunc;
    const int64_t n = g->op == GUFUNC_IRFFT ? g->width : g->length;
    const bool halves = g->op != GUFUNC_FFT && n % 2 == 0, is_row = !g->takes_columns;
    struct job *job = call->state = ARENA_NEW(arena, struct job, 1);
    if (!job)
        return false;
    job->scale = (element)g->scale;
    job->transform = transform_open(halves ? n / 2 : n, is_row, arena);
    job->real_roots = halves ? first_roots(n, n / 4 + 1, arena) : NULL;
    return job->transform && (job->real_roots || !halves) &&
           allocate_buffers(job->buffers,
                            (job->transform->length + 1) *
                                (int64_t)(is_row ? sizeof(number) : sizeof(lanes)),
                            arena);
}

static void run(struct gufunc_call *call)
{
    const struct gufunc *g = call->gufunc;
    const struct job *job = call->state;
    const int64_t inner = call->extents.inner, side_by_side = inner > 1 ? inner : call->results;
    struct bundle in = {1, g->length, inner, g->op == GUFUNC_RFFT ? 1 : 2},
                  out = {1, g->width, inner, g->op == GUFUNC_IRFFT ? 1 : 2};
    for (int64_t done = 0; done < call->results; done += in.rows) {
        const element *from = (const element *)call->operands[0] +
                              (done / inner * inner * in.length + done % inner) * in.parts;
        element *to =
            (element *)call->out + (done / inner * inner * out.length + done % inner) * out.parts;
        if (!g->takes_columns) {
            COPY_ITEMS((element *)job->buffers[0], from, in.length * in.parts);
            compute_row(job, g);
            COPY_ITEMS(to, (element *)job->buffers[1], out.length * out.parts);
            continue;
        }
        in.rows = out.rows = min64(VECTOR_LENGTH, side_by_side - done % side_by_side);
        load(job->buffers[0], from, in);
        compute_lanes(job, g);
        store(to, job->buffers[1], out);
    }
}

const struct gufunc_kernel FOR_TYPE(fourier) = {prepare, run};

#endif
