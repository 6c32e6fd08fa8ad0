/* ONNX: a model's initializers and constants, or a file of one tensor. Both are protobuf messages:
 * fields that each have a number, a wire type, and a value or a length. */
#include <inttypes.h>
#include <libgen.h>

#include "base/sizes.h"
#include "base/spool.h"
#include "base/text.h"
#include "container/format.h"
#include "io/cursor.h"

enum { MAX_TEXT = 64 * 1024 };
enum wire { WIRE_VARINT = 0, WIRE_64 = 1, WIRE_BYTES = 2, WIRE_32 = 5 };
enum { MAX_DEPTH = 64 };
enum {
    GRAPH_NODE = 1,
    NODE_OUTPUT = 2,
    NODE_TYPE = 4,
    NODE_ATTRIBUTE = 5,
    MODEL_FUNCTION = 25,
    FUNCTION_NODE = 7
};
enum {
    ATTRIBUTE_NAME = 1,
    ATTRIBUTE_TENSOR = 5,
    ATTRIBUTE_GRAPH = 6,
    ATTRIBUTE_GRAPHS = 11,
    ATTRIBUTE_SPARSE = 22
};
enum { ATTRIBUTE_FLOAT = 2, ATTRIBUTE_INT = 3, ATTRIBUTE_FLOATS = 7, ATTRIBUTE_INTS = 8 };
enum {
    MODEL_GRAPH = 7,
    GRAPH_INITIALIZER = 5,
    GRAPH_SPARSE = 15,
    SPARSE_VALUES = 1,
    PAIR_KEY = 1,
    PAIR_VALUE = 2
};
enum {
    TENSOR_DIMS = 1,
    TENSOR_TYPE = 2,
    TENSOR_SEGMENT = 3,
    TENSOR_FLOATS = 4,
    TENSOR_INT32S = 5,
    TENSOR_STRINGS = 6,
    TENSOR_INT64S = 7,
    TENSOR_NAME = 8,
    TENSOR_RAW = 9,
    TENSOR_DOUBLES = 10,
    TENSOR_UINT64S = 11,
    TENSOR_EXTERNAL = 13,
    TENSOR_LOCATION = 14
};

/* By their numbers. Those that tnsr lacks have only a name. */
static const struct type {
    int field; /* that holds its values, unless they are raw */
    tnsr_dtype dtype;
    const char *name;
} types[] = {
    {.name = "UNDEFINED"},        {TENSOR_FLOATS, TNSR_F32},    {TENSOR_INT32S, TNSR_U8},
    {TENSOR_INT32S, TNSR_I8},     {TENSOR_INT32S, TNSR_U16},    {TENSOR_INT32S, TNSR_I16},
    {TENSOR_INT32S, TNSR_I32},    {TENSOR_INT64S, TNSR_I64},    {.name = "STRING"},
    {TENSOR_INT32S, TNSR_BOOL},   {TENSOR_INT32S, TNSR_F16},    {TENSOR_DOUBLES, TNSR_F64},
    {TENSOR_UINT64S, TNSR_U32},   {TENSOR_UINT64S, TNSR_U64},   {TENSOR_FLOATS, TNSR_C64},
    {TENSOR_DOUBLES, TNSR_C128},  {TENSOR_INT32S, TNSR_BF16},   {TENSOR_INT32S, TNSR_F8E4M3},
    {.name = "FLOAT8E4M3FNUZ"},   {TENSOR_INT32S, TNSR_F8E5M2}, {.name = "FLOAT8E5M2FNUZ"},
    {TENSOR_INT32S, TNSR_U4},     {TENSOR_INT32S, TNSR_I4},     {TENSOR_INT32S, TNSR_F4E2M1},
    {TENSOR_INT32S, TNSR_F8E8M0}, {TENSOR_INT32S, TNSR_U2},     {.name = "INT2"}};

/* A field of any wire type but the first has its value's bytes from `start` to `end`. */
struct proto_field {
    int64_t number, value, start, end;
    enum wire wire;
};

/* The format_data of an entry that is a node's attribute, and no TensorProto. */
struct onnx_attribute {
    int field; /* the number of the one that has its values */
};

struct tensor {
    const char *name, *file;
    int64_t type, file_offset, file_length;
    struct shape shape;
    struct proto_field raw;
    bool is_external, is_segment;
};

extern const struct format format_onnx_tensor;

static int64_t read_varint(struct cursor *c)
{
    uint64_t value = 0, byte = 0x80;
    for (int shift = 0; byte & 0x80 && shift < 64; shift += 7)
        value |= ((byte = (uint64_t)cursor_integer(c, 1)) & 0x7f) << shift;
    if (byte & 0x80)
        cursor_fail(c, "a number has no end");
    return (int64_t)value;
}

