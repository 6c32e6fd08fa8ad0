/* Reads the footer: a tree of fields, whose leaves are the columns, and where their chunks lie. */
#include "base/sizes.h"
#include "base/text.h"
#include "formats/parquet/parquet.h"
#include "formats/parquet/thrift.h"

enum { DEEPEST = 32, LONGEST_NAME = 4096, TAIL_BYTES = 8 };

struct element {
    const char *name;
    struct column_type type;
    int64_t repetition, children;
    bool is_leaf;
};

struct reading {
    struct cursor c;
    struct container *container;
    struct parquet_file *file;
    int64_t data_end;
    int64_t elements_left;
};

static void read_logical(struct cursor *c, struct column_type *type)
{
    for (struct thrift_field kind = {0}; thrift_next(c, &kind);) {
        if (!thrift_enter(&kind, (int)kind.id))
            continue;
        type->logical = (enum logical_type)(kind.id & 0xff);
        for (struct thrift_field f = {0}; thrift_next(c, &f);) {
            type->scale = f.id == 1 && kind.id == LOGICAL_DECIMAL ? f.value : type->scale;
            type->bits = f.id == 1 ? f.value : type->bits;
            type->is_unsigned = f.id == 2 && kind.id == LOGICAL_INTEGER && !f.value;
            for (struct thrift_field unit = {0}; thrift_enter(&f, 2) && thrift_next(c, &unit);)
                type->unit = unit.id;
        }
    }
}

/* What older writers state in place of a logical type. */
static void apply_converted(int64_t converted, struct column_type *type)
{
    enum { FIRST_UNSIGNED = 11, FIRST_SIGNED = 15, END_OF_INTEGERS = 19 };
    static const struct {
        enum logical_type logical;
        int unit;
    } known[] = {{LOGICAL_NONE},
                 {LOGICAL_MAP},
                 {LOGICAL_MAP},
                 {LOGICAL_LIST},
                 {LOGICAL_NONE},
                 {LOGICAL_DECIMAL},
                 {LOGICAL_DATE},
                 {LOGICAL_TIME, UNIT_MILLISECONDS},
                 {LOGICAL_TIME, UNIT_MICROSECONDS},
                 {LOGICAL_TIMESTAMP, UNIT_MILLISECONDS},
                 {LOGICAL_TIMESTAMP, UNIT_MICROSECONDS}};
    if (converted >= 0 && converted < COUNT_OF(known)) {
        type->logical = known[converted].logical;
        type->unit = known[converted].unit;
    } else if (converted >= FIRST_UNSIGNED && converted < END_OF_INTEGERS) {
        type->logical = LOGICAL_INTEGER;
        type->bits = 8 << (converted - FIRST_UNSIGNED) % 4;
        type->is_unsigned = converted < FIRST_SIGNED;
    }
}

static tnsr_status read_element(struct reading *r, struct element *e)
{
    struct cursor *c = &r->c;
    int64_t converted = -1;
    *e = (struct element){""};
    if (r->elements_left-- <= 0)
        return cursor_fail(c, "its schema lacks fields");
    for (struct thrift_field f = {0}; thrift_next(c, &f);) {
        switch (f.id) {
        case 1:
            e->type.physical = (enum physical_type)(f.value & 0xff);
            e->is_leaf = true;
            break;
        case 2: e->type.length = f.value; break;
        case 3: e->repetition = f.value; break;
        case 4: e->name = thrift_text(c, &f, r->container->input->arena); break;
        case 5: e->children = f.value; break;
        case 6: converted = f.value; break;
        case 7: e->type.scale = f.value; break;
        default:
            if (thrift_enter(&f, 10))
                read_logical(c, &e->type);
        }
    }
    e->is_leaf &= e->children == 0;
    if (e->type.logical == LOGICAL_NONE)
        apply_converted(converted, &e->type);
    return c->status;
}

/* A list is a group around a repeated group around its item, or in older files less than that. Only
 * the outermost has a name that users know. `unnamed` counts the levels that are still to come. */
