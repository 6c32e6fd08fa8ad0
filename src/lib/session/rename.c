/* Parses and applies one --rename, by POSIX's regular expressions. */
#include "session/rename.h"

#include <ctype.h>
#include <regex.h>
#include <string.h>

#include "base/sizes.h"

enum { GROUPS = 10, LONGEST_NAME = 1 << 16 };

struct renaming {
    regex_t pattern;
    const char *replacement;
    bool is_global;
};

/* Ends the part at its delimiter, and returns the next; NULL where it has none. */
static char *cut_part(char *part, char delimiter, const char *special)
{
    char *to = part;
    for (; *part && *part != delimiter; *to++ = *part++) {
        if (*part != '\\' || !part[1])
            continue;
        if (part[1] != delimiter || strchr(special, delimiter))
            *to++ = *part;
        part++;
    }
    char *next = *part ? part + 1 : NULL;
    *to = '\0';
    return next;
}

static void free_pattern(void *pattern)
{
    regfree(pattern);
}

/* The character after the s is the delimiter. The flags may be g and I. */
tnsr_status renaming_parse(struct renaming **out, struct arena *arena, const char *text,
                           tnsr_error *error)
{
    struct renaming *renaming = *out = ARENA_NEW(arena, struct renaming, 1);
    char *copy = arena_printf(arena, "%s", text), reason[200];
    TRY_ALLOC(renaming && copy, error);
    char *replacement =
        text[0] == 's' && text[1] && text[1] != '\\' ? cut_part(copy + 2, text[1], ".*+?^$") : NULL;
    const char *flags = replacement ? cut_part(replacement, text[1], "&") : NULL;
    if (!flags || !copy[2] || flags[strspn(flags, "gI")])
        return fail_usage(error, "--rename: '%s' is not of the form s/ERE/TEXT/ or s/ERE/TEXT/g",
                          text);
    const int failure =
        regcomp(&renaming->pattern, copy + 2, REG_EXTENDED | (strchr(flags, 'I') ? REG_ICASE : 0));
    if (failure) {
        regerror(failure, &renaming->pattern, reason, sizeof reason);
        return fail_usage(error, "--rename: '%s': %s", text, reason);
    }
    TRY(arena_defer(arena, free_pattern, &renaming->pattern, error));
    renaming->replacement = replacement;
    renaming->is_global = strchr(flags, 'g') != NULL;
    for (const char *at = replacement; (at = strchr(at, '\\')); at += 2)
        if (!at[1] || isalpha((unsigned char)at[1]) ||
            (isdigit((unsigned char)at[1]) && (size_t)(at[1] - '0') > renaming->pattern.re_nsub))
            return fail_usage(error, "--rename: '%s': \\%.1s stands for no group of the pattern",
                              text, at + 1);
    return TNSR_OK;
}

struct output {
    int64_t length;
    char text[LONGEST_NAME];
};

static void put(struct output *out, const char *text, int64_t length)
{
    if (out->length + length <= LONGEST_NAME)
        copy_bytes(out->text + out->length, text, length);
    out->length += length;
}

static void put_replacement(struct output *out, const char *replacement, const char *name,
                            const regmatch_t *groups)
{
    for (const char *at = replacement; *at; at++) {
        const bool is_escaped = *at == '\\' && *++at;
        int group;
        if (is_escaped)
            group = isdigit((unsigned char)*at) ? *at - '0' : -1;
        else if (*at == '&')
            group = 0;
        else
            group = -1;
        if (group < 0)
            put(out, at, 1);
        else if (groups[group].rm_so >= 0)
            put(out, name + groups[group].rm_so, groups[group].rm_eo - groups[group].rm_so);
    }
}

int64_t renaming_match(const struct renaming *renaming, const char *name)
{
    regmatch_t match;
    return regexec(&renaming->pattern, name, 1, &match, 0) == 0 ? match.rm_eo - match.rm_so : -1;
}

tnsr_status renaming_apply(const struct renaming *renaming, struct arena *arena, const char **name,
                           tnsr_error *error)
{
    const regoff_t length = (regoff_t)strlen(*name);
    struct output out;
    regoff_t done = -1; /* where the last match ended */
    out.length = 0;
    for (regoff_t from = 0; from <= length && (done < 0 || renaming->is_global);) {
        regmatch_t groups[GROUPS] = {{from, length}};
        if (regexec(&renaming->pattern, *name, GROUPS, groups, REG_STARTEND) != 0)
            break;
        from = groups[0].rm_eo + (groups[0].rm_eo == groups[0].rm_so);
        /* An empty match counts only where none has just ended. */
        if (groups[0].rm_eo == done)
            continue;
        put(&out, *name + max64(done, 0), groups[0].rm_so - max64(done, 0));
        put_replacement(&out, renaming->replacement, *name, groups);
        done = groups[0].rm_eo;
    }
    if (done < 0)
        return TNSR_OK;
    put(&out, *name + done, length - done);
    if (out.length > LONGEST_NAME)
        return fail_usage(error, "--rename: a name would be longer than the limit of %d bytes",
                          LONGEST_NAME);
    *name = arena_text(arena, out.text, out.length);
    TRY_ALLOC(*name, error);
    return TNSR_OK;
}
