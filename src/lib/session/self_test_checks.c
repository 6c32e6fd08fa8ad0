/* The child's side of the self-test: expressions that the device must compute exactly as the CPU
 * does, and the measuring of its rates. Both go through the engine, as users' work does. */
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/sizes.h"
#include "expr/parse.h"
#include "session/run.h"
#include "session/self_test.h"
#include "tensor/scalar.h"
#include "vulkan/vulkan.h"

/* Small whole numbers keep every sum exact, in whatever order it is taken. */
enum filling { SMALL, WITH_NAN, SUBNORMAL, ONES };

static const struct check {
    enum feature feature;
    tnsr_dtype dtype;
    const char *expression; /* of x */
    int64_t rows, columns;
    enum filling filling;
    int64_t memory; /* where it is to take several tiles */
} checks[] = {
    {FEATURE_TRANSFERS, TNSR_U8, "x", 1021, 1031, .memory = MIB},
    {FEATURE_MAPS, TNSR_F32, "x[:, :67].T * x[::-1, 1::2][:, :67] + x[0, :67]", 67, 135},
    {FEATURE_MAPS, TNSR_F32, "where(x != x, 99, maximum(x, 1) * 21 / 7) + sqrt(x * x)", 33, 31,
     WITH_NAN},
    {FEATURE_MAPS, TNSR_I8, "f16(x[1:, 1:] * 3 // 2 ^ x[:-1, :-1])", 35, 38},
    {FEATURE_FOLDS, TNSR_F32, "sum(x, 0)", 4099, 37, .memory = MIB},
    {FEATURE_FOLDS, TNSR_F32, "argmax(x, 1)", 37, 301, WITH_NAN},
    {FEATURE_PRODUCTS, TNSR_F32, "x @ x[:5].T", 45, 1203},
    {FEATURE_PRODUCTS, TNSR_F32, "x[:, 1:6].T @ x", 37, 9, WITH_NAN},
    {FEATURE_TRANSFER_QUEUE, TNSR_U8, "x", 1021, 1031, .memory = MIB},
    {FEATURE_TRANSFER_QUEUE, TNSR_F32, "sum(x, 0)", 4099, 37, .memory = MIB},
    {FEATURE_SUBNORMALS, TNSR_F32, "x * 3 + x", 9, 31, SUBNORMAL},
    {FEATURE_I64, TNSR_I64, "(x * 3000000007) // 5 + (x << 40)", 33, 31},
    {FEATURE_I64, TNSR_I64, "x @ x[:5].T", 45, 67},
    {FEATURE_F64, TNSR_F64, "(x + 0.1) * 3 - x", 33, 31, WITH_NAN},
    {FEATURE_F64, TNSR_F32, "sum(x, 0)", 4099, 37},
    {FEATURE_F64, TNSR_F64, "x @ x[:5].T", 45, 67},
    {FEATURE_SUBGROUPS, TNSR_F32, "sum(x, 1)", 3, 20011},
    {FEATURE_SUBGROUPS, TNSR_F32, "argmax(x, 1)", 37, 1031, WITH_NAN},
    {FEATURE_TILED, TNSR_F32, "x @ x.T", 260, 100},
    {FEATURE_TILED, TNSR_F16, "x.T @ x[:, 2:]", 45, 71, WITH_NAN},
    {FEATURE_COOPERATIVE_F16, TNSR_F16, "f32(x @ x[:144].T)", 272, 96},
    {FEATURE_COOPERATIVE_F16, TNSR_F16, "f32(x.T @ x[:, 2:])", 45, 131, WITH_NAN},
    {FEATURE_COOPERATIVE_BF16, TNSR_BF16, "f32(x @ x[:144].T)", 272, 96},
    {FEATURE_COOPERATIVE_BF16, TNSR_BF16, "f32(x.T @ x[:, 2:])", 45, 131, WITH_NAN},
    {FEATURE_COOPERATIVE_I8, TNSR_I8, "x @ x[:144].T", 272, 96},
    {FEATURE_COOPERATIVE_I8, TNSR_U8, "x.T @ x[:, 2:]", 45, 131},
    {FEATURE_TOPK, TNSR_F32, "argtopk(x, 128)", 3, 20011, WITH_NAN},
    {FEATURE_TOPK, TNSR_F32, "topk(x, 5)", 37, 7, WITH_NAN},
    {FEATURE_WINDOWS, TNSR_I16, "sliding_window_view(x, [3, 5])[::2, 1:]", 37, 41},
    {FEATURE_RESIDENT, TNSR_U8, "x[::-1, ::-1] ^ x ^ x.T", 701, 701, .memory = MIB},
    {FEATURE_RESIDENT, TNSR_F32, "x[:, :5] @ (x[:5] @ x)", 301, 301, .memory = MIB},
};

