/* REFs: FILE[:NAME][@SPEC][[SLICE]] */
#ifndef TNSR_FORMATS_REF_H
#define TNSR_FORMATS_REF_H

#include "container/format.h"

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
/* The same for a folder. */
size_t ref_folder_length(const char *text);

/* That of a FILE which has * or ? in it, or else 0. */
size_t ref_pattern_length(const char *text);
/* That of the first of those three that starts the text. */
size_t ref_source_length(const char *text);
/* That of NAME in NAME=OPERAND, or 0. Text is a URL, else an existing file, else NAME=, else a
 * folder or a pattern. A NAME has no [, * or ?, and does not begin with ./ or ../. */
size_t ref_name_length(const char *text);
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
