/* gzip, zstd, bzip2 and xz as streams. ISA-L inflates, as libdeflate cannot stream and zlib is a
 * third as fast. */
#include "io/stream_codecs.h"

#include <bzlib.h>
#include <isa-l/igzip_lib.h>
#include <lzma.h>
#include <strings.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/sizes.h"

#define ISAL_FUNCTIONS(X) X(isal_inflate_init) X(isal_inflate)
#define BZIP2_FUNCTIONS(X) X(BZ2_bzDecompressInit) X(BZ2_bzDecompress) X(BZ2_bzDecompressEnd)
#define LZMA_FUNCTIONS(X) X(lzma_stream_decoder) X(lzma_code) X(lzma_end)

static struct {
    ISAL_FUNCTIONS(DYNLIB_POINTER)
} isal;
static struct {
    BZIP2_FUNCTIONS(DYNLIB_POINTER)
} bzip2;
static struct {
    LZMA_FUNCTIONS(DYNLIB_POINTER)
} lzma;

static struct dynlib isal_library = {
    {"libisal.so.2"}, "libisal2", (const char *const[]){ISAL_FUNCTIONS(DYNLIB_NAME) NULL}, &isal};
struct dynlib bzip2_library = {{"libbz2.so.1.0"},
                               "libbz2-1.0",
                               (const char *const[]){BZIP2_FUNCTIONS(DYNLIB_NAME) NULL},
                               &bzip2};
static struct dynlib lzma_library = {
    {"liblzma.so.5"}, "liblzma5", (const char *const[]){LZMA_FUNCTIONS(DYNLIB_NAME) NULL}, &lzma};

/* The method is deflate, and the reserved flags are clear. */
static bool gzip_begins(const unsigned char *bytes, int64_t count)
{
    return count >= 4 && memcmp(bytes, "\x1f\x8b\x08", 3) == 0 && bytes[3] < 32;
}

static bool gzip_start(void *state)
{
    isal.isal_inflate_init(state);
    ((struct inflate_state *)state)->crc_flag = ISAL_GZIP;
    return true;
}

static bool zlib_start(void *state)
{
    isal.isal_inflate_init(state);
    ((struct inflate_state *)state)->crc_flag = ISAL_ZLIB;
    return true;
}

static enum stream_step inflate_step(void *state, struct stream_buffers *b)
{
    struct inflate_state *s = state;
    s->next_in = b->in;
    s->avail_in = (uint32_t)b->in_left;
    s->next_out = b->out;
    s->avail_out = (uint32_t)b->out_left;
    if (isal.isal_inflate(s) != ISAL_DECOMP_OK)
        return STREAM_IS_DAMAGED;
    *b = (struct stream_buffers){s->next_in, s->next_out, s->avail_in, s->avail_out};
    return s->block_state == ISAL_BLOCK_FINISH ? STREAM_HAS_ENDED : STREAM_GOES_ON;
}

