/* Collects the tensors that tnsr info lists, sorts them, and adds up their totals. */
#include "inventory.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

const char *const field_names[] = {"shape",  "dtype", "size", "nbytes",
                                   "layout", "name",  "hash", NULL};
const char *const sort_names[] = {"name", "size", "nbytes", "min", "max", "std", NULL};

struct inventory_item {
    const char *name; /* where that is the key */
    long double key;
    int place;
    const char *line; /* in a table, its cells after the name, until all are known */
    const char *label, *encoding;
    int64_t stored_bytes;
    cJSON *object;
};

static void print_field(FILE *stream, const struct description *d, enum info_field field)
{
    const struct shape_text shape = dims_format(d->seen.shape.rank, d->seen.shape.dims);
    switch (field) {
    case FIELD_SHAPE: fprintf(stream, "%.*s", (int)strlen(shape.text) - 2, shape.text + 1); break;
    case FIELD_DTYPE: fputs(dtype_name(d->seen.dtype), stream); break;
    case FIELD_SIZE: fprintf(stream, "%" PRId64, ELEMENT_COUNT(&d->seen.shape)); break;
    case FIELD_NBYTES: fprintf(stream, "%" PRId64, description_bytes(d)); break;
    case FIELD_LAYOUT: fputs(d->seen.layout->name, stream); break;
    case FIELD_HASH: fputs(d->hash, stream); break;
    case FIELD_NAME: print_safely(stream, d->name ? d->name : ""); break;
    }
}

static void print_fields(FILE *stream, const struct inventory *inventory,
                         const struct description *d)
{
    for (int i = 0; i < inventory->field_count; i++) {
        print_field(stream, d, inventory->fields[i]);
        putc(i < inventory->field_count - 1 ? '\t' : '\n', stream);
    }
}

static const char *line_of_fields(const struct inventory *inventory, const struct description *d)
{
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    if (stream)
        print_fields(stream, inventory, d);
    const char *line =
        stream && fclose(stream) == 0 ? arena_text(inventory->arena, text, (int64_t)size) : NULL;
    free(text);
    return line;
}

static const char *cells_of_table(struct inventory *inventory, const struct description *d)
{
    const struct stats *s = d->stats;
    char cells[1600] = "", reason[400];
    if (!entry_is_tensor(d->stored))
        return arena_printf(inventory->arena, "unsupported: %s",
                            text_escape(reason, sizeof reason, d->stored->unsupported.reason));
    text_append(cells, sizeof cells, "%s\t%s\t%" PRId64, dtype_name(d->seen.dtype),
                SHAPE_TEXT(&d->seen.shape), ELEMENT_COUNT(&d->seen.shape));
    append_size(cells, sizeof cells, description_bytes(d));
    if (s)
        text_append(cells, sizeof cells, "\t%.6Lg\t%.6Lg\t%.6g\t%.6g\t%" PRId64 "\t%" PRId64,
                    s->min, s->max, s->mean, s->std, s->nans, s->infinities);
    if (d->hash)
        text_append(cells, sizeof cells, "\t%s", d->hash);
    return arena_printf(inventory->arena, "%s", cells);
}

static long double key_of(const struct description *d, enum sort sort)
{
    if (!entry_is_tensor(d->stored) || (sort >= SORT_MIN && !d->stats))
        return NAN;
    switch (sort) {
    case SORT_SIZE: return ELEMENT_COUNT(&d->seen.shape);
    case SORT_NBYTES: return description_bytes(d);
    case SORT_MIN: return d->stats->min;
    case SORT_MAX: return d->stats->max;
    case SORT_STD: return d->stats->std;
    default: return 0;
    }
}

static tnsr_status keep(struct inventory *inventory, const struct description *d, cJSON *object,
                        tnsr_error *error)
{
    const char *file = d->selection->ref.file;
    const char *name =
        !d->name ? arena_printf(inventory->arena, "%s", file)
                 : arena_printf(inventory->arena, "%s%s%s", inventory->names_files ? file : "",
                                inventory->names_files ? ":" : "", d->name);
    TRY_ALLOC(name && ARENA_GROW(inventory->arena, inventory->items, inventory->count), error);
    struct inventory_item *item = &inventory->items[inventory->count];
    *item = (struct inventory_item){.name = inventory->sort.value == SORT_NAME ? name : NULL,
                                    .key = key_of(d, (enum sort)inventory->sort.value),
                                    .place = inventory->count,
                                    .object = object};
    if (entry_is_tensor(d->stored)) {
        const char *encoding = d->stored->decoding.encoding;
        item->encoding = encoding ? encoding : "-";
        item->stored_bytes = encoding ? d->stored->storage.bytes : description_bytes(d);
        inventory->stored_bytes += item->stored_bytes;
        inventory->has_encodings |= encoding != NULL;
    }
    item->label = name;
    inventory->count++;
    if (inventory->form != INVENTORY_JSON) {
        item->line = inventory->form == INVENTORY_TABLE ? cells_of_table(inventory, d)
                                                        : line_of_fields(inventory, d);
        TRY_ALLOC(item->line, error);
    }
    return TNSR_OK;
}

