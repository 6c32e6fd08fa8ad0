/* A checkpoint's side files: its configuration, tokenizer, template, licence, model card and code.
 * Whatever else lies in its folder may be private, and is never copied. */
#ifndef TNSR_FORMATS_CHECKPOINT_SIDE_FILES_H
#define TNSR_FORMATS_CHECKPOINT_SIDE_FILES_H

#include "container/format.h"
#include "formats/checkpoint/checkpoint.h"

struct outfolder;

/* By its name within its own folder. */
bool side_files_include(const char *name);
/* Sets `is_quantised`. */
tnsr_status side_files_find_quantisation(struct checkpoint *checkpoint, tnsr_error *error);
/* Copies them with their modes, and makes config.json name the dtype of the writer's weights. */
tnsr_status side_files_copy(const struct checkpoint *source, const struct writer *writer,
                            struct outfolder *to, tnsr_error *error);

#endif
