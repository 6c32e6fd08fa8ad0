/* What the parts of the PyTorch format share. A file is a pickle, and the storages that its tensors
 * are views of: members of a zip archive or, before version 1.6, runs that follow the pickle. */
#ifndef TNSR_FORMATS_TORCH_TORCH_H
#define TNSR_FORMATS_TORCH_TORCH_H

#include "container/format.h"
#include "formats/torch/pickle.h"
#include "formats/zip.h"

enum { TORCH_MAX_DEPTH = 100, TORCH_MAX_VISITS = 4000000, TORCH_MAX_ATTRIBUTES = 10000 };

struct torch_storage {
    int element_bytes;
    int64_t bytes;
    int64_t place; /* its member's index, or its offset; -1 until that is known */
};

/* A tensor's format_data. */
struct torch_entry {
    const char *key; /* of its storage, which other tensors may share */
    int64_t offset;  /* in that, in bytes */
};

struct torch_file {
    struct pickle pickle;
    struct bytes *pickle_bytes;
    struct table storages;       /* by their keys */
    struct zip_archive *archive; /* NULL for the older form */
    bool big_endian;
    int64_t code_bytes;            /* that have been read */
    const struct pickled **listed; /* by the `location` of their entries */
    struct table
        script_classes; /* by name: a table of those of its attributes that are its state */
};

/* What a stored value says. */
struct torch_stored {
    const char *key, *type;
    tnsr_dtype dtype; /* one of the right size, unless it is known */
    bool is_known;
    int64_t start; /* in elements */
};

/* tensor.c: false for a value that is no storage, and for NULL. */
bool torch_read_stored(const struct pickled *stored, struct torch_stored *out);
struct torch_storage *torch_find_storage(const struct torch_file *file, const char *key);
/* Whether the call makes a tensor of some kind. */
bool torch_is_tensor(const struct pickled *value);
/* The entry's `stored_name` is its storage's key, and `part_offset` its place in that. */
tnsr_status torch_list_tensor(struct container *container, const char *name,
                              const struct pickled *value, struct tensor_entry **entry,
                              tnsr_error *error);

/* modules.c: a module's part of its state dictionary. */
struct torch_module {
    const struct pickled
        *dictionaries[3];             /* that have its tensors and its modules; any may be NULL */
    const struct pickled *attributes; /* all of them; NULL in TorchScript */
    const struct pickled *transient;  /* a list of the buffers that are left out, or NULL */
    const struct table *state;        /* in TorchScript */
};

/* False for a value that is no module. */
bool torch_read_module(const struct torch_file *file, const struct pickled *value,
                       struct torch_module *module);
/* Whether an item of those dictionaries counts. */
bool torch_module_has(const struct torch_module *module, const char *key,
                      const struct pickled *value);
/* Notes the classes in a TorchScript archive's source file, which is `module` in Python. */
tnsr_status torch_read_classes(struct torch_file *file, const char *module, char *code,
                               struct arena *arena, tnsr_error *error);

/* list.c: the entries, by their paths through dictionaries and lists. */
tnsr_status torch_list(struct container *container, tnsr_error *error);

#endif
