/* Gathers a line for each axis and each tensor of a container, and fits them to the screen. */
#include "overview.h"

#include <inttypes.h>

#include "../plots/screen.h"
#include "../table.h"
#include "input/decoding.h"

enum { CELLS = 1200 };

static void append_users_text(char cells[CELLS], const char *before, const char *text)
{
    char escaped[100];
    text_append(cells, CELLS, "%s%s", before,
                text_escape(escaped, sizeof escaped, text ? text : ""));
}

static const char *users_axis_name(const struct tensor_entry *entry, int axis)
{
    const char *name = entry->axes ? entry->axes[axis].name : NULL;
    return name && !axis_name_is_placeholder(name) ? name : NULL;
}

/* Axes of one name and extent are one, unless each has a coordinate of its own. */
static bool add_axis(struct overview *o, const char *name, int64_t extent, const char *own_name,
                     const char *range)
{
    const char *key = arena_printf(o->arena, "%s\n%" PRId64, name, extent);
    void **place = key ? table_place(&o->axis_rows, o->arena, key, strlen(key)) : NULL;
    if (!place || (*place && !range))
        return place != NULL;
    if (!*place || o->axes.items[(intptr_t)*place - 1].remark) {
        if (!ARENA_GROW(o->arena, o->axes.items, o->axes.count))
            return false;
        *place = (void *)(intptr_t)++o->axes.count;
    }
    struct overview_row *row = &o->axes.items[(intptr_t)*place - 1];
    *row = (struct overview_row){arena_printf(o->arena, "%s", own_name),
                                 arena_printf(o->arena, "%" PRId64, extent),
                                 range ? arena_printf(o->arena, "%s", range) : NULL};
    return row->name && row->cells && (row->remark || !range);
}

static bool add_coordinate(struct overview *o, const struct description *d)
{
    const struct axis_range *range = d->ranges;
    const char *units = attributes_text(&d->stored->attributes, "units");
    char text[CELLS] = "";
    text_append(text, CELLS, "%s", range->texts[0].text);
    if (d->seen.shape.dims[0] > 1)
        text_append(text, CELLS, " to %s", range->texts[1].text);
    if (range->calendar && strcmp(range->calendar, "standard") != 0)
        text_append(text, CELLS, ", %s calendar", range->calendar);
    else if (!range->calendar && units)
        append_users_text(text, " ", units);
    return add_axis(o, d->seen.axes[0].name, d->seen.shape.dims[0], name_without_slash(d->name),
                    text);
}

static void append_encoding(char cells[CELLS], const struct tensor_entry *stored)
{
    const char *between = "\t",
               *words[] = {stored->decoding.encoding, decoding_is_packed(stored) ? "packed" : NULL};
    for (int i = 0; i < COUNT_OF(words) + stored->storage.filter_count; i++) {
        const char *word =
            i < COUNT_OF(words) ? words[i] : stored->storage.filters[i - COUNT_OF(words)].name;
        if (word && strcmp(word, "shuffle") != 0) {
            append_users_text(cells, between, word);
            between = ",";
        }
    }
    text_append(cells, CELLS, "%s", *between == '\t' ? between : "");
}

bool overview_add(struct overview *o, const struct description *d)
{
    const struct tensor_entry *seen = &d->seen, *stored = d->stored;
    const char *remark = entry_is_tensor(stored) ? attributes_text(&stored->attributes, "long_name")
                                                 : stored->unsupported.reason;
    char cells[CELLS] = "";
    if (remark && d->name && strcmp(remark, name_without_slash(d->name)) == 0)
        remark = NULL;
    o->attribute_count += stored->attributes.count;
    if (stored->is_coordinate && seen->shape.rank == 1 && d->ranges && d->ranges->is_known)
        return add_coordinate(o, d);
    text_append(cells, CELLS, "%s\t[", entry_is_tensor(stored) ? dtype_name(seen->dtype) : "-");
    for (int i = 0; i < seen->shape.rank; i++) {
        const char *name = users_axis_name(seen, i);
        append_users_text(cells, i ? "," : "", name);
        text_append(cells, CELLS, "%s%" PRId64, name ? "=" : "", seen->shape.dims[i]);
        if (name && !add_axis(o, name, seen->shape.dims[i], name, NULL))
            return false;
    }
    const char *units = attributes_text(&stored->attributes, "units");
    append_users_text(cells, "]\t", units_are_of_time(units) ? "dates" : units);
    append_encoding(cells, stored);
    if (!ARENA_GROW(o->arena, o->tensors.items, o->tensors.count))
        return false;
    struct overview_row *row = &o->tensors.items[o->tensors.count++];
    *row = (struct overview_row){
        arena_printf(o->arena, "%s", d->name ? name_without_slash(d->name) : ""),
        arena_printf(o->arena, "%s", cells), arena_printf(o->arena, "%s", remark ? remark : "")};
    if (entry_is_tensor(stored)) {
        row->bytes = stored->decoding.encoding ? stored->storage.bytes : description_bytes(d);
        o->tensor_count++;
        o->size += ELEMENT_COUNT(&seen->shape);
        o->bytes += row->bytes;
    }
    return row->name && row->cells && row->remark;
}

