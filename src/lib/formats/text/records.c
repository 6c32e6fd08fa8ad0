/* Scans JSON records in one pass, and deals their numbers out to columns. An object within a record
 * is a group, and a list adds axes. */
#include "formats/text/records.h"

#include <cjson/cJSON.h>
#include <inttypes.h>

#include "base/sizes.h"
#include "base/text.h"

enum { LONGEST_KEY = 4096, LONGEST_NUMBER = 512, DEEPEST = 100 };

struct scan {
    struct text_source *source;
    struct record_table *table;
    struct arena *arena;
    struct table by_name;
    struct record_column *first, *last; /* of the keys in the last record, and so far in this */
    char name[LONGEST_KEY + 1];
    int64_t index; /* of the next number in the present value */
    tnsr_error *error;
};

static tnsr_status fail_line(const struct scan *s, const char *why)
{
    return fail_data(s->error, "%s: line %" PRId64 ": %s", s->source->path, s->source->line + 1,
                     s->source->at == s->source->end ? "truncated: a record is not closed" : why);
}

/* Skips blanks, and leaves enough in view for any number. At the end, `*next` is 0. */
static inline tnsr_status peek(struct scan *s, char *next)
{
    for (struct text_source *source = s->source;; source->line += text_ends_line(source->at++)) {
        if (source->end - source->at < LONGEST_NUMBER)
            TRY(text_source_need(source, LONGEST_NUMBER, s->error));
        *next = *source->at;
        if (*next != ' ' && *next != '\n' && *next != '\r' && *next != '\t')
            return TNSR_OK;
    }
}

static tnsr_status refuse_column(struct scan *s, struct record_column *column, const char *why)
{
    if (!column->fault)
        column->fault = arena_printf(s->arena, "line %" PRId64 ": %s", s->source->line + 1, why);
    TRY_ALLOC(column->fault, s->error);
    return TNSR_OK;
}

static void add_to_digest(const struct scan *s, struct record_column *column, uint64_t value)
{
    column->digest =
        hash_bytes(column->digest, (uint64_t[]){(uint64_t)s->table->rows, value}, 2 * sizeof value);
}

static tnsr_status add_item(struct scan *s, struct record_column *column, struct record_item item)
{
    if (column->buffered == RECORDS_BLOCK_ITEMS) {
        TRY_ALLOC(ARENA_GROW(s->arena, column->blocks, column->block_count), s->error);
        column->blocks[column->block_count++] = s->table->spool->size;
        column->buffered = 0;
        TRY(spool_append(s->table->spool, column->items, RECORDS_BLOCK_ITEMS * (int64_t)sizeof item,
                         s->error));
    }
    if (column->buffered == column->capacity)
        TRY_ALLOC(ARENA_GROW(s->arena, column->items, column->capacity++), s->error);
    item.place |= ((uint64_t)s->table->rows << RECORDS_INDEX_BITS | (uint64_t)s->index) << 1;
    column->items[column->buffered++] = item;
    column->count++;
    return TNSR_OK;
}

/* Sets the depth at which the column's numbers lie. */
static tnsr_status note_rank(struct scan *s, struct record_column *column, int depth)
{
    const bool differs = column->rank >= 0 && column->rank != depth;
    column->rank = depth;
    return differs ? refuse_column(s, column, "its lists are not nested to one depth") : TNSR_OK;
}

/* A string is text, but for the three that some loggers write for numbers that JSON lacks. */
static tnsr_status read_word(struct scan *s, struct record_column *column, int depth)
{
    struct text_source *source = s->source;
    const bool is_quoted = *source->at == '"';
    struct cell_number number;
    const char *end = cell_read_json(source->at + is_quoted, &number);
    if (!end || end - source->at >= LONGEST_NUMBER)
        return fail_line(s, "expected a value");
    source->at += end + is_quoted - source->at;
    if (number.kind == NUMBER_MISSING || !column) {
        s->index++;
        return column && depth > 0 ? note_rank(s, column, depth) : TNSR_OK;
    }
    TRY(note_rank(s, column, depth));
    if (s->index >> RECORDS_INDEX_BITS)
        return refuse_column(s, column, "a record has more numbers than the limit of 8388608");
    struct record_item item = {number.kind != NUMBER_REAL, .real = number.real};
    item.integer = number.kind == NUMBER_REAL ? item.integer : number.integer;
    column->has_truths |= number.kind == NUMBER_TRUTH;
    column->has_integers |= number.kind == NUMBER_INTEGER;
    column->has_reals |= number.kind == NUMBER_REAL;
    column->has_large |= number.is_rounded;
    if (column->has_text)
        TRY(refuse_column(s, column, "it has numbers and text"));
    TRY(add_item(s, column, item));
    s->index++;
    return TNSR_OK;
}

