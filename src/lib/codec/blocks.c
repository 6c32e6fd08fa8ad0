/* The codecs that work a block at a time: LZ4, bitshuffle and Blosc. */
#include <blosc.h>
#include <lz4.h>
#include <stdlib.h>
#include <zstd.h>

#include "base/sizes.h"
#include "codec/codec.h"

/* HDF5's LZ4 and bitshuffle begin with the sizes of the chunk and of a block, and each block with
 * its own, all big-endian. */
enum { FRAME_HEADER = 12, BLOCK_HEADER = 4, WITH_LZ4 = 2, WITH_ZSTD = 3 };

static int64_t get_size(const char *at, int bytes)
{
    uint64_t size = 0;
    copy_bytes((char *)&size + 8 - bytes, at, bytes);
    return (int64_t)__builtin_bswap64(size);
}

static void put_size(char *at, int bytes, int64_t size)
{
    const uint64_t swapped = __builtin_bswap64((uint64_t)size);
    copy_bytes(at, (const char *)&swapped + 8 - bytes, bytes);
}

static bool read_frame(const struct coder *c, int64_t *total, int64_t *block)
{
    return c->size >= FRAME_HEADER && (*total = get_size(c->data, 8)) >= 0 &&
           *total <= c->capacity && (*block = get_size(c->data + 8, 4)) > 0 &&
           *block <= LZ4_MAX_INPUT_SIZE;
}

/* The size of the next block, which `*at` is moved to; -1 if it is not all there. */
static int next_block(const struct coder *c, int64_t *at)
{
    const int64_t size = *at + BLOCK_HEADER <= c->size ? get_size(c->data + *at, BLOCK_HEADER) : -1;
    *at += BLOCK_HEADER;
    return size <= min64(c->size - *at, INT32_MAX) ? (int)size : -1;
}

static int room_after(const struct coder *c, int64_t at)
{
    return (int)max64(0, min64(c->capacity - at, INT32_MAX));
}

int64_t lz4_decode(struct coder *c, const struct filter *filter, int element_bytes)
{
    (void)filter;
    (void)element_bytes;
    int64_t total, block;
    if (!read_frame(c, &total, &block))
        return -1;
    for (int64_t done = 0, at = FRAME_HEADER; done < total; done += block) {
        const int wanted = (int)min64(block, total - done), size = next_block(c, &at);
        if (size == wanted)
            copy_bytes(c->spare + done, c->data + at, size);
        else if (size < 0 ||
                 LZ4_decompress_safe(c->data + at, c->spare + done, size, wanted) != wanted)
            return -1;
        at += size;
    }
    return total;
}

int64_t lz4_encode(struct coder *c, const struct filter *filter, int element_bytes)
{
    (void)filter;
    (void)element_bytes;
    const int64_t block = min64(c->size, KIB * MIB);
    int64_t at = FRAME_HEADER;
    put_size(c->spare, 8, c->size);
    put_size(c->spare + 8, 4, block);
    for (int64_t done = 0; done < c->size; done += block) {
        const int own = (int)min64(block, c->size - done);
        const int size =
            LZ4_compress_default(c->data + done, c->spare + at + BLOCK_HEADER, own, own - 1);
        /* A block that does not shrink is stored as it is. */
        if (size == 0)
            copy_bytes(c->spare + at + BLOCK_HEADER, c->data + done, own);
        put_size(c->spare + at, BLOCK_HEADER, size ? size : own);
        at += BLOCK_HEADER + (size ? size : own);
    }
    return at;
}

/* Zarr's is one block, after its decoded size. */
int64_t lz4_block_encode(struct coder *c, const struct filter *filter, int element_bytes)
{
    (void)filter;
    (void)element_bytes;
    const int32_t total = (int32_t)min64(c->size, INT32_MAX);
    const int size = LZ4_compress_default(c->data, c->spare + 4, total, room_after(c, 4));
    copy_bytes(c->spare, &total, 4);
    return size > 0 ? size + 4 : -1;
}

int64_t lz4_block_decode(struct coder *c, const struct filter *filter, int element_bytes)
{
    (void)filter;
    (void)element_bytes;
    int32_t total;
    if (c->size < 4 || c->size > INT32_MAX)
        return -1;
    copy_bytes(&total, c->data, 4);
    return total >= 0 && LZ4_decompress_safe(c->data + 4, c->spare, (int)c->size - 4,
                                             room_after(c, 0)) == total
               ? total
               : -1;
}

