#include "fuzz.h"

/* The input is a region, a NUL, and an .npy file of three columns. Without a region, a row is
 * appended. A file that could be read before can be read after. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char path[] = "../patched.npy";
    static uint8_t row[3] = {1, 0, 1};
    const size_t length = strnlen((const char *)data, size), rest = length + (length < size);
    char option[512] = "append";
    tnsr_tensor *value, *before, *after;
    tnsr_error error;
    put(path, data + rest, size - rest);
    if (length > 0)
        snprintf(option, sizeof option, "region=%.*s", (int)length, (const char *)data);
    if (tnsr_tensor_wrap(&value, TNSR_U8, 2, (int64_t[]){1, 3}, row, sizeof row, "cpu", NULL, NULL,
                         NULL) != TNSR_OK)
        abort();
    const tnsr_status loaded = tnsr_load(&before, path, NULL, &error),
                      saved = tnsr_save(value, path, (const char *[]){"threads=1", option, NULL},
                                        &error);
    if (saved != TNSR_OK)
        check_outcome(saved, &error, NULL);
    if (loaded == TNSR_OK) {
        if (tnsr_load(&after, path, NULL, &error) != TNSR_OK ||
            tnsr_tensor_count(after) !=
                tnsr_tensor_count(before) + (saved == TNSR_OK && !length ? 3 : 0))
            abort();
        tnsr_tensor_free(before);
        tnsr_tensor_free(after);
    }
    tnsr_tensor_free(value);
    return 0;
}
