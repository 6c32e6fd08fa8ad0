/* From the text of a REF to the entries that it names, and from an entry to a node. */
#ifndef TNSR_INPUT_SELECTION_H
#define TNSR_INPUT_SELECTION_H

#include "formats/ref.h"
#include "input/input_file.h"

/* What a REF names: one entry, or those of a group or a whole file. It lasts as long as the
 * session. */
struct selection {
    struct selection *next;
    struct ref ref;
    struct input_file *file;
    struct tensor_entry **entries;
    int count;
    const struct group *groups;
    int group_count;
    struct folder *folder;   /* NULL unless the entries are those of a folder's files */
    struct series *series;   /* NULL unless FILE is a pattern */
    struct table axis_names; /* all that its entries have */
    bool is_rest;            /* its entries are written unchanged */
    bool is_verbatim;        /* --cf does not apply */
    bool is_whole;           /* a container or a group, however many it holds */
    const char *only_name;   /* of the tensor that selection_single chose */
};

/* A tensor of an input. */
struct tensor_ref {
    struct selection *selection;
    const struct tensor_entry *entry;
    bool is_copy; /* without --cf, its stored values are taken, and their description with them */
};

/* What a folder lists: an entry of one of its files, under the name that it has in the folder. */
struct folder_entry {
    struct tensor_entry entry;
    const struct tensor_entry *own;
    struct input_file *file;
};

static inline struct input_file *tensor_ref_file(struct tensor_ref tensor)
{
    return tensor.selection->folder && tensor.entry
               ? ((const struct folder_entry *)tensor.entry)->file
               : tensor.selection->file;
}

/* The entry as that file knows it. */
static inline const struct tensor_entry *tensor_ref_own_entry(struct tensor_ref tensor)
{
    return tensor.selection->folder ? ((const struct folder_entry *)tensor.entry)->own
                                    : tensor.entry;
}

/* Its folder if that is a checkpoint, or the first of a pattern of them; else NULL. */
struct folder *selection_checkpoint(const struct selection *selection);

/* FILE:NAME */
const char *tensor_ref_label(struct tensor_ref tensor, struct arena *arena);
/* Makes it a copy whose opaque bytes have that dtype. */
tnsr_status tensor_ref_as_dtype(struct tensor_ref *tensor, tnsr_dtype dtype, struct arena *arena,
                                tnsr_error *error);
/* Fails, saying why the entry is unsupported. */
tnsr_status tensor_ref_refuse(struct tensor_ref tensor, tnsr_error *error);

/* The file is held until `holder` ends. */
tnsr_status selection_open(struct session *session, const char *text, struct arena *holder,
                           struct selection **selection);
/* The same, held for the session. But where NAME has {} in it, that is put into `*pattern`, and
 * the whole file is selected. */
tnsr_status selection_open_pattern(struct session *session, const char *text,
                                   struct selection **selection, const char **pattern);
/* For one file of a series, which is opened for the session. Nothing is selected yet. */
tnsr_status selection_open_in(struct session *session, const char *path, const struct spec *spec,
                              struct selection **selection);
/* Selects all the entries of such a one, whatever --drop says. */
tnsr_status selection_take_all(struct selection *selection, tnsr_error *error);
/* Takes out what --drop names, from a whole container or group. */
tnsr_status selection_apply_drops(struct session *session, struct selection *selection);
/* The tensor that the REF names, or the only one of its file, but for coordinates. */
tnsr_status selection_single(struct session *session, struct selection *selection,
                             struct tensor_ref *tensor);
/* The tensor that a REF stood for. Its entry is NULL unless it stood for one. */
struct tensor_ref selection_chosen(struct selection *selection);
/* The entry of that name in the tensor's group, or in one above; NULL if there is none. */
tnsr_status selection_find_beside(struct session *session, struct tensor_ref user, const char *name,
                                  const struct tensor_entry **found);
/* For an entry that is unsupported: warns that it is left out, or fails where it may not be. */
tnsr_status selection_skip(struct session *session, struct tensor_ref tensor);
/* Splits NAME=OPERAND, unless the text is an existing path. `*name` is NULL where there is none. */
tnsr_status operand_split_name(struct session *session, const char *text, const char **name,
                               const char **operand);

/* source.c: an entry as a node, with the REF's slice applied, and decoded unless it is to be
 * copied. */
struct node *source_node(struct session *session, struct tensor_ref tensor);
/* The same in its two steps. */
struct node *source_stored(struct session *session, struct tensor_ref tensor);
struct node *source_decode(struct session *session, struct tensor_ref tensor, struct node *stored);
bool source_decodes(const struct session *session, struct tensor_ref tensor);
/* Whether the entry holds longitudes, or their bounds, which the REF's slice moved in the node. */
bool source_is_shifted(struct tensor_ref tensor, const struct node *node);
/* For an entry of any kind: the flat positions of the elements that the REF's slice takes. */
struct node *source_positions(struct session *session, struct tensor_ref tensor);
/* The same for every REF to one tensor. */
uint64_t source_digest(struct tensor_ref tensor);
/* Takes apart an entry that is no tensor, in the scope's arena. */
tnsr_status tensor_ref_decompose(struct session *session, struct tensor_ref tensor,
                                 struct decomposition *d);
/* Whether that node would be just the entry's store, which source_read_whole can then read. */
bool source_is_as_stored(const struct session *session, struct tensor_ref tensor);
tnsr_status source_read_whole(struct session *session, struct tensor_ref tensor, void *to);
/* The same for a REF that must name one tensor. Its file may be closed until it is read. `tensor`
 * may be NULL. */
struct node *source_of_ref(struct session *session, const char *text, struct tensor_ref *tensor);
/* Its first step. */
struct node *source_stored_of_ref(struct session *session, const char *text,
                                  struct tensor_ref *tensor);
/* Whether it is a number or a list, and no file. */
bool source_is_literal(const char *text);
/* A REF, or else a number or a list. */
struct node *source_of_operand(struct session *session, const char *text);

#endif
