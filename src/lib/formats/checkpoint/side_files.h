/* A checkpoint's side files: its configuration, tokenizer, template, licence, model card and code.
 * Whatever else lies in its folder may be private, and is never copied. */
#ifndef TNSR_FORMATS_CHECKPOINT_SIDE_FILES_H
#define TNSR_FORMATS_CHECKPOINT_SIDE_FILES_H

#include "container/format.h"
#include "formats/checkpoint/checkpoint.h"

/* By its name within its own folder. */
bool side_files_include(const char *name);
/* Copies those of the writer's source with their modes, and makes config.json true of its weights.
 */
tnsr_status side_files_copy(const struct writer *writer, tnsr_error *error);
/* Fails unless the folder is a checkpoint that holds only weights, an index and side files. */
tnsr_status side_files_are_all(const char *folder, struct arena *arena, tnsr_error *error);
/* Fails now if config.json could not be changed as the writer will ask. */
tnsr_status side_files_check(const struct writer *writer, tnsr_error *error);

#endif