static tnsr_status read_field(struct reading *r, struct column column, int unnamed, int depth)
{
    struct cursor *c = &r->c;
    struct container *container = r->container;
    struct element e;
    TRY(cursor_limit(c, depth, DEEPEST, "levels of fields"));
    TRY(read_element(r, &e));
    if (!unnamed)
        column.name = arena_printf(container->arena, "%s%s%s", column.name, *column.name ? "/" : "",
                                   *e.name ? e.name : "unnamed");
    TRY(cursor_check_memory(c, column.name));
    TRY(cursor_limit(c, (int64_t)strlen(column.name), LONGEST_NAME, "bytes in a name"));
    column.max_definition += e.repetition != REQUIRED;
    if (e.repetition == REPEATED) {
        TRY(cursor_limit(c, column.lists + 1, PARQUET_MOST_LISTS, "levels of lists"));
        column.has_item_at[column.lists++] = column.max_definition;
    }
    if (e.is_leaf) {
        column.type = e.type;
        TRY(container_check_count(container, r->file->count + 1, c->error));
        TRY_ALLOC(ARENA_GROW(container->arena, r->file->columns, r->file->count), c->error);
        r->file->columns[r->file->count++] = column;
        return TNSR_OK;
    }
    if (e.children == 1 && (e.type.logical == LOGICAL_LIST || e.type.logical == LOGICAL_MAP))
        unnamed = 2;
    else
        unnamed = unnamed == 2 && e.children == 1 && strcmp(e.name, "array") != 0 &&
                  !text_ends_with(e.name, "_tuple");
    for (int64_t i = 0; i < e.children; i++)
        TRY(read_field(r, column, unnamed, depth + 1));
    return TNSR_OK;
}

static tnsr_status read_schema(struct reading *r)
{
    struct element root;
    TRY(read_element(r, &root));
    for (int64_t i = 0; i < root.children; i++)
        TRY(read_field(r, (struct column){""}, 0, 0));
    return r->elements_left ? cursor_fail(&r->c, "its schema has stray fields") : TNSR_OK;
}

static void read_chunk_metadata(struct cursor *c, struct column_chunk *chunk)
{
    int64_t size = 0, dictionary = 0;
    for (struct thrift_field f = {0}; thrift_next(c, &f);) {
        switch (f.id) {
        case 4: chunk->codec = (int)(f.value & 0xff); break;
        case 5: chunk->slots = f.value; break;
        case 7: size = f.value; break;
        case 9: chunk->start = f.value; break;
        case 11: dictionary = f.value; break;
        default:
            for (struct thrift_field s = {0}; thrift_enter(&f, 12) && thrift_next(c, &s);)
                chunk->nulls = s.id == 3 ? s.value : chunk->nulls;
        }
    }
    if (dictionary > 0 && (dictionary < chunk->start || chunk->start == 0))
        chunk->start = dictionary;
    if (size < 0 || __builtin_add_overflow(chunk->start, size, &chunk->end))
        chunk->end = INT64_MAX;
}

static tnsr_status read_chunk(struct reading *r, struct column *column)
{
    struct cursor *c = &r->c;
    struct column_chunk chunk = {.nulls = -1, .start = -1};
    for (struct thrift_field f = {0}; thrift_next(c, &f);) {
        if (f.id == 1 && *thrift_text(c, &f, r->container->input->arena))
            return fail_data(c->error, "%s: its columns lie in other files", c->bytes->label);
        if (f.id == 8 || f.id == 9)
            return fail_data(c->error, "%s: it is encrypted", c->bytes->label);
        if (thrift_enter(&f, 3))
            read_chunk_metadata(c, &chunk);
    }
    if (chunk.start < 0 || chunk.end > r->data_end || chunk.slots < 0)
        return cursor_fail(c, "the column '%s' lies outside the file", column->name);
    TRY_ALLOC(ARENA_GROW(r->container->arena, column->chunks, column->chunk_count), c->error);
    column->chunks[column->chunk_count++] = chunk;
    return c->status;
}