/* Reads the field after this one, within a message. The first follows one that ends at its start.
 */
static bool next_field(struct cursor *c, int64_t end, struct proto_field *field)
{
    c->position = field->end;
    if (c->position >= end || c->status != TNSR_OK)
        return false;
    const uint64_t key = (uint64_t)read_varint(c);
    *field =
        (struct proto_field){.number = (int64_t)(key >> 3), .wire = key & 7, .start = c->position};
    if (field->wire == WIRE_VARINT || field->wire == WIRE_BYTES)
        field->value = read_varint(c);
    else if (field->wire != WIRE_32 && field->wire != WIRE_64)
        cursor_fail(c, "a field has no known kind");
    field->start = field->wire == WIRE_BYTES ? c->position : field->start;
    if (field->wire == WIRE_BYTES)
        cursor_skip(c, field->value);
    else if (field->wire == WIRE_32 || field->wire == WIRE_64)
        cursor_skip(c, field->wire == WIRE_32 ? 4 : 8);
    field->end = c->position;
    if (field->end > end || field->number == 0)
        cursor_fail(c, "a field does not fit its message");
    c->position = field->start;
    return c->status == TNSR_OK;
}

static bool is_message(const struct proto_field *field, int number)
{
    return field->number == number && field->wire == WIRE_BYTES;
}

static const char *read_text(struct cursor *c, const struct proto_field *field, struct arena *arena)
{
    cursor_limit(c, field->end - field->start, MAX_TEXT, "bytes in a name");
    return cursor_text(c, arena, field->end - field->start);
}

static void read_external(struct cursor *c, const struct proto_field *pair, struct arena *arena,
                          struct tensor *tensor)
{
    const char *key = "", *value = "";
    for (struct proto_field field = {.end = pair->start}; next_field(c, pair->end, &field);)
        if (is_message(&field, PAIR_KEY) || is_message(&field, PAIR_VALUE))
            *(field.number == PAIR_KEY ? &key : &value) = read_text(c, &field, arena);
    int64_t *number;
    if (strcmp(key, "offset") == 0)
        number = &tensor->file_offset;
    else if (strcmp(key, "length") == 0)
        number = &tensor->file_length;
    else
        number = NULL;
    tensor->file = strcmp(key, "location") == 0 ? value : tensor->file;
    if (number && (!text_to_int(value, number) || *number < 0 || *number > SHAPE_MAX_COUNT))
        cursor_fail(c, "external data has the %s '%s'", key, value);
}

static tnsr_status read_tensor(struct cursor *c, int64_t start, int64_t end, struct arena *arena,
                               struct tensor *tensor)
{
    *tensor = (struct tensor){.name = "", .file = "", .file_length = -1};
    for (struct proto_field field = {.end = start}; next_field(c, end, &field);) {
        /* A list of numbers may be packed into one field, or have a field for each. */
        while (field.number == TENSOR_DIMS && c->position < field.end &&
               cursor_limit(c, tensor->shape.rank + 1, TNSR_MAX_RANK, "axes") == TNSR_OK)
            tensor->shape.dims[tensor->shape.rank++] = read_varint(c);
        if (field.number == TENSOR_TYPE)
            tensor->type = field.value;
        else if (is_message(&field, TENSOR_NAME))
            tensor->name = read_text(c, &field, arena);
        else if (is_message(&field, TENSOR_RAW))
            tensor->raw = field;
        else if (is_message(&field, TENSOR_EXTERNAL))
            read_external(c, &field, arena, tensor);
        tensor->is_external |= field.number == TENSOR_LOCATION && field.value == 1;
        tensor->is_segment |= field.number == TENSOR_SEGMENT;
    }
    return c->status;
}

/* Branches and functions are scopes of their own, so a name may come again. */
static tnsr_status make_unique(struct container *container, const char **name, tnsr_error *error)
{
    void **count = table_place(container->state, container->input->arena, *name, strlen(*name));
    TRY_ALLOC(count, error);
    if (*count) {
        *name = arena_printf(container->arena, "%s#%d", *name, (int)(intptr_t)*count + 1);
        TRY_ALLOC(*name, error);
    }
    *count = (void *)((intptr_t)*count + 1);
    return TNSR_OK;
}

