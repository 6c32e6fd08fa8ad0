/* How a function reports failure: it returns a status and fills the caller's error. */
#ifndef TNSR_BASE_ERROR_H
#define TNSR_BASE_ERROR_H

#include <string.h>

#include "tnsr.h"

#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))

#define TRY(call)                        \
    do {                                 \
        const tnsr_status try_ = (call); \
        if (try_ != TNSR_OK)             \
            return try_;                 \
    } while (0)

void error_set(tnsr_error *error, tnsr_status status, const char *format, ...) PRINTF_LIKE(3);
void error_hint(tnsr_error *error, const char *format, ...) PRINTF_LIKE(2);
/* Puts "what: " before the message. */
void error_prefix(tnsr_error *error, const char *what);

/* Macros, so that static analysis sees which status comes back. */
#define fail(error, status, ...) (error_set(error, status, __VA_ARGS__), (tnsr_status)(status))
#define fail_usage(error, ...) fail(error, TNSR_ERROR_USAGE, __VA_ARGS__)
#define fail_data(error, ...) fail(error, TNSR_ERROR_DATA, __VA_ARGS__)
#define fail_device(error, ...) fail(error, TNSR_ERROR_DEVICE, __VA_ARGS__)
#define fail_memory(error) fail_data(error, "out of memory")
#define fail_errno(error, what) fail_data(error, "%s: %m", what)

/* Returns from the caller when an allocation failed. */
#define TRY_ALLOC(pointer, error)      \
    do {                               \
        if (!(pointer))                \
            return fail_memory(error); \
    } while (0)

/* Adds a hint to a failure that was just made: `return with_hint(fail(...), error, ...)`. */
#define with_hint(failure, error, ...)         \
    __extension__({                            \
        const tnsr_status hinted_ = (failure); \
        error_hint(error, __VA_ARGS__);        \
        hinted_;                               \
    })

typedef void line_printer(void *user, const char *line);

/* Where the library's warnings and notes go; it never prints them itself. */
struct notifier {
    line_printer *print;
    void *user;
    bool verbose;
    bool has_warned; /* it serves a second reading, whose warnings were given at the first */
};

void notify(const struct notifier *notifier, const char *format, ...) PRINTF_LIKE(2);
#define notify_verbose(notifier, ...) \
    ((notifier)->verbose ? notify(notifier, __VA_ARGS__) : (void)0)

#endif
