/* Splits a URL from the rest of its REF, and encodes its parts. */
#include "io/remote/url.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/text.h"
#include "tensor/shape.h"

static const char *scheme_of(const char *text)
{
    static const char *const schemes[] = {"https://", "http://", "s3://", ""};
    const char *const *scheme = schemes;
    while (strncasecmp(text, *scheme, strlen(*scheme)) != 0)
        scheme++;
    return *scheme;
}

size_t url_scheme_length(const char *text)
{
    return strlen(scheme_of(text));
}

/* An @ is common in paths, so it ends one only before a SPEC. */
static const char *end_before_spec(const char *path, const char *end, struct arena *arena)
{
    const char *at = memrchr(path, '@', (size_t)(end - path)),
               *text = at && at + 1 < end ? arena_text(arena, at + 1, end - at - 1) : NULL;
    return text && spec_parse(text, &(struct spec){0}, NULL) == TNSR_OK ? at : end;
}

/* A colon in a key begins a NAME, unless it is in a time of day, as in wrf_00:00:00,
 * or the key's extension is still to come. */
static const char *end_of_key(const char *key, extension_test *has_extension)
{
    const char *end = key + strcspn(key, ":[?");
    while (*end == ':' && !has_extension(key, (size_t)(end - key))) {
        const char *next = end + 1 + strcspn(end + 1, ":[?"), *last = end + strcspn(end, "[?");
        bool goes_on = end - key >= 2 && isdigit((unsigned char)end[-2]) &&
                       isdigit((unsigned char)end[-1]) && isdigit((unsigned char)end[1]) &&
                       isdigit((unsigned char)end[2]);
        for (const char *at = end + 1; at <= last && end[1] != '/'; at++)
            goes_on |=
                (at == last || *at == ':' || *at == '@') && has_extension(key, (size_t)(at - key));
        if (!goes_on)
            break;
        end = next;
    }
    return end;
}

tnsr_status url_split(const char *ref, extension_test *has_extension, struct arena *arena,
                      struct url_parts *parts, tnsr_error *error)
{
    /* A key is taken as it is written, so it has neither a query nor, of itself, a fragment. */
    const bool is_key = strcmp(parts->scheme = scheme_of(ref), "s3://") == 0;
    const char *authority = ref + strlen(parts->scheme),
               *path = authority + strcspn(authority, is_key ? "/:[" : "/?#"),
               *query = is_key && *path == '/' ? end_of_key(path, has_extension)
                                               : path + strcspn(path, is_key ? ":[?" : ":[?#"),
               *end = *query == '?' ? query + strcspn(query, "#") : query;
    if (*query == '[' || !*query)
        query = end = end_before_spec(path, end, arena);
    query = is_key ? end : query;
    if (*end != '#')
        parts->rest = end;
    else if (strchr(":@[", end[1]))
        parts->rest = end + 1;
    else
        parts->rest = arena_printf(arena, ":%s", end + 1);
    TRY_ALLOC(parts->rest, error);
    parts->authority = arena_text(arena, authority, path - authority);
    TRY_ALLOC(parts->authority, error);
    parts->path = arena_text(arena, path, query - path);
    TRY_ALLOC(parts->path, error);
    parts->query = arena_text(arena, query, end - query);
    TRY_ALLOC(parts->query, error);
    return TNSR_OK;
}

static bool stands_for_itself(unsigned char character, enum url_text kind)
{
    if (character <= ' ' || character >= 0x7f)
        return false;
    return kind == URL_AS_TYPED || (character == '/' && kind == URL_PATH) ||
           (character >= '0' && character <= '9') ||
           ((character | 0x20) >= 'a' && (character | 0x20) <= 'z') || strchr("-._~", character);
}

const char *url_encode(struct arena *arena, const char *text, size_t length, enum url_text kind)
{
    char *encoded = arena_alloc(arena, (int64_t)length + 1, 3), *to = encoded;
    for (size_t i = 0; encoded && i < length; i++) {
        if (stands_for_itself((unsigned char)text[i], kind))
            *to++ = text[i];
        else
            to += snprintf(to, 4, "%%%02X", (unsigned char)text[i]);
    }
    return encoded;
}

static bool accept_count(const char **at, int64_t *count)
{
    char *end;
    if (**at < '0' || **at > '9')
        return false;
    errno = 0;
    *count = strtoll(*at, &end, 10);
    *at = end;
    return errno == 0 && *count <= INT64_MAX / 4;
}

bool url_parse_range(const char *text, int64_t *first, int64_t *total)
{
    int64_t last = -1;
    *first = -1;
    if (!text_accept(&text, "bytes "))
        return false;
    if (!text_accept(&text, "*") &&
        !(accept_count(&text, first) && text_accept(&text, "-") && accept_count(&text, &last)))
        return false;
    return text_accept(&text, "/") && accept_count(&text, total) && !*text && *first <= last &&
           last < *total;
}
