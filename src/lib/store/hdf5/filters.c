/* libhdf5 needs LZF and zstd too, for what it reads itself, such as odd types. */
#include "store/hdf5/h5.h"

static size_t run_for_library(int id, unsigned flags, size_t size, size_t *capacity, void **buffer)
{
    const struct codec *filter = codec_find(id);
    struct coder coder = {.data = *buffer, .size = (int64_t)size};
    /* The decoded size is not told, so the room is doubled until it is enough. */
    for (coder.capacity = 4 * coder.size + 1024; coder.capacity < 4 * (int64_t)UINT32_MAX;
         coder.capacity *= 2) {
        if (!(coder.spare = H5allocate_memory((size_t)coder.capacity, false)))
            return 0;
        const int64_t made = (flags & H5Z_FLAG_REVERSE ? filter->decode : filter->encode)(
            &coder, &(struct filter){id}, 1);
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

#define LIBRARY_FILTER(name, id)                                                          \
    static size_t name(unsigned flags, size_t count, const unsigned *values, size_t size, \
                       size_t *capacity, void **buffer)                                   \
    {                                                                                     \
        (void)count;                                                                      \
        (void)values;                                                                     \
        return run_for_library(id, flags, size, capacity, buffer);                        \
    }

LIBRARY_FILTER(library_lzf, FILTER_LZF)
LIBRARY_FILTER(library_zstd, FILTER_ZSTD)

void h5_filters_register(void)
{
    H5Zregister(
        &(H5Z_class2_t){H5Z_CLASS_T_VERS, FILTER_LZF, 1, 1, "lzf", NULL, NULL, library_lzf});
    H5Zregister(
        &(H5Z_class2_t){H5Z_CLASS_T_VERS, FILTER_ZSTD, 1, 1, "zstd", NULL, NULL, library_zstd});
}
