#include <math.h>

#include "expr/axes/calendar.h"
#include "fuzz.h"

/* The input is a time's units, and then a NUL and its calendar. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = calloc(size + 2, 1);
    struct time_units units;
    memcpy(text, data, size);
    const char *calendar = text + strlen(text) + 1;
    if (time_units_parse(text, *calendar ? calendar : NULL, &units) &&
        !(isfinite(units.epoch) && time_of_year(&units, 2000) < time_of_year(&units, 2001)))
        abort();
    free(text);
    return 0;
}
