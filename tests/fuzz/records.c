#include "formats/npy/npy.h"
#include "fuzz.h"

/* The input is the descr of an .npy file, and its data too. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const int64_t dims[] = {2, 1};
    struct arena arena = {0};
    struct bytes bytes = bytes_of_memory((void *)data);
    struct decomposition decomposition;
    tnsr_error error;
    const struct npy_entry own = {arena_text(&arena, (const char *)data, (int64_t)size)};
    const struct tensor_entry entry = {
        .format_data = &own, .shape = {2, dims}, .storage.fortran = size % 2};
    if (decomposition_open(&decomposition, &arena, "input", 1 << 20, &error) != TNSR_OK)
        abort();
    if (npy_decompose(&bytes, 0, (int64_t)size, &entry, &decomposition, &error) != TNSR_OK)
        check_outcome(error.status, &error, NULL);
    struct tensor_entry listed = entry;
    if (npy_list_fields(&listed, &arena, &error) != TNSR_OK)
        abort();
    arena_free(&arena);
    return 0;
}