void inventory_start(struct inventory *inventory)
{
    inventory->columns.to_the_right = ~7U;
    if (inventory->form == INVENTORY_JSON)
        inventory->tensors =
            json_add(inventory->document = json_document(), "tensors", cJSON_CreateArray());
}

tnsr_status inventory_add(struct inventory *inventory, const struct description *d,
                          tnsr_error *error)
{
    cJSON *object = NULL;
    if (entry_is_tensor(d->stored)) {
        inventory->tensor_count++;
        inventory->size += ELEMENT_COUNT(&d->seen.shape);
        inventory->nbytes += description_bytes(d);
    } else if (inventory->form == INVENTORY_FIELDS) {
        return d->selection->is_whole
                   ? TNSR_OK
                   : fail_data(error, "%s: not a tensor: %s", d->selection->ref.file,
                               d->stored->unsupported.reason);
    }
    if (inventory->form == INVENTORY_JSON)
        describe_in_json(object = json_add(inventory->tensors, NULL, cJSON_CreateObject()), d);
    if (inventory->sort.is_given || inventory->form == INVENTORY_TABLE)
        return keep(inventory, d, object, error);
    progress_clear();
    if (inventory->form == INVENTORY_TEXT)
        describe_in_text(d);
    else if (inventory->form == INVENTORY_FIELDS)
        print_fields(stdout, inventory, d);
    return TNSR_OK;
}

/* Largest first, and what has no number last. */
static int by_key(const void *left, const void *right)
{
    const struct inventory_item *a = left, *b = right;
    int order;
    if (a->name)
        order = text_compare_naturally(a->name, b->name);
    else if (isnan(a->key) || isnan(b->key))
        order = !isnan(b->key) - !isnan(a->key);
    else
        order = (a->key < b->key) - (a->key > b->key);
    return order ? order : a->place - b->place;
}

/* The last two columns are there only if some tensor has an encoding. */
static const char *add_line(struct inventory *inventory, const char *name, const char *cells,
                            const char *encoding, long double stored_bytes)
{
    char line[1800] = "";
    text_append(line, sizeof line, "%s", cells);
    if (encoding && inventory->has_encodings) {
        text_append(line, sizeof line, "\t%s", encoding);
        append_size(line, sizeof line, stored_bytes);
    }
    return columns_add(&inventory->columns, inventory->arena, name, line);
}

static tnsr_status print_table(struct inventory *inventory, tnsr_error *error)
{
    char titles[200] = "", cells[200] = "", count[64] = "";
    text_append(titles, sizeof titles, "dtype\tshape\tcount\tsize%s%s%s",
                inventory->has_stats ? "\tmin\tmax\tmean\tstd\tnan\tinf" : "",
                inventory->has_hashes ? "\thash" : "",
                inventory->has_encodings ? "\tencoding\tstored" : "");
    text_append(count, sizeof count, "total: %.0Lf tensor%s", inventory->tensor_count,
                inventory->tensor_count == 1 ? "" : "s");
    text_append(cells, sizeof cells, "\t\t%.0Lf", inventory->size);
    append_size(cells, sizeof cells, inventory->nbytes);
    text_append(cells, sizeof cells, "%s%s", inventory->has_stats ? "\t\t\t\t\t\t" : "",
                inventory->has_hashes ? "\t" : "");
    const char *header = add_line(inventory, "name", titles, NULL, 0),
               *total = add_line(inventory, count, cells, "", inventory->stored_bytes);
    TRY_ALLOC(header && total, error);
    for (struct inventory_item *item = inventory->items; item < inventory->items + inventory->count;
         item++) {
        item->line =
            add_line(inventory, item->label, item->line, item->encoding, item->stored_bytes);
        TRY_ALLOC(item->line, error);
    }
    columns_print(&inventory->columns, header);
    for (int i = 0; i < inventory->count; i++)
        columns_print(&inventory->columns, inventory->items[i].line);
    columns_print(&inventory->columns, total);
    return TNSR_OK;
}

static cJSON *json_whole_number(long double value)
{
    char text[64] = "";
    text_append(text, sizeof text, "%.0Lf", value);
    return cJSON_CreateRaw(text);
}

tnsr_status inventory_finish(struct inventory *inventory, tnsr_status status, tnsr_error *error)
{
    progress_clear();
    if (inventory->sort.is_given && inventory->count > 1)
        qsort(inventory->items, (size_t)inventory->count, sizeof *inventory->items, by_key);
    for (int i = 0; i < inventory->count && status <= TNSR_ERROR_CHECK; i++) {
        if (inventory->form == INVENTORY_FIELDS)
            fputs(inventory->items[i].line, stdout);
        else if (inventory->items[i].object)
            json_add(inventory->tensors, NULL,
                     cJSON_DetachItemViaPointer(inventory->tensors, inventory->items[i].object));
    }
    if (inventory->form == INVENTORY_TABLE && status <= TNSR_ERROR_CHECK)
        TRY(print_table(inventory, error));
    if (inventory->form != INVENTORY_JSON)
        return status;
    cJSON *total = json_add(inventory->document, "total", cJSON_CreateObject());
    json_add(total, "tensors", json_whole_number(inventory->tensor_count));
    json_add(total, "size", json_whole_number(inventory->size));
    json_add(total, "nbytes", json_whole_number(inventory->nbytes));
    return json_print(inventory->document, status, error);
}