/* `name` is NULL for an initializer, which has its own. */
static tnsr_status list_tensor(struct cursor *c, struct container *container,
                               const struct proto_field *message, const char *name, int depth,
                               bool is_sparse)
{
    struct tensor tensor;
    struct tensor_entry *entry;
    TRY(read_tensor(c, message->start, message->end, container->arena, &tensor));
    const char *own = tensor.name = name ? name : tensor.name;
    TRY(make_unique(container, &tensor.name, c->error));
    tensor.name = depth == 0 && !name ? own : tensor.name;
    const struct type *type =
        tensor.type >= 0 && tensor.type < COUNT_OF(types) ? &types[tensor.type] : NULL;
    TRY(container_add_tensor(container, container->format->is_container ? tensor.name : NULL,
                             type ? type->dtype : 0, &tensor.shape, &entry, c->error));
    const int64_t bytes = dtype_packed_bytes(entry->dtype, shape_count(&tensor.shape));
    entry->storage.lies_elsewhere = tensor.is_external;
    entry->location = message->start;
    entry->storage.bytes = message->end - message->start;
    /* Only what is all in its message can be compared without being understood. */
    entry->unsupported.is_damaged = is_sparse || (tensor.is_external && (!type || type->name));
    if (is_sparse || tensor.is_segment)
        return entry_refuse(entry, container->arena, c->error, "%s",
                            is_sparse ? "a sparse tensor" : "a segment of a tensor");
    if (!type)
        return entry_refuse(entry, container->arena, c->error, "the unknown ONNX type %" PRId64,
                            tensor.type);
    if (type->name) {
        TRY(entry_refuse(entry, container->arena, c->error, "the ONNX type %s", type->name));
        entry->unsupported.is_fault = strcmp(type->name, "STRING") != 0;
    } else if (tensor.is_external ? tensor.file_length >= 0 && tensor.file_length != bytes
                                  : tensor.raw.number && tensor.raw.value != bytes) {
        return cursor_fail(c, "the bytes of '%s' do not fit its shape %s", tensor.name,
                           SHAPE_TEXT(&tensor.shape));
    }
    return TNSR_OK;
}

static tnsr_status list_sparse(struct cursor *c, struct container *container,
                               const struct proto_field *sparse, const char *name, int depth)
{
    for (struct proto_field part = {.end = sparse->start}; next_field(c, sparse->end, &part);)
        if (is_message(&part, SPARSE_VALUES))
            TRY(list_tensor(c, container, &part, name, depth, true));
    return c->status;
}

/* A Constant's value_float, value_int or a list of them. Its `part_offset` is their field. */
static tnsr_status list_numbers(struct cursor *c, struct container *container,
                                const struct proto_field *attribute, const char *name, int number)
{
    const bool are_floats = number == ATTRIBUTE_FLOAT || number == ATTRIBUTE_FLOATS;
    struct shape shape = {number >= ATTRIBUTE_FLOATS};
    struct tensor_entry *entry;
    for (struct proto_field field = {.end = attribute->start};
         next_field(c, attribute->end, &field);) {
        shape.dims[0] += field.number == number && are_floats ? (field.end - field.start) / 4 : 0;
        for (; field.number == number && !are_floats && c->position < field.end &&
               c->status == TNSR_OK;
             shape.dims[0]++)
            read_varint(c);
    }
    TRY(make_unique(container, &name, c->error));
    TRY(container_add_tensor(container, name, are_floats ? TNSR_F32 : TNSR_I64, &shape, &entry,
                             c->error));
    entry->location = attribute->start;
    entry->storage.bytes = attribute->end - attribute->start;
    entry->format_data = ARENA_COPY(container->arena, (struct onnx_attribute){number});
    TRY_ALLOC(entry->format_data, c->error);
    return c->status;
}

static tnsr_status list_graph(struct cursor *c, struct container *container,
                              const struct proto_field *graph, int depth);

/* `constant` is the name of the node's output, if it is a Constant. */
static tnsr_status list_attribute(struct cursor *c, struct container *container,
                                  const struct proto_field *attribute, const char *constant,
                                  int depth)
{
    int numbers = 0;
    for (struct proto_field field = {.end = attribute->start};
         next_field(c, attribute->end, &field);) {
        if (is_message(&field, ATTRIBUTE_GRAPH) || is_message(&field, ATTRIBUTE_GRAPHS))
            TRY(list_graph(c, container, &field, depth + 1));
        else if (constant && is_message(&field, ATTRIBUTE_TENSOR))
            TRY(list_tensor(c, container, &field, constant, depth, false));
        else if (constant && is_message(&field, ATTRIBUTE_SPARSE))
            TRY(list_sparse(c, container, &field, constant, depth));
        else if (field.number == ATTRIBUTE_FLOAT || field.number == ATTRIBUTE_INT ||
                 field.number == ATTRIBUTE_FLOATS || field.number == ATTRIBUTE_INTS)
            numbers = (int)field.number;
    }
    return constant && numbers ? list_numbers(c, container, attribute, constant, numbers)
                               : c->status;
}

