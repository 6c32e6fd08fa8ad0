#include "formats/npy/npy.h"
#include "fuzz.h"

/* The input is the descr of an .npy file, and its data too. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const int64_t dims[] = {2, 1};
    struct arena arena = {0};
    struct bytes bytes = bytes_of_memory((void *)data);
    struct dissection dissection;
    tnsr_error error;
    const struct npy_entry own = {arena_text(&arena, (const char *)data, (int64_t)size)};
    const struct tensor_entry entry = {
        .format_data = &own, .shape = {2, dims}, .storage.fortran = size % 2};
    if (dissection_open(&dissection, &arena, "input", 1 << 20, &error) != TNSR_OK)
        abort();
    if (npy_dissect(&bytes, 0, (int64_t)size, &entry, &dissection, &error) != TNSR_OK)
        check_outcome(error.status, &error, NULL);
    struct tensor_entry listed = entry;
    if (npy_list_fields(&listed, &arena, &error) != TNSR_OK)
        abort();
    arena_free(&arena);
    return 0;
}
