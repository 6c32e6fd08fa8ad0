/* Libraries that are opened on first use, because linking them would slow every start. */
#ifndef TNSR_BASE_DYNLIB_H
#define TNSR_BASE_DYNLIB_H

#include <stdbool.h>

/* From one list of names, these make a struct of function pointers and the matching strings. */
#define DYNLIB_POINTER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
#define DYNLIB_NAME(name) #name,

/* Fills `pointers`, one for each of the NULL-ended `names`. The library stays loaded. */
bool dynlib_load(const char *file, const char *const *names, void *pointers);

#endif