static inline void exchange_bits(uint8_t *a, uint8_t *b, int shift, unsigned mask)
{
    const uint8_t differing = (uint8_t)(((unsigned)*a >> shift ^ *b) & mask);
    *a ^= (uint8_t)(differing << shift);
    *b ^= differing;
}

/* Row k has bit k of each of `8 * width` bytes. Going either way transposes 8 x 8 bits: squares of
 * 4, then of 2 and of 1 change places across the diagonal. */
static inline __attribute__((always_inline)) void
transpose_bits(uint8_t *restrict to, const uint8_t *restrict from, int64_t width, bool to_rows)
{
#pragma omp simd
    for (int64_t i = 0; i < width; i++) {
        uint8_t x[8];
        for (int k = 0; k < 8; k++)
            x[k] = from[to_rows ? 8 * i + k : k * width + i];
        for (int k = 0; k < 4; k++)
            exchange_bits(&x[k], &x[k + 4], 4, 0x0f);
        for (int k = 0; k < 4; k++)
            exchange_bits(&x[k + (k & 2)], &x[k + (k & 2) + 2], 2, 0x33);
        for (int k = 0; k < 8; k += 2)
            exchange_bits(&x[k], &x[k + 1], 1, 0x55);
        for (int k = 0; k < 8; k++)
            to[to_rows ? k * width + i : 8 * i + k] = x[k];
    }
}

/* A block is a multiple of 8 elements, and what is left after the last stays as it is. */
struct bitshuffle {
    int64_t size, block, total; /* the bytes of an element, of a block and of the chunk */
    unsigned codec;
    char *planes, *rows;
};

static struct bitshuffle bitshuffle_of(const struct coder *c, const struct filter *filter,
                                       int element_bytes)
{
    const unsigned *values = filter->values;
    const int64_t size =
        values[BITSHUFFLE_AT_SIZE] ? values[BITSHUFFLE_AT_SIZE] : (unsigned)element_bytes;
    const int64_t count = values[BITSHUFFLE_AT_BLOCK] ? values[BITSHUFFLE_AT_BLOCK]
                                                      : max64(8 * KIB / size / 8 * 8, 128);
    return (struct bitshuffle){size, count <= INT32_MAX / size ? count * size : 1, c->size,
                               values[BITSHUFFLE_AT_CODEC]};
}

static bool bitshuffle_start(struct bitshuffle *b)
{
    const int64_t room = min64(b->block, b->total) + 1;
    if (b->block % (8 * b->size) || (b->codec && b->codec != WITH_LZ4 && b->codec != WITH_ZSTD))
        return false;
    b->planes = malloc((size_t)(2 * room));
    b->rows = b->planes ? b->planes + room : NULL;
    return b->planes != NULL;
}

static int bytes_of_block(const struct bitshuffle *b, int64_t done)
{
    return (int)min64(b->block, (b->total - done) / (8 * b->size) * 8 * b->size);
}

ALSO_FOR_AVX2 static int64_t unshuffle_blocks(const struct bitshuffle *b, struct coder *c)
{
    int64_t done = 0, at = b->codec ? FRAME_HEADER : 0;
    for (int bytes, size; (bytes = bytes_of_block(b, done)) > 0; done += bytes, at += size) {
        const int64_t count = bytes / b->size;
        size = b->codec ? next_block(c, &at) : bytes;
        if (size < 0 ||
            (b->codec == WITH_LZ4 &&
             LZ4_decompress_safe(c->data + at, b->rows, size, bytes) != bytes) ||
            (b->codec == WITH_ZSTD &&
             ZSTD_decompress(b->rows, (size_t)bytes, c->data + at, (size_t)size) != (size_t)bytes))
            return -1;
        for (int64_t plane = 0; plane < bytes; plane += count)
            transpose_bits((uint8_t *)b->planes + plane,
                           (uint8_t *)(b->codec ? b->rows : c->data + at) + plane, count / 8,
                           false);
        shuffle_bytes(c->spare + done, b->planes, count, b->size, false);
    }
    if (b->total - done > c->size - at)
        return -1;
    copy_bytes(c->spare + done, c->data + at, b->total - done);
    return b->total;
}

