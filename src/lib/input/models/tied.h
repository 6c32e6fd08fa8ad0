/* A model whose configuration ties its head to its embedding, and whose files may have a copy. */
#ifndef TNSR_INPUT_MODELS_TIED_H
#define TNSR_INPUT_MODELS_TIED_H

#include "input/models/model.h"

/* By the names that are usual. */
bool name_is_of_head(const char *name);
bool name_is_of_embedding(const char *name);

struct tie {
    const struct tensor_entry *head;      /* NULL where it has no such name */
    const struct tensor_entry *embedding; /* NULL unless it has just one */
    bool is_stated;                       /* by tie_word_embeddings; it then has an embedding */
    bool is_denied;
};

struct tie tie_find(const struct model *model);
/* For one that has a head. The values decide, so that a head of its own is never lost, whatever the
 * configuration says. */
tnsr_status tie_compare(const struct model *model, struct tie tie, bool *is_copy);
/* Gives it a head of that name, which is the entry. */
tnsr_status tie_add_head(struct model *model, const char *name, const struct tensor_entry *entry);

/* For diff: gives a tied side the head that only the other one has a copy of. */
tnsr_status tie_for_comparing(struct session *session, struct selection *sides[2]);
/* For --each, whose lead is the first side. `*follows` says that each head is its embedding; the
 * sides then have a head only if the lead has. Otherwise each tied one gets it. */
tnsr_status tie_for_pairing(struct session *session, struct selection ***sides, int count,
                            struct tie *lead, bool *follows);

#endif