/* Each is timed on squares of ones, which grow until the time can be trusted. */
static const struct measurement {
    const char *expression;
    tnsr_dtype dtype;
    enum feature suspects[2]; /* the first that is in use, or else the products */
} measurements[RATE_COUNT] = {
    [RATE_LINK] = {"x", TNSR_F32, {FEATURE_TRANSFER_QUEUE, FEATURE_TRANSFERS}},
    [RATE_MEMORY] = {"x * x", TNSR_F32, {FEATURE_MAPS}},
    [RATE_F32] = {"x @ x", TNSR_F32, {FEATURE_TILED, FEATURE_PRODUCTS}},
    [RATE_F16] = {"f32(x @ x)", TNSR_F16, {FEATURE_COOPERATIVE_F16, FEATURE_TILED}},
    [RATE_F64] = {"x @ x", TNSR_F64, {FEATURE_F64}},
};

struct testing {
    struct self_test_state state;
    struct session session;
    tnsr_error error;
    const struct check *check;
    double seconds, wall_seconds; /* of a measurement: the device's own, and all */
    enum rate rate;
};

static void report(const struct testing *t)
{
    send(SELF_TEST_FD, &t->state, sizeof t->state, MSG_NOSIGNAL);
}

static void announce(struct testing *t, enum feature suspect, const char *doing)
{
    t->state.suspect = suspect;
    snprintf(t->state.doing, sizeof t->state.doing, "%s", doing);
    report(t);
}

static long double value_at(const struct check *check, uint32_t index)
{
    const uint32_t mixed = (index * 2654435761U ^ index * 2654435761U >> 15) * 2246822519U >> 8;
    const int small = (int)(mixed % 15) - (check->dtype == TNSR_U8 ? 0 : 7);
    if (check->filling == WITH_NAN && mixed / 15 % 199 < 2)
        return mixed / 15 % 199 ? NAN : -INFINITY;
    return check->filling == SUBNORMAL ? ldexpl(small, -140) : small;
}

static struct node *node_of_check(struct session *session, const struct check *check)
{
    const struct shape shape = {2, {check->rows, check->columns}};
    const int64_t count = shape_count(&shape), size = dtype_size(check->dtype);
    char *data = arena_alloc(session->graph.arena, count, (size_t)size);
    struct store *store;
    if (!data || memory_store_open(&store, session->graph.arena, data, check->dtype, &shape,
                                   session->error) != TNSR_OK)
        return NULL;
    scalar_set(check->dtype, data, 0, 1);
    for (int64_t done = 1; check->filling == ONES && done < count; done *= 2)
        copy_bytes(data + done * size, data, min64(done, count - done) * size);
    for (int64_t i = 0; check->filling != ONES && i < count; i++)
        scalar_set(check->dtype, data, i, value_at(check, (uint32_t)i));
    return parse_unary(&session->graph, check->expression,
                       graph_source(&session->graph, store, check->dtype, &shape));
}

static tnsr_status compute(struct session *session, struct node *node, bool on_device,
                           int64_t memory, void **data)
{
    const struct run_options options = {.device.kind = on_device ? DEVICE_VULKAN : DEVICE_CPU,
                                        .threads = session->scope.options.threads,
                                        .memory = memory};
    struct store *sink;
    TRY_NODE(session, node);
    if (!*data)
        *data = arena_alloc(session->graph.arena, node_count(node),
                            (size_t)dtype_size(node->stored_type));
    TRY_ALLOC(*data, session->error);
    TRY(memory_store_open(&sink, session->graph.arena, *data, node->stored_type, SHAPE_OF(node),
                          session->error));
    return engine_run_all(session, options, &node, &sink, 1);
}

static tnsr_status expect(const struct node *node, const void *data, int64_t index,
                          long double want, tnsr_error *error)
{
    const long double got = scalar_get(node->stored_type, data, index);
    char texts[2][SCALAR_TEXT];
    if (got == want || (isnan(got) && isnan(want)))
        return TNSR_OK;
    return fail_device(error, "element %" PRId64 " is %s, and should be %s", index,
                       scalar_format(texts[0], node->stored_type, got),
                       scalar_format(texts[1], node->stored_type, want));
}

static tnsr_status run_check(struct session *session, void *context)
{
    const struct testing *t = context;
    void *want = NULL, *got = NULL;
    const int64_t memory = t->check->memory ? t->check->memory : 64 * MIB;
    struct node *node = node_of_check(session, t->check);
    TRY(compute(session, node, false, memory, &want));
    TRY(compute(session, node, true, memory, &got));
    for (int64_t i = 0; i < node_count(node); i++)
        TRY(expect(node, got, i, scalar_get(node->stored_type, want, i), session->error));
    return TNSR_OK;
}

