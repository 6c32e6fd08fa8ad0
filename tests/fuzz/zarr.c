#include <sys/stat.h>

#include "fuzz.h"

/* The input is an array's metadata, a NUL, and its chunk 0. The stores are beside the corpus. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const size_t length = strnlen((const char *)data, size), rest = length + (length < size);
    const bool is_version_2 = memmem(data, length, "compressor", 10) != NULL;
    const char *store = is_version_2 ? "../zarr-2" : "../zarr-3";
    mkdir(store, 0700);
    put(is_version_2 ? "../zarr-2/.zarray" : "../zarr-3/zarr.json", data, length);
    put(is_version_2 ? "../zarr-2/0" : "../zarr-3/0", data + rest, size - rest);
    try_path(store, "zarr");
    return 0;
}
