/* A gzip file of one member, or a zstd file of one frame: some readers stop after the first. */
#include "codec/compressor.h"

#include <zstd.h>

#include "base/pool.h"
#include "base/sizes.h"
#include "codec/deflating.h"

enum { PIECE = 512 * 1024, PIECES_FOR_THREAD = 4 };

/* Only the shared libzstd is built with threads. */
#define ZSTD_FUNCTIONS(X) \
    X(ZSTD_createCCtx) X(ZSTD_freeCCtx) X(ZSTD_CCtx_setParameter) X(ZSTD_compressStream2)
static struct {
    ZSTD_FUNCTIONS(DYNLIB_POINTER)
} zstd;
static struct dynlib zstd_library = {
    {"libzstd.so.1"}, "libzstd1", (const char *const[]){ZSTD_FUNCTIONS(DYNLIB_NAME) NULL}, &zstd};

struct compressor {
    struct bytes to;
    int64_t written; /* there */
    int threads;
    char *buffer; /* what waits to be deflated, or what zstd gives */
    int64_t used, capacity, total;
    struct deflating deflating;
    int64_t gate;
    ZSTD_CCtx *context;
};

static tnsr_status put(struct compressor *c, const void *from, int64_t count, tnsr_error *error)
{
    c->written += count;
    return c->to.write(&c->to, c->written - count, from, count, error);
}

static void deflate_pieces(struct pool *pool, void *context)
{
    struct compressor *c = context;
    struct bytes *bytes = &c->deflating.bytes;
    tnsr_error error;
    for (int64_t task; pool_next(pool, &task);) {
        const struct ticket ticket = {pool, &c->gate, task, task};
        if (bytes->write_in_order(bytes, 0, c->buffer + task * PIECE,
                                  min64(PIECE, c->used - task * PIECE), &ticket, &error) == TNSR_OK)
            ticket_pass(&ticket);
        else
            pool_fail(pool, task, &error);
    }
}

static tnsr_status deflate_buffer(struct compressor *c, tnsr_error *error)
{
    struct spool *spool = c->deflating.spool;
    c->gate = spool->size = 0;
    TRY(pool_run(c->threads, ceil_div(c->used, PIECE), deflate_pieces, c, error));
    c->total += c->used;
    c->used = 0;
    return put(c, spool->bytes.memory, spool->size, error);
}

static tnsr_status write_gzip(struct bytes *bytes, int64_t offset, const void *from, int64_t count,
                              tnsr_error *error)
{
    (void)offset;
    struct compressor *c = bytes->source;
    for (int64_t done = 0, taken; done < count; done += taken) {
        taken = min64(count - done, c->capacity - c->used);
        copy_bytes(c->buffer + c->used, (const char *)from + done, taken);
        c->used += taken;
        if (c->used == c->capacity)
            TRY(deflate_buffer(c, error));
    }
    return TNSR_OK;
}

static tnsr_status feed_zstd(struct compressor *c, ZSTD_inBuffer in, ZSTD_EndDirective directive,
                             tnsr_error *error)
{
    for (size_t left = directive == ZSTD_e_end; in.pos < in.size || left;) {
        ZSTD_outBuffer out = {c->buffer, (size_t)c->capacity};
        const size_t outcome = zstd.ZSTD_compressStream2(c->context, &out, &in, directive);
        TRY_ALLOC(!ZSTD_isError(outcome), error);
        TRY(put(c, c->buffer, (int64_t)out.pos, error));
        left = directive == ZSTD_e_end ? outcome : 0;
    }
    return TNSR_OK;
}

static tnsr_status write_zstd(struct bytes *bytes, int64_t offset, const void *from, int64_t count,
                              tnsr_error *error)
{
    (void)offset;
    return feed_zstd(bytes->source, (ZSTD_inBuffer){from, (size_t)count}, ZSTD_e_continue, error);
}

static void free_context(void *context)
{
    zstd.ZSTD_freeCCtx(context);
}

static tnsr_status begin_zstd(struct compressor *c, int level, struct arena *arena,
                              tnsr_error *error)
{
    TRY(dynlib_need(&zstd_library, c->to.label, error));
    c->context = zstd.ZSTD_createCCtx();
    TRY_ALLOC(c->context, error);
    zstd.ZSTD_CCtx_setParameter(c->context, ZSTD_c_compressionLevel, level);
    zstd.ZSTD_CCtx_setParameter(c->context, ZSTD_c_checksumFlag, 1);
    zstd.ZSTD_CCtx_setParameter(c->context, ZSTD_c_nbWorkers, c->threads);
    zstd.ZSTD_CCtx_setParameter(c->context, ZSTD_c_jobSize, PIECE * PIECES_FOR_THREAD);
    return arena_defer(arena, free_context, c->context, error);
}

/* The header has no name and no time, so that equal tensors give equal files. */
static tnsr_status begin_gzip(struct compressor *c, int level, struct arena *arena,
                              tnsr_error *error)
{
    struct spool *spool;
    TRY(spool_create(&spool, arena, INT64_MAX, error));
    c->deflating = deflating_begin(spool, level, INT64_MAX, c->to.label);
    return put(c, "\x1f\x8b\x08\0\0\0\0\0\0\x03", 10, error);
}

tnsr_status compressor_begin(struct bytes *bytes, const struct filter *filter, int threads,
                             struct arena *arena, tnsr_error *error)
{
    const bool is_zstd = filter->id == FILTER_ZSTD;
    const int64_t capacity = is_zstd ? PIECE : (int64_t)threads * PIECES_FOR_THREAD * PIECE;
    struct compressor *c =
        ARENA_COPY(arena, (struct compressor){*bytes, .threads = threads, .capacity = capacity,
                                              .buffer = arena_bulk(arena, capacity)});
    TRY_ALLOC(c && c->buffer, error);
    *bytes = (struct bytes){.write = is_zstd ? write_zstd : write_gzip,
                            .access = BYTES_FORWARD,
                            .cost = COST_OF_FILE,
                            .label = c->to.label,
                            .fd = c->to.fd,
                            .source = c};
    return (is_zstd ? begin_zstd : begin_gzip)(c, filter_level(filter), arena, error);
}

tnsr_status compressor_end(struct bytes *bytes, tnsr_error *error)
{
    struct compressor *c = bytes->source;
    *bytes = c->to;
    if (c->context)
        return feed_zstd(c, (ZSTD_inBuffer){0}, ZSTD_e_end, error);
    if (c->used)
        TRY(deflate_buffer(c, error));
    /* An empty last block, and then the checksum and the size. */
    TRY(put(c, "\x03", 2, error));
    return put(c, (uint32_t[]){c->deflating.checksum, (uint32_t)c->total}, 8, error);
}
