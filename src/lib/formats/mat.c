/* MATLAB's files of versions 5 to 7. Each is a run of tagged elements, and each variable is one of
 * them, which may be compressed. Those of version 7.3 are HDF5. */
#include <inttypes.h>

#include "base/sizes.h"
#include "base/spool.h"
#include "container/format.h"
#include "io/cursor.h"
#include "io/decompressor.h"
#include "store/converted.h"

enum { HEADER_BYTES = 128, TAG_BYTES = 8, DEEPEST = 32, LONGEST_NAME = 4096, MOST_FIELDS = 65536 };
enum { TYPE_MATRIX = 14, TYPE_COMPRESSED = 15 };
enum { CLASS_CELL = 1, CLASS_STRUCT, CLASS_OBJECT, CLASS_CHAR, CLASS_SPARSE };
enum { CLASS_OPAQUE = 17 };
enum { FLAG_LOGICAL = 0x200, FLAG_COMPLEX = 0x800 };

/* MATLAB stores numbers in the narrowest type that holds them, whatever their class. */
static const struct number_type {
    int type, array_class;
    tnsr_dtype dtype;
} number_types[] = {{9, 6, TNSR_F64},   {7, 7, TNSR_F32},  {1, 8, TNSR_I8},   {2, 9, TNSR_U8},
                    {3, 10, TNSR_I16},  {4, 11, TNSR_U16}, {5, 12, TNSR_I32}, {6, 13, TNSR_U32},
                    {12, 14, TNSR_I64}, {13, 15, TNSR_U64}};

/* The format_data of its entries, whose locations count within what it decompresses to. */
struct variable {
    int64_t start, end, size;
    bool is_compressed;
};

struct mat_file {
    bool big_endian;
    pthread_mutex_t lock;
    struct spool *spool;  /* the compressed variables that have been read */
    struct table spooled; /* by their starts: where each is in that, plus 1 */
};

struct element {
    int64_t type, start, size, end; /* the end is past any padding */
};

struct walk {
    struct cursor c;
    struct container *container;
    const struct variable *variable;
};

/* Leaves the cursor at the element's data. Up to four bytes may share the tag's eight. */
static struct element read_tag(struct cursor *c)
{
    const int64_t first = cursor_integer(c, 4);
    if (first >> 16 > 4)
        cursor_fail(c, "a tag has an unknown type");
    if (first >> 16 && cursor_need(c, 4, 1) == TNSR_OK)
        return (struct element){first & 0xffff, c->position, first >> 16, c->position + 4};
    const int64_t size = cursor_integer(c, 4);
    if (cursor_need(c, size, 1) != TNSR_OK)
        return (struct element){.end = c->end};
    return (struct element){
        first, c->position, size,
        min64(c->end, c->position + (first == TYPE_COMPRESSED ? size : round_up(size, TAG_BYTES)))};
}

static const struct number_type *find_type(int64_t type, int64_t array_class)
{
    for (int i = 0; i < COUNT_OF(number_types); i++)
        if (number_types[i].type == type || number_types[i].array_class == array_class)
            return &number_types[i];
    return NULL;
}

/* Checks the element that has an array's real or imaginary parts, and passes it. */
static tnsr_status read_part(struct cursor *c, const struct tensor_entry *entry, tnsr_dtype *dtype,
                             int64_t *start)
{
    const struct element part = read_tag(c);
    const struct number_type *type = find_type(part.type, 0);
    if (!type || part.size != ELEMENT_COUNT(&entry->shape) * dtype_size(type->dtype))
        return cursor_fail(c, "the numbers of '%s' do not fit its shape", entry->name);
    *dtype = type->dtype;
    *start = part.start;
    c->position = part.end;
    return c->status;
}

static tnsr_status read_shape(struct cursor *c, struct shape *shape)
{
    const struct element dims = read_tag(c);
    TRY(cursor_limit(c, dims.size / 4, TNSR_MAX_RANK, "axes"));
    shape->rank = (int)(dims.size / 4);
    for (int i = 0; i < shape->rank; i++)
        shape->dims[i] = (int32_t)cursor_integer(c, 4);
    c->position = dims.end;
    return shape_check(shape, TNSR_ERROR_DATA, NULL) == TNSR_OK
               ? c->status
               : cursor_fail(c, "a shape is negative or too large");
}

