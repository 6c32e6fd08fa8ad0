/* Small jobs on text. None depends on the locale. */
#ifndef TNSR_BASE_TEXT_H
#define TNSR_BASE_TEXT_H

#include "base/error.h"

/* Copies `text` with control characters and bytes that are not UTF-8 written as \xNN. */
char *text_escape(char *out, size_t size, const char *text);
/* The length of the UTF-8 character at `text`, or 0 where there is none. */
int text_character_length(const char *text);
bool text_is_utf8(const char *text);
/* Cuts the password and the query out of each URL in the text. */
void text_remove_secrets(char *text);

/* Appends to a NUL-ended buffer, cutting at its size. */
void text_append(char *buffer, size_t size, const char *format, ...) PRINTF_LIKE(3);
bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
/* Which of a list's words, with that mark between them, the word is; or -1. The list may be NULL.
 */
int text_find_word(const char *list, char mark, const char *word);
/* Skips blanks, and then the token if it comes next. */
bool text_accept(const char **at, const char *token);
/* As strcmp, but runs of digits compare as numbers: layer2 comes before layer10. */
int text_compare_naturally(const char *a, const char *b);
bool text_to_int(const char *text, int64_t *value);
double text_to_double(const char *text, const char **end);
/* printf's %.*e and %.*f, as the C locale prints them. */
void text_from_double(char *out, size_t size, char style, int precision, double value);

/* Finds the candidate that a misspelt word most likely meant. */
struct nearest {
    const char *word;
    const char *best;
    int distance;
};

void nearest_offer(struct nearest *nearest, const char *candidate);
/* Adds "did you mean" to the error if a candidate was close, and says whether one was. */
bool nearest_hint(const struct nearest *nearest, tnsr_error *error);

/* Finds `word` in a NULL-ended list, or fails with the choices. */
tnsr_status text_choose(const char *what, const char *word, const char *const *choices, int *index,
                        tnsr_error *error);

#endif