/* The quicker of two runs, as the first wakes the device. */
static tnsr_status run_measurement(struct session *session, void *context)
{
    enum { SAMPLE_STRIDE = 61 };
    struct testing *t = context;
    void *got = NULL;

    struct node *node = node_of_check(session, t->check);
    t->seconds = t->wall_seconds = INFINITY;
    for (int round = 0; round < 2; round++) {
        const double start = clock_seconds(),
                     before = vulkan_seconds(session->devices.vulkan, t->rate);
        TRY(compute(session, node, true, 512 * MIB, &got));
        const double stamped = vulkan_seconds(session->devices.vulkan, t->rate) - before;
        t->wall_seconds = fmin(t->wall_seconds, clock_seconds() - start);
        t->seconds = fmin(t->seconds, stamped > 0 ? stamped : t->wall_seconds);
    }
    for (int64_t i = 0; i < node_count(node); i += SAMPLE_STRIDE)
        TRY(expect(node, got, i, t->rate >= RATE_F32 ? t->check->rows : 1, session->error));
    return TNSR_OK;
}

/* A failure ends this child, as the device may be lost by it. A lack of memory says nothing about
 * the device, so it gives no verdict. */
static tnsr_status conclude(struct testing *t, tnsr_status status)
{
    if (status == TNSR_ERROR_DEVICE && !strstr(t->error.message, "out of "))
        self_test_blame(&t->state, t->error.message);
    else if (status != TNSR_OK)
        t->state.error = t->error;
    return status;
}

/* Only the features that have passed help, so that a fault is laid to the right one. */
static tnsr_status test_feature(struct testing *t, enum feature feature)
{
    struct verdict *verdict = &t->state.verdict;
    const feature_set own = (feature_set)1 << feature;
    if (!(verdict->card.features & own & ~verdict->passed & ~verdict->failed))
        return TNSR_OK;
    vulkan_use_features(t->session.devices.vulkan, verdict->passed | own, own);
    for (t->check = checks; t->check < checks + COUNT_OF(checks); t->check++) {
        if (t->check->feature != feature)
            continue;
        announce(t, feature, t->check->expression);
        TRY(session_scope(&t->session, run_check, t));
    }
    verdict->passed |= own;
    return TNSR_OK;
}

static tnsr_status measure(struct testing *t, enum rate rate)
{
    enum { SMALLEST = 256, LARGEST = 2048 };
    const double enough_seconds = 0.01, most_wall_seconds = 0.1;
    const struct measurement *m = &measurements[rate];
    struct verdict *verdict = &t->state.verdict;
    struct check check = {FEATURE_PRODUCTS, m->dtype, m->expression, .filling = ONES};
    for (int i = COUNT_OF(m->suspects) - 1; i >= 0; i--)
        check.feature = verdict->passed >> m->suspects[i] & 1 ? m->suspects[i] : check.feature;
    vulkan_use_features(t->session.devices.vulkan, verdict->passed, 0);
    t->check = &check;
    t->rate = rate;
    for (check.rows = SMALLEST;; check.rows *= 2) {
        const double side = (double)(check.columns = check.rows);
        announce(t, check.feature, m->expression);
        TRY(session_scope(&t->session, run_measurement, t));
        /* Each element of 4 bytes goes in and comes out. */
        if (t->seconds >= enough_seconds || t->wall_seconds >= most_wall_seconds ||
            check.rows == LARGEST) {
            verdict->rates[rate] = (rate >= RATE_F32 ? 2 * side : 8) * side * side / t->seconds;
            return TNSR_OK;
        }
    }
}

static tnsr_status check_card(void *user, struct card *card, tnsr_error *error)
{
    const struct verdict *verdict = user;
    card->features &= ~verdict->failed;
    return card->key == verdict->card.key
               ? TNSR_OK
               : fail_data(error, "vulkan: the devices changed during the self-test");
}

static tnsr_status test_all(struct testing *t)
{
    static const struct settings settings = {.threads.value = 2, .memory = 64 * MIB};
    struct verdict *verdict = &t->state.verdict;
    struct session *session = &t->session;
    const double start = clock_seconds();
    TRY(session_begin(session, &settings, &(struct reporter){0}, &t->error));
    announce(t, FEATURE_TRANSFERS, "opening the device");
    TRY(vulkan_open(&session->devices.vulkan, &session->arena, verdict->card.index,
                    (struct card_check){check_card, verdict}, session->error));
    verdict->start_seconds = clock_seconds() - start;
    for (int feature = 0; feature < FEATURE_COUNT; feature++)
        TRY(test_feature(t, (enum feature)feature));
    for (int rate = 0; rate < RATE_COUNT; rate++)
        if (verdict->rates[rate] == 0 && (rate != RATE_F64 || verdict->passed & FEATURE(F64)))
            TRY(measure(t, (enum rate)rate));
    announce(t, FEATURE_TRANSFERS, "closing the device");
    arena_free(&session->arena);
    return TNSR_OK;
}

int self_test_serve(void)
{
    static struct testing t;
    struct card *card = &t.state.verdict.card;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    if (recv(SELF_TEST_FD, &t.state, sizeof t.state, 0) != sizeof t.state)
        return TNSR_ERROR_USAGE;
    t.state.is_done = (t.state.only_finds ? card_find(card, card->index, &t.state.error)
                                          : conclude(&t, test_all(&t))) == TNSR_OK;
    report(&t);
    return TNSR_OK;
}