static const char *read_name(struct walk *w)
{
    const struct element name = read_tag(&w->c);
    cursor_limit(&w->c, name.size, LONGEST_NAME, "bytes in a name");
    const char *text = cursor_text(&w->c, w->container->arena, name.size);
    w->c.position = name.end;
    return text;
}

static tnsr_status list_array(struct walk *w, struct element array, const char *name, int depth);

static tnsr_status list_item(struct walk *w, const char *name, int depth)
{
    const struct element item = read_tag(&w->c);
    TRY(cursor_check_memory(&w->c, name));
    TRY(cursor_limit(&w->c, (int64_t)strlen(name), LONGEST_NAME, "bytes in a name"));
    return item.type == TYPE_MATRIX ? list_array(w, item, name, depth + 1)
                                    : cursor_fail(&w->c, "'%s' is no array", name);
}

/* Items are numbered from 0, in MATLAB's order. A struct that is no array needs no number. */
static tnsr_status list_struct(struct walk *w, const char *name, int64_t count, int depth)
{
    struct cursor *c = &w->c;
    struct arena *arena = w->container->arena;
    const struct element width_tag = read_tag(c);
    const int64_t width = cursor_integer(c, 4);
    c->position = width_tag.end;
    const struct element names = read_tag(c);
    const int64_t fields = width ? names.size / width : 0;
    TRY(cursor_limit(c, width, LONGEST_NAME, "bytes in a name"));
    TRY(cursor_limit(c, names.size, (int64_t)MOST_FIELDS * 64, "bytes in the names of fields"));
    const char *texts = cursor_text(c, w->container->input->arena, names.size);
    c->position = names.end;
    TRY(cursor_need(c, count, fields * TAG_BYTES));
    for (int64_t i = 0; i < count * fields; i++) {
        const char *field = texts + i % fields * width;
        TRY(list_item(w,
                      count == 1 ? arena_printf(arena, "%s/%.*s", name, (int)width, field)
                                 : arena_printf(arena, "%s/%" PRId64 "/%.*s", name, i / fields,
                                                (int)width, field),
                      depth));
    }
    return TNSR_OK;
}

static tnsr_status list_leaf(struct walk *w, struct element array, const char *name, int64_t flags,
                             const struct shape *shape)
{
    const struct number_type *type = find_type(0, flags & 0xff);
    struct tensor_entry *entry;
    tnsr_dtype stored;
    TRY(container_add_tensor(w->container, name, type ? type->dtype : TNSR_U8, shape, &entry,
                             w->c.error));
    entry->format_data = w->variable;
    entry->location = type ? w->c.position : array.start;
    entry->storage.bytes = array.start + array.size - entry->location;
    entry->storage.fortran = true;
    entry->storage.big_endian = w->c.big_endian;
    if (flags & FLAG_LOGICAL)
        entry->dtype = TNSR_BOOL;
    if (flags & FLAG_COMPLEX)
        entry->dtype = entry->dtype == TNSR_F32 ? TNSR_C64 : TNSR_C128;
    if (type)
        return array.size ? read_part(&w->c, entry, &stored, &(int64_t){0}) : TNSR_OK;
    if ((flags & 0xff) == CLASS_SPARSE) {
        entry->unsupported.hint = "save full(x) from MATLAB, or leave it out with --exclude";
        return entry_refuse(entry, w->container->arena, w->c.error, "a sparse matrix");
    }
    entry->unsupported.reason = (flags & 0xff) == CLASS_CHAR ? "text" : "a MATLAB object";
    entry->unsupported.is_native = true;
    return TNSR_OK;
}