static tnsr_status read_row_group(struct reading *r)
{
    struct cursor *c = &r->c;
    struct parquet_file *file = r->file;
    int64_t rows = -1, count = 0;
    for (struct thrift_field f = {0}; thrift_next(c, &f);) {
        rows = f.id == 3 ? f.value : rows;
        for (int64_t left = thrift_enter_list(c, &f, 1); left > 0; left--, count++)
            TRY(count < file->count ? read_chunk(r, &file->columns[count])
                                    : cursor_fail(c, "a row group has too many columns"));
    }
    if (count != file->count || rows < 0 || rows > SHAPE_MAX_COUNT - file->rows)
        return cursor_fail(c, "a row group lacks columns, or its count of rows");
    for (struct column *column = file->columns; column < file->columns + file->count; column++) {
        struct column_chunk *chunk = &column->chunks[column->chunk_count - 1];
        chunk->first_row = file->rows;
        chunk->rows = rows;
        if (chunk->slots < rows || (chunk->slots > rows && !column->lists))
            return cursor_fail(c, "the column '%s' has the wrong count of values", column->name);
        column->chunk_count -= rows == 0;
    }
    file->rows += rows;
    return c->status;
}

/* What Arrow, pandas and Spark put there only repeats the schema. */
static void read_key(struct reading *r)
{
    for (struct thrift_field f = {0}; thrift_next(&r->c, &f);) {
        const char *key = f.id == 1 ? thrift_text(&r->c, &f, r->container->input->arena) : "pandas";
        if (strcmp(key, "pandas") != 0 && strcmp(key, "ARROW:schema") != 0 &&
            !text_starts_with(key, "org.apache.spark"))
            r->container->unlisted = "its metadata";
    }
}

static tnsr_status read_fields(struct reading *r)
{
    struct cursor *c = &r->c;
    int64_t rows = 0;
    for (struct thrift_field f = {0}; thrift_next(c, &f);) {
        rows = f.id == 3 ? f.value : rows;
        r->elements_left = r->file->count ? 0 : thrift_enter_list(c, &f, 2);
        if (r->elements_left)
            TRY(read_schema(r));
        for (int64_t left = thrift_enter_list(c, &f, 4); left > 0; left--)
            TRY(read_row_group(r));
        for (int64_t left = thrift_enter_list(c, &f, 5); left > 0; left--)
            read_key(r);
    }
    for (int i = 0; i < r->file->count; i++) {
        const struct column *column = &r->file->columns[i];
        const struct column_chunk *last = column->chunk_count
                                              ? &column->chunks[column->chunk_count - 1]
                                              : &(struct column_chunk){0};
        rows = last->first_row + last->rows == r->file->rows ? rows : -1;
    }
    /* Some writers leave the count at 0. */
    return rows && rows != r->file->rows ? cursor_fail(c, "its row groups do not have its rows")
                                         : c->status;
}

tnsr_status parquet_read_footer(struct container *container, tnsr_error *error)
{
    struct input *input = container->input;
    struct {
        uint32_t length;
        char magic[4];
    } tail = {0};
    if (input->size >= 4 + TAIL_BYTES)
        TRY(input->bytes.read(&input->bytes, input->size - TAIL_BYTES, &tail, TAIL_BYTES, error));
    if (memcmp(tail.magic, "PARE", 4) == 0)
        return fail_data(error, "%s: it is encrypted", input->path);
    const int64_t end = input->size - TAIL_BYTES, start = end - tail.length;
    if (memcmp(tail.magic, PARQUET_MAGIC, 4) != 0 || start < 4)
        return fail_data(error, "%s: truncated: it lacks the footer of a Parquet file",
                         input->path);
    struct reading r = {{&input->bytes, start, end, "the Parquet footer", error},
                        container,
                        container->state,
                        start};
    TRY(cursor_limit(&r.c, tail.length, PARQUET_FOOTER_BYTES, "bytes"));
    bytes_prefetch(&input->bytes, start, tail.length);
    return read_fields(&r);
}
