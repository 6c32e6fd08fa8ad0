/* Libraries that are opened on first use, because linking them would slow every start. */
#ifndef TNSR_BASE_DYNLIB_H
#define TNSR_BASE_DYNLIB_H

#include "base/error.h"

/* From one list of names, these make a struct of function pointers and the matching strings. */
#define DYNLIB_POINTER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
#define DYNLIB_NAME(name) #name,

/* Fills `pointers`, one for each of the NULL-ended `names`. The library stays loaded. */
bool dynlib_load(const char *file, const char *const *names, void *pointers);

/* One that a format needs. Set the first four fields. */
struct dynlib {
    const char *files[3]; /* the versions that will do, newest first */
    const char *package;  /* Debian's */
    const char *const *names;
    void *pointers;
    bool is_loaded;
};

/* Loads it at the first call, or fails naming the package. Any thread may call it. */
tnsr_status dynlib_need(struct dynlib *library, const char *label, tnsr_error *error);

#endif