/* A variable has its own name, and then `name` is NULL. One that has none is MATLAB's own. */
static tnsr_status list_contents(struct walk *w, struct element array, const char *name, int depth)
{
    struct cursor *c = &w->c;
    struct shape shape = {0};
    if (array.size == 0)
        return name ? list_leaf(w, array, name, number_types->array_class, &(struct shape){2})
                    : TNSR_OK;
    const struct element flags_tag = read_tag(c);
    const int64_t flags = cursor_integer(c, 4);
    c->position = flags_tag.end;
    if ((flags & 0xff) != CLASS_OPAQUE)
        TRY(read_shape(c, &shape));
    const char *own = read_name(w);
    name = name ? name : own;
    if (!*name || c->status != TNSR_OK)
        return c->status;
    if ((flags & 0xff) == CLASS_OBJECT)
        read_name(w);
    if ((flags & 0xff) == CLASS_STRUCT || (flags & 0xff) == CLASS_OBJECT)
        return list_struct(w, name, shape_count(&shape), depth);
    if ((flags & 0xff) != CLASS_CELL)
        return list_leaf(w, array, name, flags, &shape);
    TRY(cursor_need(c, shape_count(&shape), TAG_BYTES));
    for (int64_t i = 0; i < shape_count(&shape); i++)
        TRY(list_item(w, arena_printf(w->container->arena, "%s/%" PRId64, name, i), depth));
    return TNSR_OK;
}

static tnsr_status list_array(struct walk *w, struct element array, const char *name, int depth)
{
    TRY(cursor_limit(&w->c, depth, DEEPEST, "levels of cells and structs"));
    TRY(list_contents(w, array, name, depth));
    if (w->c.position > array.end)
        return cursor_fail(&w->c, "an array is longer than it states");
    w->c.position = array.end;
    return w->c.status;
}

static tnsr_status list_variable(struct container *container, struct element element,
                                 struct arena *scratch, tnsr_error *error)
{
    struct input *input = container->input;
    struct variable *variable = ARENA_COPY(
        container->arena, (struct variable){element.start, element.start + element.size,
                                            .is_compressed = element.type == TYPE_COMPRESSED});
    TRY_ALLOC(variable, error);
    if (variable->is_compressed)
        TRY(input_open_compressed(&input, scratch, container->input, &stream_zlib, variable->start,
                                  variable->end, error));
    struct walk w = {{&input->bytes, element.start, variable->end, "the MAT file", error,
                      ((const struct mat_file *)container->state)->big_endian},
                     container,
                     variable};
    if (variable->is_compressed) {
        w.c.position = 0;
        w.c.end = TAG_BYTES;
        element.type = cursor_integer(&w.c, 4);
        element.size = cursor_integer(&w.c, 4);
        element.start = TAG_BYTES;
        w.c.end = element.end = variable->size = TAG_BYTES + element.size;
    }
    return element.type == TYPE_MATRIX ? list_array(&w, element, NULL, 0)
                                       : cursor_fail(&w.c, "a variable is no array");
}

static tnsr_status mat_open(struct container *container, tnsr_error *error)
{
    struct input *input = container->input;
    const bool big_endian = input->head[HEADER_BYTES - 2] == 'M';
    container->state =
        ARENA_COPY(input->arena, (struct mat_file){big_endian, PTHREAD_MUTEX_INITIALIZER});
    TRY_ALLOC(container->state, error);
    TRY(input_make_seekable(input, error));
    struct cursor c = {&input->bytes, HEADER_BYTES, input->size, "the MAT file", error, big_endian};
    while (c.position < c.end) {
        struct arena scratch = {0};
        const struct element element = read_tag(&c);
        const tnsr_status status =
            c.status == TNSR_OK ? list_variable(container, element, &scratch, error) : c.status;
        arena_free(&scratch);
        TRY(status);
        c.position = element.end;
    }
    return container_check_names(container, error);
}

static tnsr_status decompress(struct container *container, const struct variable *variable,
                              struct spool *spool, struct arena *scratch, tnsr_error *error)
{
    const int64_t end = spool->size + variable->size;
    struct decompressor *decompressor;
    char piece[64 * 1024];
    int64_t got;
    TRY(decompressor_open(&decompressor, scratch, &stream_zlib, container->input, variable->start,
                          variable->end, error));
    do {
        TRY(decompressor_read(decompressor, piece, sizeof piece, &got, error));
        TRY(spool_append(spool, piece, got, error));
    } while (got > 0 && spool->size <= end + TAG_BYTES);
    return got == 0 && spool->size >= end
               ? TNSR_OK
               : fail_data(error, "%s: a variable does not decompress to the size that it states",
                           container->input->path);
}

