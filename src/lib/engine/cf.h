/* The CF conventions, by which netCDF files pack their values and mark missing ones. */
#ifndef TNSR_ENGINE_CF_H
#define TNSR_ENGINE_CF_H

#include "expr/graph.h"
#include "store/format.h"

bool cf_is_encoded(const struct tensor_entry *entry);
struct node *cf_decode(struct graph *graph, const struct tensor_entry *entry, struct node *stored);
/* Whether an attribute of that name is no longer true of the decoded values. */
bool cf_is_spent(const char *name);

#endif
