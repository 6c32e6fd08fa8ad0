#include "fuzz.h"

/* The input is the header, whose length is supplied so that mutations keep it readable. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { DATA_BYTES = 64 };
    const uint64_t length = size;
    char *file = calloc(8 + size + DATA_BYTES, 1);
    memcpy(file, &length, 8);
    memcpy(file + 8, data, size);
    load_bytes(file, 8 + size + DATA_BYTES, size % 2 ? "" : ":a", "from=safetensors");
    free(file);
    return 0;
}
