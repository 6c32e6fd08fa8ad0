/* Checkpoints: a model's tensors in one file or several, beside its configuration. */
#ifndef TNSR_STORE_CHECKPOINT_H
#define TNSR_STORE_CHECKPOINT_H

#include "base/table.h"
#include "store/input.h"

#define CHECKPOINT_INDEX_ENDING ".index.json"

enum { CHECKPOINT_MAX_INDEX_BYTES = 64 << 20 };

struct checkpoint {
    const char *folder;
    const char *base;     /* "model", of model.safetensors */
    const char *index;    /* its path; NULL where there is one file */
    struct names files;   /* within the folder, in natural order */
    struct table file_of; /* by a tensor's name, one of those */
    struct names tensors;
};

/* Leaves `folder` NULL where the folder, which has these names in it, is no checkpoint. */
tnsr_status checkpoint_find(struct checkpoint *checkpoint, struct arena *arena, const char *folder,
                            struct names names, tnsr_error *error);
/* The same for a file, which may be an index. */
tnsr_status checkpoint_of_index(struct checkpoint *checkpoint, struct arena *arena,
                                const char *path, tnsr_error *error);
/* Whether a file of that name is one that a new checkpoint gets a copy of. */
bool checkpoint_keeps_file(const struct checkpoint *checkpoint, const char *name);

void names_sort_naturally(struct names names);
/* For a path that a file gives, which should be one within its own folder. */
bool path_leaves_folder(const char *path);

#endif
