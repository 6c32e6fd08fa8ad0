/* REFs: FILE[:NAME][@SPEC][[SLICE]] */
#ifndef TNSR_STORE_REF_H
#define TNSR_STORE_REF_H

#include "store/format.h"

struct ref {
    const char *file;
    const char *name; /* NULL where there is none, as for the parts below */
    const char *spec;
    const char *slice; /* with its brackets */
    bool is_folder;    /* of an output */
};

/* The length of the longest existing FILE, or of the URL's name, that starts the text; 0 where
 * there is none. */
size_t ref_file_length(const char *text);
/* The same for a folder, which is tried last. */
size_t ref_folder_length(const char *text);
/* Whether it begins as a URL does, and is no local path such as s3:/bucket/key. */
bool ref_is_url(const char *text);
/* That of a FILE which has * or ? in it, or else 0. */
size_t ref_pattern_length(const char *text);
/* Whether an = is part of a REF: it is in a slice, in a pattern or in that pattern's folder. */
bool ref_holds(const char *text, const char *equals);
/* Since a NAME may hold any character, there are up to three readings, the most literal first. */
tnsr_status ref_parse(const char *text, size_t file_length, struct arena *arena,
                      struct ref readings[3], int *count, tnsr_error *error);
/* Words the error for a REF whose FILE does not exist. */
tnsr_status ref_fail_missing(const char *text, tnsr_error *error);
/* `*format` is what --to names, or NULL; it is then set from the extension, unless
 * the output is a folder. */
tnsr_status ref_parse_output(const char *text, struct arena *arena, struct ref *ref,
                             const struct format **format, tnsr_error *error);

#endif
