/* The CF conventions, by which netCDF files pack their values and mark missing ones. Where they are
 * open to two readings, netCDF4-python's is taken. */
#ifndef TNSR_ENGINE_CF_H
#define TNSR_ENGINE_CF_H

#include "expr/graph.h"
#include "store/format.h"

/* The first attribute by which decoding would change a value, or NULL. */
const char *cf_changing_attribute(const struct tensor_entry *entry);
/* Warns, under `label`, of attributes that it must ignore. */
struct node *cf_decode(struct graph *graph, const struct tensor_entry *entry, struct node *stored,
                       const char *label, const struct notifier *notifier);
/* Whether an attribute of that name is no longer true of the decoded values. */
bool cf_is_spent(const struct tensor_entry *entry, const char *name);

#endif
