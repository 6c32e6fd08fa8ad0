/* The table of codecs, and the calls into the libraries that implement them. */
#include "codec/codec.h"

#include <bzlib.h>
#include <libdeflate.h>
#include <lzf.h>
#include <pthread.h>
#include <stdlib.h>
#include <zstd.h>

#include "base/sizes.h"
#include "io/stream_codecs.h"

bool coder_reserve(struct coder *coder, int64_t bytes)
{
    bytes += bytes / 64 + 1024; /* for checksums, and data that grows when compressed */
    if (bytes <= coder->capacity)
        return true;
    char *data = realloc(coder->data, (size_t)bytes);
    coder->data = data ? data : coder->data;
    char *spare = data ? realloc(coder->spare, (size_t)bytes) : NULL;
    coder->spare = spare ? spare : coder->spare;
    coder->capacity = spare ? bytes : coder->capacity;
    return spare != NULL;
}

void coder_free(struct coder *coder)
{
    free(coder->data);
    free(coder->spare);
    libdeflate_free_decompressor(coder->inflater);
    libdeflate_free_compressor(coder->deflater);
}

static int64_t gzip_decode(struct coder *c, const struct filter *filter, int element_bytes)
{
    (void)element_bytes;
    size_t size;
    if (!c->inflater)
        c->inflater = libdeflate_alloc_decompressor();
    if (!c->inflater)
        return -1;
    return (filter->id == FILTER_GZIP ? libdeflate_zlib_decompress : libdeflate_gzip_decompress)(
               c->inflater, c->data, (size_t)c->size, c->spare, (size_t)c->capacity, &size) ==
                   LIBDEFLATE_SUCCESS
               ? (int64_t)size
               : -1;
}

static int64_t gzip_encode(struct coder *c, const struct filter *filter, int element_bytes)
{
    (void)element_bytes;
    if (!c->deflater)
        c->deflater = libdeflate_alloc_compressor((int)min64(max64(filter_level(filter), 0), 9));
    if (!c->deflater)
        return -1;
    const size_t size =
        (filter->id == FILTER_GZIP ? libdeflate_zlib_compress : libdeflate_gzip_compress)(
            c->deflater, c->data, (size_t)c->size, c->spare, (size_t)c->capacity);
    return size ? (int64_t)size : -1;
}

static int64_t lzf_decode(struct coder *c, const struct filter *filter, int element_bytes)
{
    (void)filter;
    (void)element_bytes;
    const unsigned size = lzf_decompress(c->data, (unsigned)c->size, c->spare,
                                         (unsigned)min64(c->capacity, UINT32_MAX));
    return size ? (int64_t)size : -1;
}

/* Returns 0 for data that does not shrink, which is then stored as it is. */
static int64_t lzf_encode(struct coder *c, const struct filter *filter, int element_bytes)
{
    (void)filter;
    (void)element_bytes;
    return lzf_compress(c->data, (unsigned)c->size, c->spare, (unsigned)c->size);
}

static int64_t zstd_decode(struct coder *c, const struct filter *filter, int element_bytes)
{
    (void)filter;
    (void)element_bytes;
    const size_t size = ZSTD_decompress(c->spare, (size_t)c->capacity, c->data, (size_t)c->size);
    return ZSTD_isError(size) ? -1 : (int64_t)size;
}

static int64_t zstd_encode(struct coder *c, const struct filter *filter, int element_bytes)
{
    (void)element_bytes;
    ZSTD_CCtx *context = ZSTD_createCCtx();
    if (!context)
        return -1;
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, filter_level(filter));
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    const size_t size =
        ZSTD_compress2(context, c->spare, (size_t)c->capacity, c->data, (size_t)c->size);
    ZSTD_freeCCtx(context);
    return ZSTD_isError(size) ? -1 : (int64_t)size;
}

static int64_t bz2_decode(struct coder *c, const struct filter *filter, int element_bytes)
{
    (void)filter;
    (void)element_bytes;
    struct stream_buffers buffers = {(unsigned char *)c->data, (unsigned char *)c->spare,
                                     (size_t)min64(c->size, UINT32_MAX),
                                     (size_t)min64(c->capacity, UINT32_MAX)};
    bz_stream state;
    if (!stream_bzip2.start(&state))
        return -1;
    const enum stream_step step = stream_bzip2.step(&state, &buffers);
    stream_bzip2.end(&state);
    return step == STREAM_HAS_ENDED ? (char *)buffers.out - c->spare : -1;
}

static inline void regroup(char *restrict to, const char *restrict from, int64_t count,
                           int64_t size, bool to_planes)
{
    for (int64_t i = 0; i < count; i++)
        for (int64_t byte = 0; byte < size; byte++)
            if (to_planes)
                to[byte * count + i] = from[i * size + byte];
            else
                to[i * size + byte] = from[byte * count + i];
}