/* A remark takes what room the columns leave. */
static bool print_rows(struct arena *arena, const char *heading, const struct overview_rows *rows,
                       int most, int width, bool are_axes)
{
    enum { SHORTEST_REMARK = 12, SIZE_COLUMN = 5 };
    const int count = rows->count > most ? most - 1 : rows->count;
    struct columns columns = {.to_the_right = 1U << (are_axes ? 1 : SIZE_COLUMN)};
    const char **lines = ARENA_NEW(arena, const char *, count);
    for (int i = 0; lines && i < count; i++) {
        char cells[CELLS] = "";
        text_append(cells, CELLS, "%s", rows->items[i].cells);
        if (!are_axes)
            append_size(cells, CELLS, rows->items[i].bytes);
        text_append(cells, CELLS, "\t");
        lines[i] = columns_add(&columns, arena, rows->items[i].name, cells);
        if (!lines[i])
            return false;
    }
    width -= 2;
    for (int i = 0; i < TABLE_MOST_COLUMNS; i++)
        width -= columns.widths[i] ? columns.widths[i] + 2 : 0;
    if (count)
        puts(heading);
    for (int i = 0; lines && i < count; i++) {
        struct label remark = label_of_text(rows->items[i].remark);
        while (!are_axes && width_of(remark.text) > width && label_shorten(&remark))
            continue;
        const char *line = arena_printf(arena, "%s%s", lines[i],
                                        are_axes || width >= SHORTEST_REMARK ? remark.text : "");
        if (!line)
            return false;
        fputs("  ", stdout);
        columns_print(&columns, line);
    }
    if (count < rows->count)
        printf("  and %d more lines, which --table lists\n", rows->count - count);
    return lines != NULL;
}

bool overview_print(struct overview *o, const struct selection *selection)
{
    enum { OTHER_LINES = 6 };
    const struct screen screen = screen_inspect();
    const struct group *root = groups_find_root(selection->groups, selection->group_count);
    const char *title = root ? attributes_text(&root->attributes, "title") : NULL;
    const int rows = screen.rows - OTHER_LINES;
    char size[32] = "";
    if (!overview_fold(&o->tensors, o->arena) || !overview_fold(&o->axes, o->arena))
        return false;
    for (int i = 0; i < selection->group_count; i++)
        o->attribute_count += selection->groups[i].attributes.count;
    append_size(size, sizeof size, o->bytes);
    print_safely(stdout, selection->ref.file);
    printf("  %" PRId64 " tensor%s, %.0Lf values, %s\n", o->tensor_count,
           o->tensor_count == 1 ? "" : "s", o->size, size + 1);
    if (title && *title) {
        screen_print(label_of_text(title), screen.columns);
        putchar('\n');
    }
    const int axes = (int)min64(o->axes.count, max64(rows - o->tensors.count, rows / 3));
    if (!print_rows(o->arena, "Axes", &o->axes, axes, screen.columns, true) ||
        !print_rows(o->arena, "Tensors", &o->tensors, rows - axes, screen.columns, false))
        return false;
    if (o->attribute_count)
        printf("-v shows %" PRId64 " attribute%s too.\n", o->attribute_count,
               o->attribute_count == 1 ? "" : "s");
    return true;
}
