/* Reading MRC2014, in the shapes that mrcfile gives: an image, a volume, or a stack of either. */
#include <math.h>

#include "base/sizes.h"
#include "formats/mrc/mrc.h"
#include "store/converted.h"

enum { COMPLEX_INTEGERS = 3, NIBBLES = 101 };

const struct mrc_mode mrc_modes[] = {{0, TNSR_I8, 8},
                                     {1, TNSR_I16, 16},
                                     {2, TNSR_F32, 32},
                                     {4, TNSR_C64, 64},
                                     {6, TNSR_U16, 16},
                                     {12, TNSR_F16, 16},
                                     {COMPLEX_INTEGERS, TNSR_C64, 32},
                                     {NIBBLES, TNSR_U8, 4},
                                     {0}};

static double integer(const struct fixed_header *header, int offset, int index)
{
    return fixed_get(header, offset, TNSR_I32, index);
}

/* Many writers leave the machine's stamp out, or get it wrong. Small numbers then show the order.
 */
static void find_byte_order(struct fixed_header *header)
{
    const unsigned char *bytes = header->bytes;
    if (bytes[MRC_MODE] || bytes[MRC_MODE + 3])
        header->big_endian = bytes[MRC_MODE + 3];
    else if (bytes[MRC_AXIS_ORDER] || bytes[MRC_AXIS_ORDER + 3])
        header->big_endian = bytes[MRC_AXIS_ORDER + 3];
    else
        header->big_endian = bytes[MRC_MACHINE] == 0x11;
}

static tnsr_status mrc_probe(struct input *input, enum signature_match *signature,
                             tnsr_error *error)
{
    (void)error;
    const unsigned char *head = input->head;
    *signature = SIGNATURE_NONE;
    /* No text has the zeros that are in the middle of the mode. */
    if (input->head_size > MRC_RMS && memcmp(head + MRC_MAGIC, "MAP", 3) == 0 &&
        !head[MRC_MODE + 1] && !head[MRC_MODE + 2])
        *signature = SIGNATURE_SHORT;
    return TNSR_OK;
}

static tnsr_status read_shape(const struct fixed_header *header, const char *path,
                              struct shape *shape, const char **names, tnsr_error *error)
{
    static const char *const letters[] = {"x", "y", "z"};
    const double group = integer(header, MRC_SPACE_GROUP, 0);
    const int64_t sections = (int64_t)integer(header, MRC_EXTENTS, 2),
                  depth = (int64_t)integer(header, MRC_SAMPLING, 2);
    const bool has_volumes = group >= MRC_VOLUMES && group <= MRC_LAST_OF_VOLUMES;
    int seen = 0;
    if (has_volumes && (depth < 1 || sections % depth))
        return fail_data(error, "%s: its MRC header is damaged: its sections make no whole volumes",
                         path);
    shape->rank = has_volumes ? 4 : 3 - (group == MRC_IMAGES && sections == 1);
    for (int i = 0; i < 3; i++) {
        const double axis = integer(header, MRC_AXIS_ORDER, i);
        seen |= axis >= 1 && axis <= 3 ? 1 << (int)axis : 0;
    }
    for (int i = 0; i < 3 && i < shape->rank; i++) {
        shape->dims[shape->rank - 1 - i] = (int64_t)integer(header, MRC_EXTENTS, i);
        names[shape->rank - 1 - i] =
            letters[seen == 14 ? (int)integer(header, MRC_AXIS_ORDER, i) - 1 : i];
    }
    if (has_volumes) {
        shape->dims[0] = sections / depth;
        shape->dims[1] = depth;
        names[0] = "volume";
    } else if (group == MRC_IMAGES && shape->rank == 3) {
        names[0] = "image";
    }
    return TNSR_OK;
}

/* It is left out if it has the usual values. */
static bool add_triple(struct attributes *attributes, struct arena *arena, const char *name,
                       tnsr_dtype dtype, const double *values, const double *usual)
{
    return (values[0] == usual[0] && values[1] == usual[1] && values[2] == usual[2]) ||
           attributes_set_numbers(attributes, arena, name, dtype, &(struct shape){1, {3}}, values);
}