ALSO_FOR_AVX2 static void regroup_any(char *to, const char *from, int64_t count, int64_t size,
                                      bool to_planes)
{
    switch (to_planes ? size : -size) { /* constants let the loop vectorise */
    case 2: regroup(to, from, count, 2, true); break;
    case 4: regroup(to, from, count, 4, true); break;
    case 8: regroup(to, from, count, 8, true); break;
    case -2: regroup(to, from, count, 2, false); break;
    case -4: regroup(to, from, count, 4, false); break;
    case -8: regroup(to, from, count, 8, false); break;
    case 1:
    case -1: copy_bytes(to, from, count); break;
    default: regroup(to, from, count, size, to_planes);
    }
}

void shuffle_bytes(char *to, const char *from, int64_t count, int64_t size, bool to_planes)
{
    regroup_any(to, from, count, size, to_planes);
}

static int64_t shuffle(struct coder *c, const struct filter *filter, int element_bytes,
                       bool to_planes)
{
    const int64_t size = max64(1, filter->value_count ? (int64_t)filter->values[0] : element_bytes),
                  count = c->size / size;
    shuffle_bytes(c->spare, c->data, count, size, to_planes);
    copy_bytes(c->spare + count * size, c->data + count * size, c->size - count * size);
    return c->size;
}

static int64_t shuffle_decode(struct coder *c, const struct filter *filter, int element_bytes)
{
    return c->size > c->capacity ? -1 : shuffle(c, filter, element_bytes, false);
}

static int64_t shuffle_encode(struct coder *c, const struct filter *filter, int element_bytes)
{
    return shuffle(c, filter, element_bytes, true);
}

/* Fletcher's sums over big-endian words, where a non-zero multiple of 65535 stays 65535. */
static uint32_t fletcher32(const char *data, int64_t size)
{
    const uint8_t *bytes = (const uint8_t *)data;
    uint64_t low = 0, high = 0;
    for (int64_t i = 0; i < size;) {
        for (const int64_t end = min64(size, i + MIB); i < end; i += 2)
            high += low += (uint64_t)bytes[i] << 8 | (i + 1 < size ? bytes[i + 1] : 0);
        low = low ? (low - 1) % 65535 + 1 : 0;
        high = high ? (high - 1) % 65535 + 1 : 0;
    }
    return (uint32_t)(high << 16 | low);
}

/* Row k is for a byte that k more follow, so that eight are taken at a time. */
static uint32_t crc_table[8][256];

static void fill_crc_table(void)
{
    const uint32_t castagnoli = 0x82f63b78;
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 64; bit++)
            crc_table[bit / 8][byte] = crc = crc >> 1 ^ (crc & 1 ? castagnoli : 0);
    }
}

static uint32_t crc32c(const char *data, int64_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    uint32_t crc = UINT32_MAX;
    pthread_once(&once, fill_crc_table);
    for (; size >= 8; size -= 8, data += 8) {
        uint64_t word;
        copy_bytes(&word, data, 8);
        word ^= crc;
        crc = 0;
        for (int i = 0; i < 8; i++)
            crc ^= crc_table[7 - i][word >> 8 * i & 0xff];
    }
    for (; size > 0; size--)
        crc = crc >> 8 ^ crc_table[0][(crc ^ (uint8_t)*data++) & 0xff];
    return ~crc;
}

static int64_t checksum_decode(struct coder *c, const struct filter *filter, int element_bytes)
{
    (void)element_bytes;
    if (c->size < 4 || c->size - 4 > c->capacity)
        return -1;
    uint32_t stored;
    const uint32_t sum = (filter->id == FILTER_CRC32C ? crc32c : fletcher32)(c->data, c->size - 4);
    copy_bytes(&stored, c->data + c->size - 4, 4);
    copy_bytes(c->spare, c->data, c->size - 4);
    /* HDF5 before 1.6.3 swapped the bytes of each half. */
    return stored == sum || (filter->id == FILTER_FLETCHER32 &&
                             stored == ((sum & 0x00ff00ff) << 8 | (sum >> 8 & 0x00ff00ff)))
               ? c->size - 4
               : -1;
}

static int64_t checksum_encode(struct coder *c, const struct filter *filter, int element_bytes)
{
    (void)element_bytes;
    const uint32_t sum = (filter->id == FILTER_CRC32C ? crc32c : fletcher32)(c->data, c->size);
    copy_bytes(c->spare, c->data, c->size);
    copy_bytes(c->spare + c->size, &sum, 4);
    return c->size + 4;
}

