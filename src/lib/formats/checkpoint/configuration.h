/* A checkpoint's config.json: what it says of the weights, and how it changes with them. */
#ifndef TNSR_FORMATS_CHECKPOINT_CONFIGURATION_H
#define TNSR_FORMATS_CHECKPOINT_CONFIGURATION_H

#include "base/json.h"
#include "formats/checkpoint/checkpoint.h"

#define CONFIGURATION "config.json"
/* Where AutoGPTQ keeps its settings. */
#define QUANTISATION_FILE "quantize_config.json"

enum { CONFIGURATION_MAX_BYTES = 16 << 20 };

struct configuration {
    const char *path;
    const char *text;          /* NULL where there is no such file */
    const cJSON *json;         /* NULL unless that is an object */
    const cJSON *quantisation; /* its quantization_config, or NULL */
    bool is_of_autogptq;       /* that comes from a file of its own */
    const char *damage;        /* why it cannot be told how it is quantised, or NULL */
};

/* Sets the first three. */
tnsr_status configuration_read(struct configuration *configuration, const char *folder,
                               const char *name, struct arena *arena, tnsr_error *error);
/* Sets the checkpoint's, if that has not been done. */
tnsr_status configuration_of_checkpoint(struct checkpoint *checkpoint, struct arena *arena,
                                        tnsr_error *error);
/* That of the model's weights; f32 where it names none. */
tnsr_dtype configuration_dtype(const cJSON *json);

/* Whether they change anything but the dtype. */
bool configuration_is_changed(const struct configuration_changes *changes);
/* The text with those changes. All else stays, byte for byte. */
tnsr_status configuration_edit(const struct configuration *configuration,
                               const struct configuration_changes *changes, struct arena *arena,
                               const char **text, tnsr_error *error);

#endif
