/* Splits the text of a REF into its FILE, NAME, SPEC and SLICE. */
#include "formats/ref.h"

#include <errno.h>
#include <limits.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/formats.h"
#include "io/remote/remote.h"

static bool ends_file(char character)
{
    return character == '\0' || strchr(":@[", character);
}

static size_t existing_length(const char *text, bool of_folder)
{
    char path[PATH_MAX];
    for (size_t length = strnlen(text, sizeof path - 1); length > 0; length--) {
        if (!ends_file(text[length]))
            continue;
        struct location_status status;
        memcpy(path, text, length);
        path[length] = '\0';
        if (!location_is_remote(path) && location_look(path, &status) &&
            (status.kind == LOCATION_FOLDER) == of_folder)
            return length;
    }
    return 0;
}

size_t ref_file_length(const char *text)
{
    const size_t length = remote_name_length(text);
    return length ? length : existing_length(text, false);
}

size_t ref_folder_length(const char *text)
{
    return existing_length(text, true);
}

size_t ref_pattern_length(const char *text)
{
    const size_t length = strcspn(text, ":@[");
    return strcspn(text, "*?") < length ? length : 0;
}

size_t ref_source_length(const char *text)
{
    size_t length = ref_file_length(text);
    if (length == 0)
        length = ref_folder_length(text);
    return length ? length : ref_pattern_length(text);
}

size_t ref_name_length(const char *text)
{
    const size_t length = strcspn(text, "=[*?");
    const bool is_path =
        text[0] == '/' || text_starts_with(text, "./") || text_starts_with(text, "../");
    if (text[length] != '=' || url_scheme_length(text) || ref_file_length(text) > 0)
        return 0;
    /* No ./ can be put before an absolute path, so that is a NAME only before a file. */
    return is_path && !(text[0] == '/' && ref_file_length(text + length + 1) > 0) ? 0 : length;
}

tnsr_status ref_fail_missing(const char *text, tnsr_error *error)
{
    size_t length = strlen(text);
    for (size_t end = length; end > 0; end--)
        if (ends_file(text[end]) && format_of_extension(text, end))
            length = end;
    char path[PATH_MAX] = "";
    copy_bytes(path, text, min64((int64_t)length, PATH_MAX - 1));
    if (location_look(path, &(struct location_status){0}))
        errno = ENOENT;
    return fail_errno(error, path[0] ? path : "''");
}

/* Where the run of bracketed groups that ends the text begins; `length` if there is none. */
static size_t find_slice(const char *text, size_t length)
{
    size_t start = length;
    int depth = 0;
    for (size_t i = length; i > 0 && (depth > 0 || text[i - 1] == ']'); i--) {
        depth += (text[i - 1] == ']') - (text[i - 1] == '[');
        if (depth == 0)
            start = i - 1;
    }
    return start;
}

static bool copy_part(struct arena *arena, const char *from, const char *to, const char **part)
{
    *part = to > from ? arena_text(arena, from, to - from) : NULL;
    return to <= from || *part;
}

tnsr_status ref_parse(const char *text, size_t file_length, struct arena *arena,
                      struct ref readings[3], int *count, tnsr_error *error)
{
    const char *file = arena_text(arena, text, (int64_t)file_length);
    TRY_ALLOC(file, error);
    const char *rest = text + file_length, *end = rest + strlen(rest);
    const char *slice = rest + find_slice(rest, strlen(rest));
    const char *at = memrchr(rest, '@', (size_t)(slice - rest));
    const char *name_ends[] = {end, slice, at ? at : slice};
    *count = 0;
    for (int i = 0; i < 3; i++) {
        const char *name_end = name_ends[i];
        if ((i > 0 && name_end == name_ends[i - 1]) || (*rest != ':' && name_end != rest))
            continue;
        struct ref *ref = &readings[(*count)++];
        ref->file = file;
        TRY_ALLOC(copy_part(arena, rest + 1, name_end, &ref->name) &&
                      copy_part(arena, name_end + 1, slice, &ref->spec) &&
                      copy_part(arena, i > 0 ? slice : end, end, &ref->slice),
                  error);
    }
    if (*count == 0)
        return fail_usage(error, "%s: '%s' is not of the form [:NAME][@SPEC][[SLICE]]", text, rest);
    return TNSR_OK;
}

/* The format of the first known extension that a colon or the end follows. A format that is a
 * folder may have a slash between. */
static const struct format *find_extension(const char *text, size_t *length)
{
    for (*length = 0; text[*length];) {
        ++*length;
        if (text[*length] != ':' && text[*length] != '\0')
            continue;
        const bool has_slash = text[*length - 1] == '/';
        const struct format *named = format_of_extension(text, *length - has_slash);
        if (named && (!has_slash || format_is_folder(named)))
            return named;
    }
    return NULL;
}

tnsr_status ref_parse_output(const char *text, struct arena *arena, struct ref *ref,
                             const struct format **format, tnsr_error *error)
{
    size_t length;
    if (url_scheme_length(text))
        return with_hint(fail_usage(error, "%s: tnsr reads URLs, but does not write them", text),
                         error, "write a local file, and upload that");
    const struct format *named = find_extension(text, &length);
    const char *in_folder = strstr(text, "/:");
    if (in_folder && in_folder + 1 < text + length) {
        length = (size_t)(in_folder + 1 - text);
        named = NULL;
    } else if (!named && *format && (*format)->is_container)
        length = strcspn(text, ":");
    if (length == 0)
        return fail_usage(error, "-o: the file name is empty");
    *ref = (struct ref){.name = text[length] && text[length + 1] ? text + length + 1 : NULL};
    ref->file = arena_text(arena, text, (int64_t)length);
    TRY_ALLOC(ref->file, error);
    if (!*format)
        *format = named;
    if (*format && format_is_folder((*format)))
        return location_of(ref->file)->list
                   ? TNSR_OK
                   : fail_usage(error, "-o: %s is a folder, and needs a name", (*format)->title);
    if (*format && !(*format)->create_store)
        return fail_usage(error, "%s: tnsr can read %s, but not write one", text, (*format)->title);
    ref->is_folder = text_ends_with(ref->file, "/");
    if (ref->is_folder)
        return TNSR_OK;
    /* Devices and pipes have no extension, and get what standard output does. */
    struct location_status status;
    if (location_look(ref->file, &status) && status.kind == LOCATION_FOLDER)
        return with_hint(fail_data(error, "%s: Is a directory", ref->file), error,
                         "to write a folder, end its name in a slash");
    if (!*format && !text_starts_with(text, "/dev/shm/") &&
        (text_starts_with(text, "/dev/") ||
         (location_look(text, &status) && status.kind != LOCATION_FILE)))
        *format = format_of_pipes;
    if (!*format) {
        error_set(error, TNSR_ERROR_USAGE, "%s: the extension does not name a format", text);
        error_hint(error, "for a folder, end it in a slash: -o %s/", text);
        error_hint(error, "for a file, end it in %s, or give --to", formats_written(false).text);
        return TNSR_ERROR_USAGE;
    }
    if (ref->name && !(*format)->is_container)
        return fail_usage(error, "%s: %s holds one tensor, which has no name", text,
                          (*format)->title);
    return TNSR_OK;
}