static tnsr_status note_text(struct scan *s, struct record_column *column)
{
    column->has_text = true;
    return column->count ? refuse_column(s, column, "it has numbers and text") : TNSR_OK;
}

static tnsr_status read_string(struct scan *s, struct record_column *column)
{
    struct text_source *source = s->source;
    uint64_t digest = 0;
    for (source->at++; *source->at != '"';) {
        TRY(text_source_need(source, 2, s->error));
        if (!*source->at || *source->at == '\n')
            return fail_line(s, "a string is not closed");
        const size_t length =
            *source->at == '\\' ? 1 + (source->at[1] != 0) : strcspn(source->at, "\"\\\n");
        for (size_t i = 0; i < length; i++)
            digest = (digest ^ (uint8_t)source->at[i]) * UINT64_C(0x100000001b3);
        source->at += length;
    }
    source->at++;
    if (column)
        add_to_digest(s, column, digest);
    return column ? note_text(s, column) : TNSR_OK;
}

static tnsr_status find_column(struct scan *s, size_t length, struct record_column **out)
{
    struct record_column **guess = s->last ? &s->last->next : &s->first;
    struct record_table *table = s->table;
    s->name[length] = '\0';
    if (!*guess || strcmp((*guess)->name, s->name) != 0) {
        void **place = table_place(&s->by_name, s->arena, s->name, length);
        TRY_ALLOC(place, s->error);
        if (!*place && table->count == RECORDS_MOST_KEYS)
            return fail_data(s->error, "%s: its records have more keys than the limit of %d",
                             s->source->path, RECORDS_MOST_KEYS);
        if (!*place) {
            struct record_column fresh = {arena_text(s->arena, s->name, (int64_t)length),
                                          .rank = -1, .last_row = -1};
            memset(fresh.dims, 0xff, sizeof fresh.dims);
            *place = ARENA_COPY(s->arena, fresh);
            TRY_ALLOC(fresh.name && *place && ARENA_GROW(s->arena, table->columns, table->count),
                      s->error);
            table->columns[table->count++] = *place;
        }
        *guess = *place;
    }
    struct record_column *column = *out = s->last = *guess;
    const bool is_repeated = column->last_row == table->rows;
    column->last_row = table->rows;
    s->index = 0;
    return is_repeated ? refuse_column(s, column, "a record has the key twice") : TNSR_OK;
}

/* Adds the key to the name of its group, which has `*length` bytes. */
static tnsr_status read_key(struct scan *s, size_t *length)
{
    struct text_source *source = s->source;
    TRY(text_source_need(source, LONGEST_KEY, s->error));
    const char *start = source->at + 1, *end = start;
    while (*end && *end != '"' && end - start < LONGEST_KEY)
        end += 1 + (*end == '\\' && end[1]);
    if (*end != '"' || *length + (size_t)(end - start) + 8 > LONGEST_KEY)
        return fail_line(s, "a key is not closed, or is longer than the limit of 4096 bytes");
    cJSON *escaped = memchr(start, '\\', (size_t)(end - start))
                         ? cJSON_ParseWithLength(source->at, (size_t)(end + 1 - source->at))
                         : NULL;
    source->at += end + 1 - source->at;
    start = escaped ? escaped->valuestring : start;
    end = escaped ? start + strlen(start) : end;
    if (*length)
        s->name[(*length)++] = '/';
    *length =
        (size_t)((char *)(end > start ? mempcpy(s->name + *length, start, (size_t)(end - start))
                                      : mempcpy(s->name + *length, "unnamed", 7)) -
                 s->name);
    cJSON_Delete(escaped);
    return TNSR_OK;
}

static tnsr_status read_value(struct scan *s, struct record_column *column, int depth, int level);

/* Takes the comma before another item, or the bracket after the last. */
static tnsr_status read_separator(struct scan *s, char closer, bool is_first, bool *has_more)
{
    char next;
    TRY(peek(s, &next));
    *has_more = next != closer;
    if (*has_more && !is_first && next != ',')
        return fail_line(s, closer == '}' ? "expected ',' or '}'" : "expected ',' or ']'");
    s->source->at += !*has_more || !is_first;
    return TNSR_OK;
}

