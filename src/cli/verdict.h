/* How tnsr diff writes down what it found: as text, a table or JSON. */
#ifndef TNSR_CLI_VERDICT_H
#define TNSR_CLI_VERDICT_H

#include "analysis/diff.h"
#include "command.h"
#include "table.h"

/* Set the first four fields. */
struct verdict {
    struct arena *arena;
    enum { VERDICT_TEXT, VERDICT_TABLE, VERDICT_JSON } form;
    bool shows_equal, has_attributes;
    bool equal;
    cJSON *document, *tensors, *groups;
    struct columns columns;
    struct words lines;
};

void verdict_start(struct verdict *verdict);
tnsr_status verdict_add(void *verdict, const struct diff_result *result, tnsr_error *error);
/* Takes the status of the comparing, and returns the command's. */
tnsr_status verdict_finish(struct verdict *verdict, tnsr_status status, tnsr_error *error);

#endif