static bool read_geometry(const struct fixed_header *header, const struct tensor_entry *entry,
                          struct attributes *attributes, struct arena *arena)
{
    static const double zeros[3];
    double voxel[3], origin[3], start[3], sampling[3], extents[3] = {1, 1, 1}, angles[3], order[3];
    for (int i = 0; i < 3; i++) {
        const int axis = entry_find_axis(entry, (char[]){(char)('x' + i), '\0'});
        extents[i] = axis < 0 ? 1 : (double)entry->shape.dims[axis];
        sampling[i] = integer(header, MRC_SAMPLING, i);
        voxel[i] = sampling[i] > 0 ? fixed_get(header, MRC_CELL, TNSR_F32, i) / sampling[i] : 0;
        origin[i] = fixed_get(header, MRC_ORIGIN, TNSR_F32, i);
        start[i] = integer(header, MRC_START, i);
        angles[i] = fixed_get(header, MRC_ANGLES, TNSR_F32, i);
        angles[i] = angles[i] != 0 ? angles[i] : 90;
        order[i] = integer(header, MRC_AXIS_ORDER, i);
    }
    const bool has_order =
        order[0] * order[1] * order[2] == 6 && order[0] + order[1] + order[2] == 6;
    return add_triple(attributes, arena, "voxel_size", TNSR_F32, voxel, zeros) &&
           add_triple(attributes, arena, "origin", TNSR_F32, origin, zeros) &&
           add_triple(attributes, arena, "start", TNSR_I32, start, zeros) &&
           (sampling[0] < 1 || sampling[1] < 1 || sampling[2] < 1 ||
            add_triple(attributes, arena, "sampling", TNSR_I32, sampling, extents)) &&
           add_triple(attributes, arena, "cell_angles", TNSR_F32, angles, (double[]){90, 90, 90}) &&
           (!has_order ||
            add_triple(attributes, arena, "axis_order", TNSR_I32, order, (double[]){1, 2, 3})) &&
           attributes_set_number(attributes, arena, "space_group", TNSR_I32,
                                 integer(header, MRC_SPACE_GROUP, 0));
}

static tnsr_status read_labels(const struct fixed_header *header, struct attributes *attributes,
                               struct arena *arena, tnsr_error *error)
{
    struct attribute labels = {"labels", .is_list = true,
                               .texts = ARENA_NEW(arena, const char *, MRC_MOST_LABELS)};
    int64_t count = 0;
    TRY_ALLOC(labels.texts, error);
    for (int i = 0; i < MRC_MOST_LABELS && i < integer(header, MRC_LABEL_COUNT, 0); i++) {
        labels.texts[count] =
            fixed_get_text(header, MRC_LABELS + i * MRC_LABEL_BYTES, MRC_LABEL_BYTES, arena);
        TRY_ALLOC(labels.texts[count], error);
        count += *labels.texts[count] != '\0';
    }
    TRY(extents_keep(&labels.shape, arena, &(struct shape){1, {count}}, error));
    TRY_ALLOC(count == 0 || attributes_add(attributes, arena, &labels), error);
    return TNSR_OK;
}

static tnsr_status mrc_open(struct container *container, tnsr_error *error)
{
    struct input *input = container->input;
    struct mrc_entry own = {mrc_modes};
    struct fixed_header header;
    struct tensor_entry *entry;
    struct shape shape = {0};
    const char *names[4] = {0};
    TRY(input->bytes.read(&input->bytes, 0, header.bytes, MRC_HEADER_BYTES, error));
    find_byte_order(&header);
    while (own.mode->bits && own.mode->number != integer(&header, MRC_MODE, 0))
        own.mode++;
    if (!own.mode->bits)
        return fail_data(error, "%s: it has MRC's mode %.0f, which tnsr does not read", input->path,
                         integer(&header, MRC_MODE, 0));
    const int64_t extended = (int64_t)integer(&header, MRC_EXTENDED_BYTES, 0);
    if (extended < 0)
        return fail_data(error, "%s: its MRC header is damaged: a size is negative", input->path);
    /* IMOD says whether its bytes have a sign. */
    const bool is_unsigned = own.mode->dtype == TNSR_I8 &&
                             integer(&header, MRC_IMOD_STAMP, 0) == MRC_IMOD &&
                             !((int64_t)integer(&header, MRC_IMOD_FLAGS, 0) & 1);
    TRY(read_shape(&header, input->path, &shape, names, error));
    TRY(container_add_tensor(container, NULL, is_unsigned ? TNSR_U8 : own.mode->dtype, &shape,
                             &entry, error));
    TRY(fixed_name_axes(entry, names, container->arena, error));
    TRY(read_labels(&header, &entry->attributes, container->arena, error));
    copy_bytes(own.extra, header.bytes + MRC_EXTRA, sizeof own.extra);
    entry->format_data = ARENA_COPY(container->arena, own);
    TRY_ALLOC(entry->format_data &&
                  read_geometry(&header, entry, &entry->attributes, container->arena),
              error);
    entry->storage.big_endian = header.big_endian;
    entry->location = MRC_HEADER_BYTES + extended;
    const int64_t row_bytes = ceil_div(shape.dims[shape.rank - 1] * own.mode->bits, 8);
    TRY(fixed_expect(input, entry->location + dims_count(shape.rank - 1, shape.dims) * row_bytes,
                     error));
    return own.mode->bits != dtype_bits(entry->dtype) || (extended && input->is_stream)
               ? input_make_seekable(input, error)
               : TNSR_OK;
}

