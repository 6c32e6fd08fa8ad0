/* JSON, over cJSON. That keeps numbers as doubles, has no limits, and passes any byte through. Here
 * a number is its digits, a document has limits, and text can be made safe for its reader. */
#ifndef TNSR_BASE_JSON_H
#define TNSR_BASE_JSON_H

#include <cjson/cJSON.h>

#include "base/arena.h"

/* Each value costs cJSON far more memory than its text, so they are counted first. */
enum { JSON_MAX_BYTES = 64 << 20, JSON_MAX_VALUES = 2000000, JSON_MAX_NESTING = 100 };

/* Parses text of that size, which a NUL follows. Numbers become raw items that keep their digits,
 * and Python's NaN and Infinity count as such. `*json` is the caller's, and NULL for what is no
 * JSON. Only a document past the limits is an error. */
tnsr_status json_parse(const char *text, int64_t size, const char *label, struct arena *scratch,
                       cJSON **json, tnsr_error *error);
/* Fails if json_parse would refuse the text for its size. */
tnsr_status json_check_limits(const char *text, const char *label, tnsr_error *error);
/* Whether it is JSON by the standard, which has no NaN. */
bool json_is_valid(const char *text);

/* Visits the members of an object that is too large to hold as a tree, which takes ten times its
 * size. Their numbers are doubles. `*is_valid` is false where the text is no JSON object. */
typedef tnsr_status json_visitor(void *context, const char *key, const cJSON *value, tnsr_error *);
tnsr_status json_visit_members(const char *text, const char *end, json_visitor *visit,
                               void *context, bool *is_valid, tnsr_error *error);

/* Ties it to the arena. It fails for NULL, as out of memory. */
tnsr_status json_own(struct arena *arena, cJSON *json, tnsr_error *error);
/* NULL, and "", where the object lacks it or is none. */
cJSON *json_member(const cJSON *object, const char *name);
const char *json_member_text(const cJSON *object, const char *name);
/* Its own member, or else the first of that name in the objects within it. */
const cJSON *json_find_member(const cJSON *object, const char *name);
/* The end of the value that begins there, in a text that json_parse has taken. */
const char *json_skip_value(const char *at);
/* Whether it is a number with no fraction or exponent. */
bool json_is_integer(const cJSON *item);
/* Reads a number or a bool; or a string such as "NaN". False for anything else. */
bool json_read_number(const cJSON *item, long double *value);
/* Replaces a member or, without a name, appends to an array. It takes the item even if it fails. */
bool json_set(cJSON *object, const char *name, cJSON *item);

enum json_style {
    JSON_INDENTED,
    JSON_INDENTED_ASCII, /* bytes that are not UTF-8 are taken for Latin-1 */
    JSON_COMPACT,
    /* Compact, and fit for a terminal: controls are escaped, and what is not UTF-8 becomes U+FFFD.
     */
    JSON_COMPACT_SAFE,
};

/* NULL when out of memory. */
char *json_format(const cJSON *json, enum json_style style, struct arena *arena);

#endif
