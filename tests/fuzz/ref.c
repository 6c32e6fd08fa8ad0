#include "fuzz.h"

/* The input is what follows the file's name, for raw bytes, a container and a series. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char container[] =
        "\x3a\0\0\0\0\0\0\0{\"g/a\":{\"dtype\":\"U8\",\"shape\":[2,3],\"data_offsets\":[0,6]}} "
        "012345";
    char *suffix = strndup((const char *)data, size);
    load_bytes("0123456789abcdefghijklmn", 24, suffix, "from=raw");
    load_bytes(container, sizeof container - 1, suffix, NULL);
    char ref[512];
    tnsr_tensor *tensor;
    tnsr_error error;
    snprintf(ref, sizeof ref, "../named-ref/*.nc%s", suffix);
    /* Opening the series is slow, so it gets only what may name an axis. */
    if (strchr(suffix, '=') && strchr(suffix, ']') && size % 2) {
        const tnsr_status status =
            tnsr_load(&tensor, ref, (const char *[]){"threads=1", NULL}, &error);
        check_outcome(status, &error, tensor);
    }
    free(suffix);
    return 0;
}
