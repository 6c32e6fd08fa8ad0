/* The codecs of Parquet's pages. */
#include <libdeflate.h>
#include <lz4.h>
#include <snappy-c.h>
#include <zstd.h>

#include "base/dynlib.h"
#include "base/sizes.h"
#include "formats/parquet/parquet.h"

#define SNAPPY_FUNCTIONS(X) X(snappy_uncompress)
static struct {
    SNAPPY_FUNCTIONS(DYNLIB_POINTER)
} snappy;
static struct dynlib snappy_library = {{"libsnappy.so.1"},
                                       "libsnappy1v5",
                                       (const char *const[]){SNAPPY_FUNCTIONS(DYNLIB_NAME) NULL},
                                       &snappy};

const char *parquet_unread_codec(int codec)
{
    if (codec == CODEC_LZO)
        return "LZO";
    if (codec == CODEC_BROTLI)
        return "Brotli";
    return codec > CODEC_LZ4 ? "an unknown codec" : NULL;
}

/* A page may be several members. */
static bool inflate_members(const uint8_t *from, size_t size, uint8_t *to, size_t bytes)
{
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    size_t used, made;
    while (inflater && bytes > 0 &&
           libdeflate_gzip_decompress_ex(inflater, from, size, to, bytes, &used, &made) ==
               LIBDEFLATE_SUCCESS) {
        from += used;
        size -= used;
        to += made;
        bytes -= made;
    }
    libdeflate_free_decompressor(inflater);
    return bytes == 0;
}

static bool decode_lz4(const uint8_t *from, int64_t size, uint8_t *to, int64_t bytes)
{
    return LZ4_decompress_safe((const char *)from, (char *)to, (int)size, (int)bytes) == bytes;
}

/* Hadoop puts two big-endian sizes before each block. */
static bool decode_hadoop_lz4(const uint8_t *from, int64_t size, uint8_t *to, int64_t bytes)
{
    uint32_t sizes[2];
    while (size >= (int64_t)sizeof sizes) {
        memcpy(sizes, from, sizeof sizes);
        const int64_t made = __builtin_bswap32(sizes[0]),
                      used = __builtin_bswap32(sizes[1]) + INT64_C(8);
        if (used > size || made > bytes || !decode_lz4(from + sizeof sizes, used - 8, to, made))
            return false;
        from += used;
        size -= used;
        to += made;
        bytes -= made;
    }
    return size == 0 && bytes == 0;
}

tnsr_status parquet_decompress(int codec, const uint8_t *from, int64_t size, struct buffer *buffer,
                               int64_t at, int64_t bytes, const char *label, bool *is_sound,
                               tnsr_error *error)
{
    /* The most that each codec can make of a byte. */
    static const int64_t ratios[] = {[CODEC_SNAPPY] = 32,
                                     [CODEC_GZIP] = 1040,
                                     [CODEC_HADOOP_LZ4] = 256,
                                     [CODEC_ZSTD] = 1 << 16,
                                     [CODEC_LZ4] = 256};
    size_t made = (size_t)bytes;
    *is_sound = bytes <= size * ratios[codec];
    TRY_ALLOC(!*is_sound || buffer_reserve(buffer, at + bytes), error);
    if (!*is_sound || bytes == 0)
        return TNSR_OK;
    uint8_t *to = buffer->bytes + at;
    if (codec == CODEC_SNAPPY) {
        TRY(dynlib_need(&snappy_library, label, error));
        *is_sound = snappy.snappy_uncompress((const char *)from, (size_t)size, (char *)to, &made) ==
                        SNAPPY_OK &&
                    made == (size_t)bytes;
    } else if (codec == CODEC_GZIP) {
        *is_sound = inflate_members(from, (size_t)size, to, made);
    } else if (codec == CODEC_ZSTD) {
        *is_sound = ZSTD_decompress(to, made, from, (size_t)size) == made;
    } else {
        /* Older writers gave plain blocks Hadoop's number. */
        *is_sound = (codec == CODEC_HADOOP_LZ4 && decode_hadoop_lz4(from, size, to, bytes)) ||
                    decode_lz4(from, size, to, bytes);
    }
    return TNSR_OK;
}
