/* Reads KEY=VALUE, as --attr and --meta take it. */
#ifndef TNSR_OUTPUT_METADATA_EDIT_VALUES_H
#define TNSR_OUTPUT_METADATA_EDIT_VALUES_H

#include "container/attributes.h"

struct edit {
    const char *option, *key, *value; /* the value is the file's text, where it was @FILE */
    bool is_text, has_dtype;          /* by KEY:TYPE= */
    tnsr_dtype dtype;
    bool is_narrow; /* a new number has 32 bits if it can, and true and false are bools */
};

tnsr_status edit_parse(const char *option, const char *text, struct arena *arena, struct edit *edit,
                       tnsr_error *error);
/* The attribute that it gives. `old` is the one whose type it keeps, or NULL. */
tnsr_status edit_to_attribute(const struct edit *edit, const struct attribute *old,
                              struct arena *arena, struct attribute *attribute, tnsr_error *error);

#endif
