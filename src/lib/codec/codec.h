/* The stages through which a chunk's bytes pass on their way to a file, in any format. */
#ifndef TNSR_CODEC_CODEC_H
#define TNSR_CODEC_CODEC_H

#include "base/dynlib.h"

#define CODEC_WRONG_SIZE "it has the wrong size"

/* For loops over bytes. The sanitizers are not yet running when a clone is chosen. */
#if defined(__x86_64__) && !defined(TNSR_SANITIZED)
#define ALSO_FOR_AVX2 __attribute__((target_clones("avx2", "default")))
#else
#define ALSO_FOR_AVX2
#endif

enum {
    FILTER_GZIP = 1,
    FILTER_SHUFFLE = 2,
    FILTER_FLETCHER32 = 3,
    FILTER_LZF = 32000,
    FILTER_BLOSC = 32001,
    FILTER_LZ4 = 32004,
    FILTER_BITSHUFFLE = 32008,
    FILTER_ZSTD = 32015,
    /* Zarr's, which HDF5 has no numbers for. HDF5's "gzip" is really a zlib stream. */
    FILTER_GZIP_FILE = 1 << 16,
    FILTER_LZ4_BLOCK = FILTER_GZIP_FILE + 1,
    FILTER_CRC32C = FILTER_GZIP_FILE + 2,
    FILTER_BZ2 = FILTER_GZIP_FILE + 3,
    FILTER_DELTA = FILTER_GZIP_FILE + 4,
    FILTER_FIXED_SCALE = FILTER_GZIP_FILE + 5,
    FILTER_QUANTIZE = FILTER_GZIP_FILE + 6,
    FILTER_MAX_VALUES = 24,
};

/* The places of their settings in a filter's values. */
enum {
    BLOSC_AT_SIZE = 2,
    BLOSC_AT_CHUNK,
    BLOSC_AT_LEVEL,
    BLOSC_AT_SHUFFLE,
    BLOSC_AT_CODEC,
    BLOSC_VALUES
};
enum { BITSHUFFLE_AT_SIZE = 2, BITSHUFFLE_AT_BLOCK, BITSHUFFLE_AT_CODEC, BITSHUFFLE_AT_LEVEL };
/* The last two are doubles. */
enum { NUMERIC_AT_DTYPE = 0, NUMERIC_AT_STORED = 1, NUMERIC_AT_SCALE = 2, NUMERIC_AT_OFFSET = 4 };
/* By their numbers, and ended by NULL. */
extern const char *const blosc_codec_names[];

/* A codec, numbered as in HDF5, with its settings. */
struct filter {
    int id;
    const char *name;
    int value_count;
    unsigned values[FILTER_MAX_VALUES];
};

/* Two buffers that the stages of a pipeline pass data between. A zeroed one is ready for use. */
struct coder {
    char *data, *spare;
    int64_t size, capacity;
    void *inflater, *deflater;
    bool is_borrowed; /* `data` is the caller's, and holds just one chunk's elements */
};

/* Turns coder->data into coder->spare, and returns the new size or -1. An encoder returns 0 for
 * data that is better left as it is. */
typedef int64_t codec_stage(struct coder *coder, const struct filter *filter, int element_bytes);

struct codec {
    const char *name;
    codec_stage *decode, *encode; /* NULL where tnsr only reads it, or knows only the name */
    const char *failure;          /* what is wrong with a chunk that does not decode */
    const char *package;          /* Debian's, with its HDF5 plugin */
    struct dynlib *library;       /* NULL where it is linked */
    int id;
    bool carries_over; /* to a copy: it is lossless, and its stored settings suit other values */
    bool is_offered;   /* by --compress */
    bool shuffles;     /* by itself */
    int lowest_level, usual_level, highest_level;
    int level_at, value_count; /* the rest of its values are as here */
    unsigned values[BLOSC_VALUES];
};

/* Ended by an empty row. */
extern const struct codec codec_table[];
const struct codec *codec_find(int id);
struct filter codec_filter(const struct codec *codec, int level);
int filter_level(const struct filter *filter);

/* numeric.c */
codec_stage numeric_decode;

/* blocks.c */
codec_stage lz4_decode, lz4_encode, lz4_block_decode, lz4_block_encode, bitshuffle_decode,
    bitshuffle_encode, blosc_decode, blosc_encode;
extern struct dynlib blosc_library;
/* Between elements of `size` bytes and a plane for each of their bytes. */
void shuffle_bytes(char *to, const char *from, int64_t count, int64_t size, bool to_planes);

struct pipeline {
    const struct filter *filters;
    int count;
    int element_bytes;
    int64_t chunk_bytes;
};

bool coder_reserve(struct coder *coder, int64_t bytes);
void coder_free(struct coder *coder);

bool pipeline_is_built_in(const struct pipeline *pipeline);
/* Loads the libraries that it needs. */
tnsr_status pipeline_prepare(const struct pipeline *pipeline, const char *label, tnsr_error *error);
/* `skipped` has a bit for each filter that the chunk does not go through. Both return why they
 * failed, or NULL. The result is in coder->data, unless `to` is given. */
const char *pipeline_decode(const struct pipeline *pipeline, uint32_t skipped, struct coder *coder,
                            char *to);
const char *pipeline_encode(const struct pipeline *pipeline, uint32_t *skipped,
                            struct coder *coder);

#endif