/* Each row of four-bit values begins with a byte of its own. */
struct nibbles {
    struct store store, *padded;
};

static tnsr_status read_nibbles(struct store *store, const struct box *box, void *to,
                                tnsr_error *error)
{
    struct store *padded = ((struct nibbles *)store)->padded;
    struct box own = *box;
    own.dims = padded->shape.dims;
    return padded->read(padded, &own, to, error);
}

static tnsr_status open_nibbles(const struct tensor_entry *entry, struct bytes *bytes,
                                struct arena *arena, struct store **store, tnsr_error *error)
{
    struct nibbles *nibbles = ARENA_NEW(arena, struct nibbles, 1);
    struct shape padded = *SHAPE_OF(&entry->shape);
    TRY_ALLOC(nibbles, error);
    padded.dims[padded.rank - 1] = round_up(padded.dims[padded.rank - 1], 2);
    TRY(flat_store_open(&nibbles->padded, arena,
                        (struct flat_layout){bytes, entry->location, .packed = true}, TNSR_U4,
                        &padded, error));
    nibbles->store = (struct store){.read = read_nibbles,
                                    .dtype = TNSR_U8,
                                    .shape = *SHAPE_OF(&entry->shape),
                                    .access = nibbles->padded->access,
                                    .cost = bytes->cost,
                                    .label = bytes->label};
    *store = &nibbles->store;
    return TNSR_OK;
}

static tnsr_status open_complex_integers(const struct tensor_entry *entry, struct bytes *bytes,
                                         struct arena *arena, struct store **store,
                                         tnsr_error *error)
{
    int64_t *strides = ARENA_NEW(arena, int64_t, entry->shape.rank);
    struct store *parts[2];
    TRY_ALLOC(strides, error);
    dims_strides(entry->shape.rank, entry->shape.dims, strides);
    for (int i = 0; i < entry->shape.rank; i++)
        strides[i] *= 2 * (int64_t)sizeof(int16_t);
    for (int64_t i = 0; i < 2; i++)
        TRY(flat_store_open(&parts[i], arena,
                            (struct flat_layout){bytes, entry->location + 2 * i,
                                                 entry->storage.big_endian, .strides = strides},
                            TNSR_I16, SHAPE_OF(&entry->shape), error));
    return merged_store_open(store, arena, parts, 2, entry->dtype, error);
}

static tnsr_status mrc_open_store(struct container *container, const struct tensor_entry *entry,
                                  struct arena *arena, struct store **store, tnsr_error *error)
{
    struct bytes *bytes = &container->input->bytes;
    switch (((const struct mrc_entry *)entry->format_data)->mode->number) {
    case NIBBLES: return open_nibbles(entry, bytes, arena, store, error);
    case COMPLEX_INTEGERS: return open_complex_integers(entry, bytes, arena, store, error);
    default: return entry_open_flat(entry, bytes, entry->location, arena, store, error);
    }
}

/* What an extended header holds is unknown, so its byte order cannot be changed. */
static bool mrc_keeps_tags(const struct tensor_entry *image)
{
    return !image->storage.big_endian;
}

static tnsr_status mrc_find_loss(struct container *container, const struct tensor_entry *read,
                                 const struct tensor_entry *written, const char **what,
                                 tnsr_error *error)
{
    (void)container;
    (void)error;
    if (attributes_find(&read->attributes, "voxel_size") &&
        !attributes_find(&written->attributes, "voxel_size"))
        *what = "its voxel size";
    else if (read->location > MRC_HEADER_BYTES && !written->request->origin)
        *what = "its extended header";
    return TNSR_OK;
}

const struct format format_mrc = {.name = "mrc",
                                  .title = "an MRC file",
                                  .extensions = ".mrc .mrcs .map .st .rec",
                                  .is_image = true,
                                  .seeks = true,
                                  .can.has_attributes = true,
                                  .probe = mrc_probe,
                                  .open = mrc_open,
                                  .open_store = mrc_open_store,
                                  .create_store = mrc_create_store,
                                  .finish_store = mrc_finish_store,
                                  .stored_dtype = mrc_stored_dtype,
                                  .find_loss = mrc_find_loss,
                                  .keeps_tags = mrc_keeps_tags,
                                  .follow_header = mrc_follow};