const struct codec codec_table[] = {
    {.id = FILTER_GZIP,
     .name = "gzip",
     .carries_over = true,
     .decode = gzip_decode,
     .encode = gzip_encode,
     .failure = "its gzip data is damaged",
     .is_offered = true,
     .usual_level = 4,
     .highest_level = 9},
    {.id = FILTER_ZSTD,
     .name = "zstd",
     .carries_over = true,
     .decode = zstd_decode,
     .encode = zstd_encode,
     .failure = "its zstd data is damaged",
     .is_offered = true,
     .lowest_level = 1,
     .usual_level = 3,
     .highest_level = 22},
    {.id = FILTER_LZF,
     .name = "lzf",
     .carries_over = true,
     .decode = lzf_decode,
     .encode = lzf_encode,
     .failure = "its LZF data is damaged",
     .is_offered = true},
    {.id = FILTER_BITSHUFFLE,
     .name = "bitshuffle",
     .carries_over = true,
     .decode = bitshuffle_decode,
     .encode = bitshuffle_encode,
     .failure = "its bitshuffled data is damaged",
     .is_offered = true,
     .level_at = BITSHUFFLE_AT_LEVEL,
     .value_count = BITSHUFFLE_AT_LEVEL,
     .values = {0, 4, [BITSHUFFLE_AT_CODEC] = 2},
     .shuffles = true},
    {.id = FILTER_LZ4,
     .name = "lz4",
     .carries_over = true,
     .decode = lz4_decode,
     .encode = lz4_encode,
     .failure = "its LZ4 data is damaged",
     .is_offered = true},
    {.id = FILTER_BLOSC,
     .name = "blosc",
     .carries_over = true,
     .decode = blosc_decode,
     .encode = blosc_encode,
     .failure = "its Blosc data is damaged, or has a codec that this libblosc lacks",
     .is_offered = true,
     .usual_level = 5,
     .highest_level = 9,
     .level_at = BLOSC_AT_LEVEL,
     .value_count = BLOSC_VALUES,
     .values = {2, 2, [BLOSC_AT_SHUFFLE] = 1, [BLOSC_AT_CODEC] = 1},
     .shuffles = true,
     .library = &blosc_library},
    {.id = FILTER_GZIP_FILE,
     .name = "gzip",
     .carries_over = true,
     .decode = gzip_decode,
     .encode = gzip_encode,
     .failure = "its gzip data is damaged"},
    {.id = FILTER_LZ4_BLOCK,
     .name = "lz4",
     .carries_over = true,
     .decode = lz4_block_decode,
     .encode = lz4_block_encode,
     .failure = "its LZ4 data is damaged"},
    {.id = FILTER_CRC32C,
     .name = "crc32c",
     .carries_over = true,
     .decode = checksum_decode,
     .encode = checksum_encode,
     .failure = "its CRC-32C checksum does not match"},
    {.id = FILTER_BZ2,
     .name = "bz2",
     .decode = bz2_decode,
     .failure = "its bzip2 data is damaged",
     .library = &bzip2_library},
    {.id = FILTER_DELTA, .name = "delta", .decode = numeric_decode, .failure = CODEC_WRONG_SIZE},
    {.id = FILTER_FIXED_SCALE,
     .name = "fixedscaleoffset",
     .decode = numeric_decode,
     .failure = "its size is wrong, or a value does not fit its dtype"},
    {.id = FILTER_QUANTIZE,
     .name = "quantize",
     .decode = numeric_decode,
     .failure = CODEC_WRONG_SIZE},
    {.id = FILTER_SHUFFLE,
     .name = "shuffle",
     .carries_over = true,
     .decode = shuffle_decode,
     .encode = shuffle_encode,
     .failure = CODEC_WRONG_SIZE},
    {.id = FILTER_FLETCHER32,
     .name = "fletcher32",
     .carries_over = true,
     .decode = checksum_decode,
     .encode = checksum_encode,
     .failure = "its Fletcher-32 checksum does not match"},
    {.id = 4, .name = "szip", .carries_over = true},
    /* The writer leaves these two out, and keeps the filters beside them. */
    {.id = 5, .name = "nbit", .carries_over = true},
    {.id = 6, .name = "scaleoffset", .carries_over = true},
    {.id = 307, .name = "bzip2", .carries_over = true, .package = "hdf5-filter-plugin"},
    {.id = 32013, .name = "zfp", .package = "hdf5-filter-plugin-zfp-serial"},
    {.id = 32026, .name = "blosc2"},
    {0},
};

const struct codec *codec_find(int id)
{
    for (const struct codec *codec = codec_table; codec->name; codec++)
        if (codec->id == id)
            return codec;
    return NULL;
}

struct filter codec_filter(const struct codec *codec, int level)
{
    struct filter filter = {codec->id, codec->name, (int)max64(codec->value_count, 1)};
    COPY_ITEMS(filter.values, codec->values, codec->value_count);
    filter.values[codec->level_at] = (unsigned)level;
    return filter;
}

int filter_level(const struct filter *filter)
{
    const struct codec *codec = codec_find(filter->id);
    return filter->value_count > codec->level_at ? (int)filter->values[codec->level_at]
                                                 : codec->usual_level;
}