static tnsr_status find_spooled(struct container *container, const struct variable *variable,
                                int64_t *start, tnsr_error *error)
{
    struct mat_file *file = container->state;
    struct arena scratch = {0};
    void **place =
        table_place(&file->spooled, container->input->arena, &variable->start, sizeof(int64_t));
    TRY_ALLOC(place, error);
    if (!file->spool)
        TRY(spool_create(&file->spool, container->input->arena, 0, error));
    *start = *place ? (intptr_t)*place - 1 : file->spool->size;
    const tnsr_status status =
        *place ? TNSR_OK : decompress(container, variable, file->spool, &scratch, error);
    arena_free(&scratch);
    *place = status == TNSR_OK ? (void *)(intptr_t)(*start + 1) : NULL;
    return status;
}

/* Sets a cursor to the entry's bytes. */
static tnsr_status open_entry(struct container *container, const struct tensor_entry *entry,
                              struct cursor *c, tnsr_error *error)
{
    const struct variable *variable = entry->format_data;
    struct mat_file *file = container->state;
    int64_t start = 0;
    pthread_mutex_lock(&file->lock);
    const tnsr_status status =
        variable->is_compressed ? find_spooled(container, variable, &start, error) : TNSR_OK;
    pthread_mutex_unlock(&file->lock);
    TRY(status);
    *c = (struct cursor){variable->is_compressed ? &file->spool->bytes : &container->input->bytes,
                         start + entry->location,
                         start + entry->location + entry->storage.bytes,
                         "the MAT file",
                         error,
                         file->big_endian};
    return TNSR_OK;
}

static tnsr_status mat_open_store(struct container *container, const struct tensor_entry *entry,
                                  struct arena *arena, struct store **store, tnsr_error *error)
{
    const struct shape shape = entry_stored_shape(entry);
    const int count = dtype_is_complex(entry->dtype) ? 2 : 1;
    struct store *parts[2];
    struct cursor c;
    TRY(open_entry(container, entry, &c, error));
    for (int i = 0; i < count; i++) {
        struct flat_layout layout = {c.bytes, .big_endian = c.big_endian};
        tnsr_dtype dtype = TNSR_F64;
        if (shape_count(&shape) > 0)
            TRY(read_part(&c, entry, &dtype, &layout.offset));
        TRY(flat_store_open(&parts[i], arena, layout,
                            dtype == TNSR_U8 && entry->dtype == TNSR_BOOL ? TNSR_BOOL : dtype,
                            &shape, error));
        parts[i]->label = container->input->path;
    }
    return merged_store_open(store, arena, parts, count, entry->dtype, error);
}

static tnsr_status mat_decompose(struct container *container, const struct tensor_entry *entry,
                                 struct decomposition *d, tnsr_error *error)
{
    struct cursor c;
    TRY(open_entry(container, entry, &c, error));
    TRY(decomposition_emit_range(d, c.bytes, c.position, c.end - c.position, error));
    return decomposition_end_stored(d, error);
}

static tnsr_status mat_probe(struct input *input, enum signature_match *signature,
                             tnsr_error *error)
{
    (void)error;
    const unsigned char *version = input->head + HEADER_BYTES - 4;
    const bool matches = input->head_size >= HEADER_BYTES &&
                         input_starts_with(input, "MATLAB", 6) &&
                         (memcmp(version, "\0\1IM", 4) == 0 || memcmp(version, "\1\0MI", 4) == 0);
    *signature = matches ? SIGNATURE_LONG : SIGNATURE_NONE;
    return TNSR_OK;
}

const struct format format_mat = {.name = "mat",
                                  .title = "a MATLAB file of version 5 or later",
                                  .extensions = ".mat",
                                  .is_container = true,
                                  .can = {.holds_more = true, .keeps_order = true},
                                  .probe = mat_probe,
                                  .open = mat_open,
                                  .open_store = mat_open_store,
                                  .decompose = mat_decompose};