int64_t bitshuffle_decode(struct coder *c, const struct filter *filter, int element_bytes)
{
    struct bitshuffle b = bitshuffle_of(c, filter, element_bytes);
    if ((b.codec ? !read_frame(c, &b.total, &b.block) : b.total > c->capacity) ||
        !bitshuffle_start(&b))
        return -1;
    const int64_t size = unshuffle_blocks(&b, c);
    free(b.planes);
    return size;
}

/* Returns 0 for data that outgrows its room, which is then stored as it is. */
ALSO_FOR_AVX2 static int64_t shuffle_blocks(const struct bitshuffle *b, struct coder *c, int level)
{
    int64_t done = 0, at = b->codec ? FRAME_HEADER : 0;
    put_size(c->spare, 8, b->total);
    put_size(c->spare + 8, 4, b->block);
    for (int bytes; (bytes = bytes_of_block(b, done)) > 0; done += bytes) {
        const int64_t count = bytes / b->size;
        shuffle_bytes(b->planes, c->data + done, count, b->size, true);
        for (int64_t plane = 0; plane < bytes; plane += count)
            transpose_bits((uint8_t *)(b->codec ? b->rows : c->spare + at) + plane,
                           (uint8_t *)b->planes + plane, count / 8, true);
        if (!b->codec) {
            at += bytes;
            continue;
        }
        const int room = room_after(c, at += BLOCK_HEADER);
        int64_t size;
        if (room == 0)
            size = 0;
        else if (b->codec == WITH_LZ4)
            size = LZ4_compress_default(b->rows, c->spare + at, bytes, room);
        else
            size =
                (int64_t)ZSTD_compress(c->spare + at, (size_t)room, b->rows, (size_t)bytes, level);
        if (size <= 0)
            return 0;
        put_size(c->spare + at - BLOCK_HEADER, BLOCK_HEADER, size);
        at += size;
    }
    if (b->total - done > c->capacity - at)
        return 0;
    copy_bytes(c->spare + at, c->data + done, b->total - done);
    return at + b->total - done;
}

int64_t bitshuffle_encode(struct coder *c, const struct filter *filter, int element_bytes)
{
    struct bitshuffle b = bitshuffle_of(c, filter, element_bytes);
    if (!bitshuffle_start(&b))
        return -1;
    const int64_t size = shuffle_blocks(&b, c, filter_level(filter));
    free(b.planes);
    return size;
}

#define BLOSC_FUNCTIONS(X) X(blosc_compress_ctx) X(blosc_decompress_ctx) X(blosc_cbuffer_validate)

static struct {
    BLOSC_FUNCTIONS(DYNLIB_POINTER)
} libblosc;

struct dynlib blosc_library = {{"libblosc.so.1"},
                               "libblosc1",
                               (const char *const[]){BLOSC_FUNCTIONS(DYNLIB_NAME) NULL},
                               &libblosc};
const char *const blosc_codec_names[] = {"blosclz", "lz4", "lz4hc", "snappy", "zlib", "zstd", NULL};

int64_t blosc_decode(struct coder *c, const struct filter *filter, int element_bytes)
{
    (void)filter;
    (void)element_bytes;
    size_t total;
    if (!libblosc.blosc_cbuffer_validate ||
        libblosc.blosc_cbuffer_validate(c->data, (size_t)c->size, &total) != 0 ||
        total > (size_t)c->capacity)
        return -1;
    return libblosc.blosc_decompress_ctx(c->data, c->spare, total, 1) == (int64_t)total
               ? (int64_t)total
               : -1;
}

int64_t blosc_encode(struct coder *c, const struct filter *filter, int element_bytes)
{
    const unsigned codec = filter->values[BLOSC_AT_CODEC];
    if (c->size > BLOSC_MAX_BUFFERSIZE)
        return 0;
    const int size = libblosc.blosc_compress_ctx(
        (int)min64(max64(filter_level(filter), 0), 9), (int)(filter->values[BLOSC_AT_SHUFFLE] % 3),
        (size_t)element_bytes, (size_t)c->size, c->data, c->spare,
        (size_t)c->size + BLOSC_MAX_OVERHEAD,
        blosc_codec_names[codec % (COUNT_OF(blosc_codec_names) - 1)], 0, 1);
    return size > 0 ? size : -1;
}