/* pzstd begins with a frame that readers skip. */
static bool zstd_begins(const unsigned char *bytes, int64_t count)
{
    uint32_t magic = 0;
    copy_bytes(&magic, bytes, min64(count, sizeof magic));
    return magic == ZSTD_MAGICNUMBER ||
           (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

static bool zstd_start(void *state)
{
    *(ZSTD_DStream **)state = ZSTD_createDStream();
    return *(ZSTD_DStream **)state != NULL;
}

static enum stream_step zstd_step(void *state, struct stream_buffers *b)
{
    ZSTD_inBuffer in = {b->in, b->in_left};
    ZSTD_outBuffer out = {b->out, b->out_left};
    const size_t outcome = ZSTD_decompressStream(*(ZSTD_DStream **)state, &out, &in);
    if (ZSTD_getErrorCode(outcome) == ZSTD_error_frameParameter_windowTooLarge ||
        ZSTD_getErrorCode(outcome) == ZSTD_error_memory_allocation)
        return STREAM_NEEDS_MEMORY;
    if (ZSTD_isError(outcome))
        return STREAM_IS_DAMAGED;
    *b = (struct stream_buffers){b->in + in.pos, b->out + out.pos, in.size - in.pos,
                                 out.size - out.pos};
    return outcome == 0 ? STREAM_HAS_ENDED : STREAM_GOES_ON;
}

static void zstd_end(void *state)
{
    ZSTD_freeDStream(*(ZSTD_DStream **)state);
}

/* After the level comes the mark of a block, or that of the end. */
static bool bzip2_begins(const unsigned char *bytes, int64_t count)
{
    return count >= 10 && memcmp(bytes, "BZh", 3) == 0 &&
           (memcmp(bytes + 4, "1AY&SY", 6) == 0 ||
            memcmp(bytes + 4, "\x17\x72\x45\x38\x50\x90", 6) == 0);
}

static bool bzip2_start(void *state)
{
    *(bz_stream *)state = (bz_stream){0};
    return bzip2.BZ2_bzDecompressInit(state, 0, 0) == BZ_OK;
}

static enum stream_step bzip2_step(void *state, struct stream_buffers *b)
{
    bz_stream *s = state;
    s->next_in = (char *)b->in;
    s->avail_in = (unsigned)b->in_left;
    s->next_out = (char *)b->out;
    s->avail_out = (unsigned)b->out_left;
    const int outcome = bzip2.BZ2_bzDecompress(s);
    *b = (struct stream_buffers){(unsigned char *)s->next_in, (unsigned char *)s->next_out,
                                 s->avail_in, s->avail_out};
    if (outcome == BZ_OK)
        return STREAM_GOES_ON;
    return outcome == BZ_STREAM_END ? STREAM_HAS_ENDED : STREAM_IS_DAMAGED;
}

static void bzip2_end(void *state)
{
    bzip2.BZ2_bzDecompressEnd(state);
}

static bool xz_begins(const unsigned char *bytes, int64_t count)
{
    return count >= 6 && memcmp(bytes, "\3757zXZ", 6) == 0;
}

/* The limit is zstd's own, and twice what xz -9 needs. */
static bool xz_start(void *state)
{
    *(lzma_stream *)state = (lzma_stream)LZMA_STREAM_INIT;
    return lzma.lzma_stream_decoder(state, 129 * MIB, 0) == LZMA_OK;
}

static enum stream_step xz_step(void *state, struct stream_buffers *b)
{
    lzma_stream *s = state;
    s->next_in = b->in;
    s->avail_in = b->in_left;
    s->next_out = b->out;
    s->avail_out = b->out_left;
    const lzma_ret outcome = lzma.lzma_code(s, LZMA_RUN);
    *b = (struct stream_buffers){(unsigned char *)s->next_in, s->next_out, s->avail_in,
                                 s->avail_out};
    switch (outcome) {
    case LZMA_OK: return STREAM_GOES_ON;
    case LZMA_STREAM_END: return STREAM_HAS_ENDED;
    case LZMA_MEMLIMIT_ERROR:
    case LZMA_MEM_ERROR: return STREAM_NEEDS_MEMORY;
    default: return STREAM_IS_DAMAGED;
    }
}

static void xz_end(void *state)
{
    lzma.lzma_end(state);
}

const struct stream_codec stream_gzip = {.name = "gzip",
                                         .extension = ".gz",
                                         .library = &isal_library,
                                         .begins = gzip_begins,
                                         .state_size = sizeof(struct inflate_state),
                                         .start = gzip_start,
                                         .step = inflate_step};
const struct stream_codec stream_zlib = {.name = "zlib",
                                         .library = &isal_library,
                                         .state_size = sizeof(struct inflate_state),
                                         .start = zlib_start,
                                         .step = inflate_step};
const struct stream_codec stream_zstd = {.name = "zstd",
                                         .extension = ".zst",
                                         .begins = zstd_begins,
                                         .state_size = sizeof(ZSTD_DStream *),
                                         .start = zstd_start,
                                         .step = zstd_step,
                                         .end = zstd_end};
const struct stream_codec stream_bzip2 = {.name = "bzip2",
                                          .extension = ".bz2",
                                          .library = &bzip2_library,
                                          .begins = bzip2_begins,
                                          .has_long_signature = true,
                                          .state_size = sizeof(bz_stream),
                                          .start = bzip2_start,
                                          .step = bzip2_step,
                                          .end = bzip2_end};
const struct stream_codec stream_xz = {.name = "xz",
                                       .extension = ".xz",
                                       .library = &lzma_library,
                                       .begins = xz_begins,
                                       .has_long_signature = true,
                                       .state_size = sizeof(lzma_stream),
                                       .start = xz_start,
                                       .step = xz_step,
                                       .end = xz_end};

static const struct stream_codec *const of_files[] = {&stream_gzip, &stream_zstd, &stream_bzip2,
                                                      &stream_xz};

const struct stream_codec *stream_codec_of_signature(const unsigned char *bytes, int64_t count)
{
    for (int i = 0; i < COUNT_OF(of_files); i++)
        if (of_files[i]->begins(bytes, count))
            return of_files[i];
    return NULL;
}

const struct stream_codec *stream_codec_of_extension(const char *path, size_t length)
{
    for (int i = 0; i < COUNT_OF(of_files); i++) {
        const size_t size = strlen(of_files[i]->extension);
        if (length > size && strncasecmp(path + length - size, of_files[i]->extension, size) == 0)
            return of_files[i];
    }
    return NULL;
}

size_t stream_codec_strip(const char *path, size_t length)
{
    const struct stream_codec *codec = stream_codec_of_extension(path, length);
    return codec ? length - strlen(codec->extension) : length;
}
