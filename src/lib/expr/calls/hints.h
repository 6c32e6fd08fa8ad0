/* What to say about a name that tnsr does not know. */
#ifndef TNSR_EXPR_HINTS_H
#define TNSR_EXPR_HINTS_H

#include "base/error.h"

/* Each fills the error. `prefix` may be NULL. */
void fail_unknown_function(tnsr_error *error, const char *prefix, const char *name);
/* Adds NumPy's way, if the word is PyTorch's or has one of its own, and says whether it did. */
bool hint_other_spelling(tnsr_error *error, const char *word);

#endif
