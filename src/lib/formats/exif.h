/* EXIF data, as JPEG and PNG files carry it. */
#ifndef TNSR_FORMATS_EXIF_H
#define TNSR_FORMATS_EXIF_H

#include "container/format.h"

/* From 1, which is upright, to 8. */
int exif_orientation(const uint8_t *data, int64_t size);
/* Gives a picture its appearance, where that is other than its values say. */
tnsr_status exif_describe(struct tensor_entry *entry, struct appearance appearance,
                          struct arena *arena, tnsr_error *error);

#endif
