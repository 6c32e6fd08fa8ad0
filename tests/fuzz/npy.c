#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    load_bytes(data, size, size % 4 ? "" : "@bf16", "from=npy");
    load_bytes(data, size, ":a", "from=npy");
    return 0;
}
