/* --append and --region: changing a part of a tensor that the output already has. */
#ifndef TNSR_OUTPUT_UPDATE_PATCH_H
#define TNSR_OUTPUT_UPDATE_PATCH_H

#include "output/save.h"

/* Checks the results, and readies them for the case that they are the first to be appended. */
tnsr_status patch_check_result(struct session *session, const struct target *target,
                               struct results *results);
/* Makes each result a patch of the tensor that `old` has under its name, and adds those for the
 * first axis's coordinate. `old` may be NULL; without such tensors, the results get no `basis`. */
tnsr_status patch_prepare(struct session *session, const struct target *target,
                          struct results *results, struct container *old, bool *in_place);

/* The rest is what patch.c shares with append.c and append_coordinate.c. */
struct patch {
    struct session *session;
    const struct target *target;
    const struct format *format;
    struct container *container;
    struct selection *old;
    const char *label;
    bool in_place;
};

/* Sets the patch's `old` and `label`. `*old` stays NULL where there is no such tensor. */
tnsr_status patch_find_old(struct patch *p, const char *name, const struct tensor_entry **old);
/* The result's values as the old tensor stores them. */
struct node *patch_store_like(const struct patch *p, const struct tensor_entry *old,
                              const struct result *result);
tnsr_status patch_take_aligned(struct session *session, struct result *result,
                               struct node *aligned);
/* The coordinates that the entry has in common with the node, from its axis `first` on, must agree.
 */
tnsr_status patch_check_axes(const struct patch *p, const struct tensor_entry *entry,
                             const struct node *node, int first);
/* The result becomes the old tensor in the shape of `place`, which says where the value goes. A
 * value of a wider dtype makes all of the tensor so. */
tnsr_status patch_make(struct patch *p, struct result *result, const struct tensor_entry *old,
                       struct node *value, struct box place);
/* The same, for rows that go after the first `start`. */
tnsr_status patch_make_at(struct patch *p, struct result *result, const struct tensor_entry *old,
                          struct node *value, int64_t start);

/* append.c */
tnsr_status append_check_results(struct session *session, const struct target *target,
                                 struct results *results);
tnsr_status append_one(struct patch *p, struct results *results, const struct tensor_entry *old);
/* It leaves the results as they are where the file has none of them. */
tnsr_status append_several(struct patch *p, struct results *results);
/* append_coordinate.c: adds patches for the coordinate of the old tensor's first axis, and for its
 * bounds, from those that the result has. */
tnsr_status append_extend_coordinate(struct patch *p, struct results *results,
                                     const struct tensor_entry *old, const struct tensor_entry *own,
                                     int64_t start);

#endif