/* One that is not `listed` lies within a list, and its members are passed over. */
static tnsr_status read_object(struct scan *s, size_t group_length, bool is_listed, int level)
{
    bool has_more;
    char next;
    if (level > DEEPEST)
        return fail_line(s, "it is nested past the limit of 100 levels");
    s->source->at++;
    for (bool is_first = true;; is_first = false) {
        struct record_column *column = NULL;
        size_t length = group_length;
        TRY(read_separator(s, '}', is_first, &has_more));
        if (!has_more)
            return TNSR_OK;
        TRY(peek(s, &next));
        if (next != '"')
            return fail_line(s, "a name in quotes is missing");
        TRY(is_listed ? read_key(s, &length) : read_string(s, s->last));
        TRY(peek(s, &next));
        if (next != ':')
            return fail_line(s, "a name has no ':' after it");
        s->source->at++;
        TRY(peek(s, &next));
        if (is_listed && next != '{')
            TRY(find_column(s, length, &column));
        TRY(next == '{' ? read_object(s, length, is_listed, level + 1)
                        : read_value(s, column, 0, level + 1));
    }
}

static tnsr_status read_list(struct scan *s, struct record_column *column, int depth, int level)
{
    int64_t count = 0;
    s->source->at++;
    for (bool has_more;; count++) {
        TRY(read_separator(s, ']', count == 0, &has_more));
        if (!has_more)
            break;
        TRY(read_value(s, column, depth + 1, level + 1));
    }
    if (!column || depth >= COUNT_OF(column->dims))
        return column ? refuse_column(s, column, "its lists are nested past the rank limit")
                      : TNSR_OK;
    const bool differs = column->dims[depth] >= 0 && column->dims[depth] != count;
    column->dims[depth] = count;
    if (differs)
        return refuse_column(s, column, "its lists differ in length");
    return count == 0 ? note_rank(s, column, depth + 1) : TNSR_OK;
}

/* Without a column, it only goes into the digest of the one that it lies in. */
static tnsr_status read_value(struct scan *s, struct record_column *column, int depth, int level)
{
    struct text_source *source = s->source;
    char next;
    TRY(peek(s, &next));
    if (level > DEEPEST)
        return fail_line(s, "it is nested past the limit of 100 levels");
    if (next == '[')
        return read_list(s, column, depth, level);
    if (next == '{' && column)
        TRY(note_text(s, column));
    if (next == '{')
        return read_object(s, 0, false, level);
    if (next == '"' && !text_starts_with(source->at, "\"NaN\"") &&
        !text_starts_with(source->at, "\"Infinity\"") &&
        !text_starts_with(source->at, "\"-Infinity\""))
        return read_string(s, column ? column : s->last);
    const char *start = source->at;
    TRY(read_word(s, column, depth));
    if (!column)
        add_to_digest(s, s->last, hash_bytes(0, start, (size_t)(source->at - start)));
    return TNSR_OK;
}

/* A record that is no object is the one value of a column called "data". */
static tnsr_status read_record(struct scan *s)
{
    struct record_column *column;
    char next;
    s->last = NULL;
    TRY(peek(s, &next));
    if (next != '{')
        TRY(find_column(s, (size_t)(stpcpy(s->name, "data") - s->name), &column));
    TRY(next == '{' ? read_object(s, 0, true, 0) : read_value(s, column, 0, 0));
    s->table->rows++;
    return TNSR_OK;
}

tnsr_status records_scan(struct container *container, bool is_list, struct record_table **table,
                         tnsr_error *error)
{
    struct arena *arena = container->input->arena;
    struct scan s = {((struct text_file *)container->state)->source,
                     ARENA_NEW(arena, struct record_table, 1), arena, .error = error};
    char next;
    *table = s.table;
    TRY_ALLOC(s.table, error);
    TRY(spool_create(&s.table->spool, arena, container->options->spool_memory, error));
    text_source_rewind(s.source);
    TRY(peek(&s, &next));
    s.source->at += is_list;
    for (bool has_more = true;;) {
        TRY(is_list ? read_separator(&s, ']', s.table->rows == 0, &has_more) : peek(&s, &next));
        if (!has_more || !next)
            break;
        TRY(read_record(&s));
    }
    TRY(peek(&s, &next));
    return next ? fail_line(&s, "more text follows the list") : TNSR_OK;
}
