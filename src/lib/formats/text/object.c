/* A JSON object as a container: each member is a tensor, and an object or a list of objects within
 * is a group. This only finds where the members lie; json.c or records.c reads each. */
#include <cjson/cJSON.h>
#include <inttypes.h>

#include "base/sizes.h"
#include "base/text.h"
#include "container/decomposition.h"
#include "formats/text/records.h"
#include "io/cursor.h"

enum { LONGEST_KEY = 4096, DEEPEST_OBJECT = 32 };

struct walk {
    struct cursor c;
    struct container *container;
    int64_t line; /* the lines before the cursor */
};

static int next_byte(struct walk *w)
{
    const int byte = (int)cursor_integer(&w->c, 1);
    w->line += byte == '\n';
    return byte;
}

/* The next byte that is no blank, which is left to be read; 0 at the end. */
static int peek(struct walk *w)
{
    int byte = ' ';
    while (byte && strchr(" \t\r\n", byte))
        byte = w->c.position < w->c.end ? next_byte(w) : 0;
    w->c.position -= byte != 0;
    return byte;
}

static void skip_string(struct walk *w)
{
    for (int byte; (byte = next_byte(w)) != '"' && w->c.status == TNSR_OK;)
        if (byte == '\\')
            next_byte(w);
}

/* Returns whether it has a number outside quotes, and no object. */
static bool skip_value(struct walk *w)
{
    bool has_number = false, has_object = false;
    for (int64_t depth = 0; w->c.status == TNSR_OK;) {
        const int byte = next_byte(w);
        if (depth == 0 && (byte == ',' || byte == '}'))
            break;
        if (byte == '"')
            skip_string(w);
        depth += (byte == '[' || byte == '{') - (byte == ']' || byte == '}');
        has_number |= byte >= '0' && byte <= '9';
        has_object |= byte == '{';
    }
    w->c.position--;
    return has_number && !has_object;
}

static tnsr_status read_key(struct walk *w, const char *group, const char **name)
{
    char text[LONGEST_KEY + 1] = "";
    if (peek(w) != '"')
        return cursor_fail(&w->c, "line %" PRId64 ": a name in quotes is missing", w->line + 1);
    const int64_t start = w->c.position++;
    skip_string(w);
    const int64_t length = w->c.position - start;
    TRY(cursor_limit(&w->c, length, LONGEST_KEY, "bytes in a name"));
    w->c.position = start;
    TRY(cursor_read(&w->c, text, length));
    cJSON *key = cJSON_Parse(text);
    const bool is_sound = key && *key->valuestring && peek(w) == ':';
    *name = is_sound ? arena_printf(w->container->arena, "%s%s%s", group, *group ? "/" : "",
                                    key->valuestring)
                     : NULL;
    cJSON_Delete(key);
    w->c.position++;
    return is_sound
               ? cursor_check_memory(&w->c, *name)
               : cursor_fail(&w->c, "line %" PRId64 ": a name is empty, or has no ':' after it",
                             w->line + 1);
}

static bool is_at_records(struct walk *w)
{
    const int64_t position = w->c.position, line = w->line;
    const bool is_there = peek(w) == '[' && w->c.position++ >= 0 && peek(w) == '{';
    w->c.position = position;
    w->line = line;
    return is_there;
}

/* One that has numbers but is no tensor may not be passed over, as a string may. */
static tnsr_status list_member(struct walk *w, const char *name)
{
    struct container *container = w->container;
    struct text_source *source = ((struct text_file *)container->state)->source;
    struct text_reading *reading;
    struct tensor_entry *entry;
    tnsr_error cause = {0};
    source->start = w->c.position;
    source->lines_before = w->line;
    const bool has_records = is_at_records(w), has_numbers = skip_value(w);
    TRY(w->c.status);
    source->size = w->c.position;
    if (has_records)
        return records_list(container, name, true, w->c.error);
    TRY(container_add(container, name, &entry, w->c.error));
    if (text_find_reading(container, name, &reading, &cause) == TNSR_OK) {
        *entry = *reading->entry;
    } else {
        TRY(entry_refuse(entry, container->arena, w->c.error, "%s",
                         has_numbers ? cause.message : "text, or a list of objects"));
        entry->unsupported.is_fault = has_numbers;
        entry->unsupported.is_native = true;
    }
    entry->location = source->start;
    entry->storage.bytes = source->size - source->start;
    return TNSR_OK;
}

static tnsr_status list_object(struct walk *w, const char *group, int depth)
{
    TRY(cursor_limit(&w->c, depth, DEEPEST_OBJECT, "levels of objects"));
    w->c.position++;
    for (bool has_more = peek(w) != '}'; has_more; w->c.position += has_more) {
        const char *name = "";
        TRY(read_key(w, group, &name));
        TRY(peek(w) == '{' ? list_object(w, name, depth + 1) : list_member(w, name));
        has_more = peek(w) == ',';
    }
    if (peek(w) != '}')
        return cursor_fail(&w->c, "line %" PRId64 ": ',' or '}' is missing", w->line + 1);
    w->c.position++;
    return w->c.status;
}

tnsr_status json_list_object(struct container *container, tnsr_error *error)
{
    const struct text_source *source = ((struct text_file *)container->state)->source;
    struct walk w = {{source->bytes, source->start, source->size, "the JSON object", error},
                     container};
    const bool has_records = is_at_records(&w);
    if (peek(&w) != '{' && !has_records)
        return w.c.status;
    container->format = &format_json_object;
    if (has_records)
        return records_list(container, "", true, error);
    TRY(list_object(&w, "", 0));
    if (peek(&w))
        return with_hint(fail_data(error, "%s: line %" PRId64 ": more text follows the object",
                                   source->path, w.line + 1),
                         error, "--from jsonl reads a record from each line");
    return container_check_names(container, error);
}

tnsr_status json_decompose(struct container *container, const struct tensor_entry *entry,
                           struct decomposition *d, tnsr_error *error)
{
    const struct text_file *file = container->state;
    const struct text_reading *reading =
        entry->field ? table_find(&file->readings, entry->field, strlen(entry->field) + 1) : NULL;
    TRY(reading && reading->column
            ? records_emit(reading, d, error)
            : decomposition_emit_range(d, file->source->bytes, entry->location,
                                       entry->storage.bytes, error));
    return decomposition_end_stored(d, error);
}
