#include "fuzz.h"

/* The input is what follows the file's name, for raw bytes and for a container. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char container[] =
        "\x3a\0\0\0\0\0\0\0{\"g/a\":{\"dtype\":\"U8\",\"shape\":[2,3],\"data_offsets\":[0,6]}} "
        "012345";
    char *suffix = strndup((const char *)data, size);
    load_bytes("0123456789abcdefghijklmn", 24, suffix, "from=raw");
    load_bytes(container, sizeof container - 1, suffix, NULL);
    free(suffix);
    return 0;
}