static tnsr_status list_node(struct cursor *c, struct container *container,
                             const struct proto_field *node, int depth)
{
    struct proto_field output = {0};
    char type[sizeof "Constant"] = "";
    for (struct proto_field field = {.end = node->start}; next_field(c, node->end, &field);) {
        if (is_message(&field, NODE_OUTPUT))
            output = field;
        if (is_message(&field, NODE_TYPE) && field.value == (int64_t)sizeof type - 1)
            cursor_read(c, type, field.value);
    }
    c->position = output.start;
    const char *constant = strcmp(type, "Constant") == 0 && output.number
                               ? read_text(c, &output, container->arena)
                               : NULL;
    for (struct proto_field field = {.end = node->start}; next_field(c, node->end, &field);)
        if (is_message(&field, NODE_ATTRIBUTE))
            TRY(list_attribute(c, container, &field, constant, depth));
    return c->status;
}

/* The initializers come first, so that they keep their names. */
static tnsr_status list_graph(struct cursor *c, struct container *container,
                              const struct proto_field *graph, int depth)
{
    TRY(cursor_limit(c, depth, MAX_DEPTH, "levels of subgraphs"));
    for (struct proto_field field = {.end = graph->start}; next_field(c, graph->end, &field);) {
        if (is_message(&field, GRAPH_INITIALIZER))
            TRY(list_tensor(c, container, &field, NULL, depth, false));
        if (is_message(&field, GRAPH_SPARSE))
            TRY(list_sparse(c, container, &field, NULL, depth));
    }
    for (struct proto_field field = {.end = graph->start}; next_field(c, graph->end, &field);)
        if (is_message(&field, GRAPH_NODE))
            TRY(list_node(c, container, &field, depth));
    return c->status;
}

static struct cursor cursor_of(const struct container *container, tnsr_error *error)
{
    return (struct cursor){&container->input->bytes, 0, container->input->size, "the ONNX message",
                           error};
}

/* A tensor's second field is a number, and a model's is a text. */
static tnsr_status onnx_open(struct container *container, tnsr_error *error)
{
    TRY(input_make_seekable(container->input, error));
    struct cursor c = cursor_of(container, error);
    bool has_graph = false;
    container->state = ARENA_NEW(container->input->arena, struct table, 1);
    TRY_ALLOC(container->state, error);
    for (struct proto_field field = {0}; next_field(&c, c.end, &field);) {
        if (field.number == TENSOR_TYPE && field.wire == WIRE_VARINT && !has_graph) {
            container->format = &format_onnx_tensor;
            return list_tensor(&c, container, &(struct proto_field){.end = c.end}, NULL, 0, false);
        }
        has_graph |= is_message(&field, MODEL_GRAPH);
        if (is_message(&field, MODEL_GRAPH))
            TRY(list_graph(&c, container, &field, 0));
        for (struct proto_field part = {.end = field.start};
             is_message(&field, MODEL_FUNCTION) && next_field(&c, field.end, &part);)
            if (is_message(&part, FUNCTION_NODE))
                TRY(list_node(&c, container, &part, 1));
    }
    TRY(c.status);
    if (!has_graph)
        return fail_data(error,
                         "%s: not an ONNX model or tensor: it has neither a graph nor a type",
                         container->input->path);
    return container_check_names(container, error);
}

struct external {
    struct container *container;
    struct input *input;
};

static void look_for_change(void *object)
{
    const struct external *external = object;
    if (input_has_changed(external->input))
        external->container->link_has_changed = true;
}

static tnsr_status open_external(struct container *container, const struct tensor *tensor,
                                 int64_t bytes, struct arena *arena, struct flat_layout *layout,
                                 tnsr_error *error)
{
    const struct input *model = container->input;
    struct external *external =
        arena_copy(arena, &(struct external){container}, 1, sizeof *external);
    char *folder = arena_printf(arena, "%s", model->path);
    const char *path = folder ? location_child(arena, dirname(folder), tensor->file) : NULL;
    struct location_status status;
    TRY_ALLOC(external && path, error);
    if (model->is_stream || location_of(model->path)->is_standard ||
        path_leaves_folder(tensor->file) ||
        (location_look(path, &status) && status.kind != LOCATION_FILE))
        return fail_data(
            error, "%s: the data of '%s' is in '%s', which is no file within the model's folder",
            model->path, tensor->name, tensor->file);
    TRY(input_open(&external->input, arena, path, model->notifier, error));
    container->links_digest += location_digest(&external->input->status);
    if (tensor->file_offset + bytes > external->input->size)
        return fail_data(error, "%s: truncated: it has %" PRId64 " bytes, but '%s' needs %" PRId64,
                         path, external->input->size, tensor->name, tensor->file_offset + bytes);
    *layout = (struct flat_layout){&external->input->bytes, tensor->file_offset};
    return arena_defer(arena, look_for_change, external, error);
}

