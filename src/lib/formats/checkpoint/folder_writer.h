/* Writing a folder: a checkpoint, or a file for each tensor. */
#ifndef TNSR_FORMATS_CHECKPOINT_FOLDER_WRITER_H
#define TNSR_FORMATS_CHECKPOINT_FOLDER_WRITER_H

#include "base/outfolder.h"
#include "container/format.h"
#include "formats/checkpoint/checkpoint.h"

struct folder_output {
    struct outfolder *files;
    const struct format *format;     /* of each file */
    const struct checkpoint *source; /* NULL unless the first input is a checkpoint */
    struct names settings;           /* for its config.json: KEY=VALUE */
    int64_t max_file_size;
};

extern const struct format format_of_folders;

#endif
