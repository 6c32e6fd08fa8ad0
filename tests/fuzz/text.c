#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const formats[] = {"from=csv", "from=tsv", "from=txt", "from=json"};
    for (size_t i = 0; i < 4; i++)
        load_bytes(data, size, size % 4 == i ? "@u64" : "", formats[i]);
    load_bytes(data, size, size % 2 ? ":b" : ":b,a,b", formats[size % 3]);
    load_bytes(data, size, size % 2 ? ":b" : ":b,a", "from=jsonl");
    try_bytes(data, size, "json");
    return try_bytes(data, size, "jsonl");
}
