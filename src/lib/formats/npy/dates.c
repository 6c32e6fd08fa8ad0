/* NumPy's datetime64, which is described as CF's times are: i64 with units, and NaT as its fill
 * value. */
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "expr/axes/calendar.h"
#include "formats/npy/npy.h"

/* CF has no weeks, months or years that other readers take, so those are read as days. */
static const struct unit {
    const char *code, *units;
    int days, months;
} units[] = {{"D", "days since 1970-01-01"},
             {"h", "hours since 1970-01-01"},
             {"m", "minutes since 1970-01-01"},
             {"s", "seconds since 1970-01-01"},
             {"ms", "milliseconds since 1970-01-01"},
             {"us", "microseconds since 1970-01-01"},
             {"ns", "nanoseconds since 1970-01-01"},
             {"W", "days since 1970-01-01", .days = 7},
             {"M", "days since 1970-01-01", .months = 1},
             {"Y", "days since 1970-01-01", .months = 12}};

static const struct unit *find_unit(const char *code, long *multiple)
{
    enum { LARGEST_MULTIPLE = 1000000 };
    if (!text_accept(&code, "M8["))
        return NULL;
    *multiple = *code >= '1' && *code <= '9' ? strtol(code, (char **)&code, 10) : 1;
    for (int i = 0; i < COUNT_OF(units) && *multiple <= LARGEST_MULTIPLE; i++)
        if (text_starts_with(code, units[i].code) && strcmp(code + strlen(units[i].code), "]") == 0)
            return &units[i];
    return NULL;
}

bool npy_is_datetime64(const char *code)
{
    return find_unit(code, &(long){0}) != NULL;
}

tnsr_status npy_describe_datetime64(const char *code, struct arena *arena,
                                    struct tensor_entry *entry, tnsr_error *error)
{
    static const int64_t not_a_time = NOT_A_TIME;
    long multiple = 1;
    const struct unit *unit = find_unit(code, &multiple);
    struct attributes *attributes = &entry->attributes;
    entry->dtype = TNSR_I64;
    entry->decoding.is_datetime64 = true;
    entry->decoding.counts_months = unit->months > 0;
    entry->decoding.tick = (int32_t)(multiple * max64(unit->days + unit->months, 1));
    TRY_ALLOC(attributes_set_text(attributes, arena, "units", unit->units) &&
                  attributes_set_text(attributes, arena, "calendar", "proleptic_gregorian") &&
                  attributes_set(
                      attributes, arena,
                      &(struct attribute){"_FillValue", .dtype = TNSR_I64, .numbers = &not_a_time}),
              error);
    return TNSR_OK;
}

const char *npy_datetime64_unit(const struct tensor_entry *entry)
{
    const char *own = attributes_text(&entry->attributes, "units");
    for (int i = 0; entry_is_datetime64(entry) && own && i < COUNT_OF(units); i++)
        if (strcmp(units[i].units, own) == 0)
            return units[i].code;
    return NULL;
}
