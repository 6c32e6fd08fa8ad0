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
/* Whether the same stored number means the same in both. */
bool cf_is_packed_alike(const struct tensor_entry *a, const struct tensor_entry *b);
/* From what the entry's values mean to what is stored for them, but for the last cast. */
struct node *cf_encode(struct graph *graph, const struct tensor_entry *entry, struct node *node);
/* Removes the attributes that are no longer true once the entry's values are decoded. */
void cf_remove_spent(const struct tensor_entry *entry, struct attributes *attributes);

#endif
