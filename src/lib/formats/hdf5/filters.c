/* libhdf5 needs tnsr's codecs too, for what it reads itself, such as odd types. */
#include "base/sizes.h"
#include "formats/hdf5/h5.h"

static size_t run_for_library(struct filter filter, const unsigned *values, unsigned flags,
                              size_t size, size_t *capacity, void **buffer)
{
    const struct codec *codec = codec_find(filter.id);
    struct coder coder = {.data = *buffer, .size = (int64_t)size};
    COPY_ITEMS(filter.values, values, filter.value_count);
    if (codec->library && dynlib_need(codec->library, "", NULL) != TNSR_OK)
        return 0;
    /* The decoded size is not told, so the room is doubled until it is enough. */
    for (coder.capacity = 4 * coder.size + 1024; coder.capacity < 4 * (int64_t)UINT32_MAX;
         coder.capacity *= 2) {
        coder.spare = H5allocate_memory((size_t)coder.capacity, false);
        if (!coder.spare)
            return 0;
        const int64_t made =
            (flags & H5Z_FLAG_REVERSE ? codec->decode : codec->encode)(&coder, &filter, 1);
        H5free_memory(made > 0 ? *buffer : coder.spare);
        if (made > 0) {
            *buffer = coder.spare;
            *capacity = (size_t)coder.capacity;
        }
        if (made >= 0)
            return (size_t)made;
    }
    return 0;
}

#define LIBRARY_FILTER(name, id)                                                                \
    static size_t name(unsigned flags, size_t count, const unsigned *values, size_t size,       \
                       size_t *capacity, void **buffer)                                         \
    {                                                                                           \
        const struct filter filter = {id, NULL, (int)min64((int64_t)count, FILTER_MAX_VALUES)}; \
        return run_for_library(filter, values, flags, size, capacity, buffer);                  \
    }

LIBRARY_FILTER(library_lzf, FILTER_LZF)
LIBRARY_FILTER(library_zstd, FILTER_ZSTD)
LIBRARY_FILTER(library_lz4, FILTER_LZ4)
LIBRARY_FILTER(library_bitshuffle, FILTER_BITSHUFFLE)
LIBRARY_FILTER(library_blosc, FILTER_BLOSC)

void h5_filters_register(void)
{
    static const struct {
        int id;
        H5Z_func_t run;
    } filters[] = {{FILTER_LZF, library_lzf},
                   {FILTER_ZSTD, library_zstd},
                   {FILTER_LZ4, library_lz4},
                   {FILTER_BITSHUFFLE, library_bitshuffle},
                   {FILTER_BLOSC, library_blosc}};
    for (int i = 0; i < COUNT_OF(filters); i++)
        H5Zregister(&(H5Z_class2_t){H5Z_CLASS_T_VERS, filters[i].id, 1, 1,
                                    codec_find(filters[i].id)->name, NULL, NULL, filters[i].run});
}