/* Each integer has one value, or a byte of packed ones. */
static tnsr_status gather_integers(struct cursor *c, int64_t end, int64_t size, struct spool *spool)
{
    char piece[4 * KIB];
    while (c->position < end && c->status == TNSR_OK) {
        int64_t used = 0;
        for (; used < (int64_t)sizeof piece && c->position < end && c->status == TNSR_OK;
             used += size)
            copy_bytes(piece + used, &(int64_t){read_varint(c)}, size);
        TRY(spool_append(spool, piece, used, c->error));
    }
    return c->status;
}

static tnsr_status gather_values(struct cursor *c, const struct tensor_entry *entry, int number,
                                 int64_t bytes, struct spool *spool, struct flat_layout *layout)
{
    const bool are_floats = entry->format_data
                                ? entry->dtype == TNSR_F32
                                : number == TENSOR_FLOATS || number == TENSOR_DOUBLES;
    *layout = (struct flat_layout){&spool->bytes};
    for (struct proto_field field = {.end = entry->location};
         next_field(c, entry->location + entry->storage.bytes, &field);) {
        const int64_t length = field.end - field.start, held = spool->size;
        if (field.number != number)
            continue;
        if (layout->bytes == c->bytes || held > bytes)
            return cursor_fail(c, "a tensor has more values than its shape %s",
                               SHAPE_TEXT(&entry->shape));
        if (!are_floats) {
            TRY(gather_integers(c, field.end, dtype_size(entry->dtype), spool));
        } else if (held == 0 && length == bytes) {
            *layout = (struct flat_layout){c->bytes, field.start};
        } else {
            TRY(spool_reserve(spool, held + length, c->error));
            TRY(bytes_copy(&spool->bytes, held, c->bytes, field.start, length, c->error));
        }
    }
    if (layout->bytes != c->bytes && spool->size != bytes)
        cursor_fail(c, "a tensor's values do not fit its shape %s", SHAPE_TEXT(&entry->shape));
    return c->status;
}

static tnsr_status onnx_open_store(struct container *container, const struct tensor_entry *entry,
                                   struct arena *arena, struct store **store, tnsr_error *error)
{
    const int64_t bytes = dtype_packed_bytes(entry->dtype, ELEMENT_COUNT(&entry->shape));
    struct cursor c = cursor_of(container, error);
    struct tensor tensor = {0};
    struct spool *spool;
    const struct onnx_attribute *attribute = entry->format_data;
    if (!attribute)
        TRY(read_tensor(&c, entry->location, entry->location + entry->storage.bytes, arena,
                        &tensor));
    struct flat_layout layout = {c.bytes, tensor.raw.start};
    if (tensor.is_external) {
        TRY(open_external(container, &tensor, bytes, arena, &layout, error));
    } else if (!tensor.raw.number) {
        TRY(spool_create(&spool, arena, container->options->spool_memory, error));
        TRY(gather_values(&c, entry,
                          attribute ? attribute->field
                                    : types[(uint64_t)tensor.type % COUNT_OF(types)].field,
                          bytes, spool, &layout));
    }
    layout.packed = true;
    return flat_store_open(store, arena, layout, entry->dtype, SHAPE_OF(&entry->shape), error);
}

static tnsr_status onnx_decompose(struct container *container, const struct tensor_entry *entry,
                                  struct decomposition *d, tnsr_error *error)
{
    TRY(decomposition_emit_range(d, &container->input->bytes, entry->location, entry->storage.bytes,
                                 error));
    return decomposition_end_stored(d, error);
}

#define ONNX_FORMAT                                                                         \
    .name = "onnx", .extensions = ".onnx .pb", .is_known_by_name = true, .open = onnx_open, \
    .open_store = onnx_open_store, .decompose = onnx_decompose

const struct format format_onnx = {
    .title = "an ONNX model", .is_container = true, .can.keeps_order = true, ONNX_FORMAT};
const struct format format_onnx_tensor = {.title = "an ONNX tensor", ONNX_FORMAT};
