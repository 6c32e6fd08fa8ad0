/* Checkpoints: a model's tensors in one file or several, beside its configuration. */
#ifndef TNSR_FORMATS_CHECKPOINT_CHECKPOINT_H
#define TNSR_FORMATS_CHECKPOINT_CHECKPOINT_H

#include "base/table.h"
#include "io/input.h"

#define CHECKPOINT_INDEX_ENDING ".index.json"

enum { CHECKPOINT_MAX_INDEX_BYTES = 64 << 20 };

/* How the config.json of a new checkpoint differs from that of the one that it is made from. */
struct configuration_changes {
    bool drops_quantisation, unties;
    int64_t old_vocabulary, vocabulary; /* equal where that stays */
    const char *dtype;                  /* as PyTorch spells it, or NULL */
    struct names settings;              /* KEY=VALUE */
};

struct checkpoint {
    const char *folder;
    const char *base;     /* "model", of model.safetensors */
    const char *index;    /* its path; NULL where there is one file */
    struct names files;   /* within the folder, in natural order */
    struct table file_of; /* by a tensor's name, one of those */
    struct names tensors;
    bool is_split_file; /* the parts of one GGUF file, which has no side files */
    const struct configuration *configuration; /* NULL until it is needed */
    struct configuration_changes changes;
};

/* Leaves `folder` NULL where the folder, which has these names in it, is no checkpoint. */
tnsr_status checkpoint_find(struct checkpoint *checkpoint, struct arena *arena, const char *folder,
                            struct names names, tnsr_error *error);
/* The same for a file, which may be an index, or a part of a split GGUF. */
tnsr_status checkpoint_of_file(struct checkpoint *checkpoint, struct arena *arena, const char *path,
                               tnsr_error *error);
/* Whether a name in its folder is neither hidden, nor that of weights or of a side file. */
bool checkpoint_is_other_file(const struct checkpoint *checkpoint, const char *name);
/* The count of parts, where a path ends as llama.cpp names them: -00001-of-00003.gguf; else 0. */
int checkpoint_count_splits(const char *path);
/* Whether a key of GGUF's metadata only says which part a file is. */
bool checkpoint_is_split_key(const char *name);

#endif
