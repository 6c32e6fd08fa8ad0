#include "fuzz.h"

/* The libraries decode; what is tried here is how streams begin, end and follow each other. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    load_bytes(data, size, size % 2 ? "@12xu8[::-1]" : "[:1]", NULL);
    return 0;
}
