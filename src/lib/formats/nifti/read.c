/* Reading NIfTI-1 and NIfTI-2: one file, or a header with its image beside it. */
#include <math.h>
#include <strings.h>

#include "base/sizes.h"
#include "formats/formats.h"
#include "formats/nifti/nifti.h"

enum { SIZE_1 = 348, SIZE_2 = 540, MAGIC_1 = 344, MAGIC_2 = 4, GLMIN = 144 };

/* From the input's first bytes. The version stays 0 unless it is NIfTI. */
static void identify(const struct input *input, struct nifti_header *header)
{
    *header = (struct nifti_header){0};
    copy_bytes(header->fixed.bytes, input->head, input->head_size);
    header->fixed.big_endian = input->head[0] == 0;
    const double size = fixed_get(&header->fixed, 0, TNSR_I32, 0);
    const unsigned char *magic = header->fixed.bytes + (size == SIZE_1 ? MAGIC_1 : MAGIC_2);
    header->is_pair = magic[1] == 'i';
    if ((size == SIZE_1 || size == SIZE_2) && magic[0] == 'n' &&
        (magic[1] == '+' || header->is_pair) && magic[2] == (size == SIZE_1 ? '1' : '2') &&
        !magic[3])
        header->version = size == SIZE_1 ? 1 : 2;
}

static bool has_ending(const char *path, const char *ending)
{
    const size_t length = stream_codec_strip(path, strlen(path));
    return length > 4 && strncasecmp(path + length - 4, ending, 4) == 0;
}

/* The other file of a pair, which may be compressed or not. `*out` is NULL if it is absent. */
static tnsr_status open_other(struct input **out, const struct input *own, const char *ending,
                              const char *capitals, tnsr_error *error)
{
    const int length = (int)stream_codec_strip(own->path, strlen(own->path));
    const char *const compressions[] = {own->path + length, "", ".gz"};
    *out = NULL;
    for (int i = 0; i < COUNT_OF(compressions) && !*out; i++) {
        const char *path =
            arena_printf(own->arena, "%.*s%s%s", length - 4, own->path,
                         own->path[length - 1] < 'a' ? capitals : ending, compressions[i]);
        struct location_status status;
        TRY_ALLOC(path, error);
        if (location_look(path, &status) && status.kind == LOCATION_FILE)
            TRY(input_open(out, own->arena, path, own->notifier, error));
    }
    return *out ? format_decompress(out, true, error) : TNSR_OK;
}

static tnsr_status nifti_probe(struct input *input, enum signature_match *signature,
                               tnsr_error *error)
{
    struct nifti_header header;
    struct input *beside = NULL;
    identify(input, &header);
    *signature = header.version ? SIGNATURE_LONG : SIGNATURE_NONE;
    if (!header.version && has_ending(input->path, ".img"))
        TRY(open_other(&beside, input, ".hdr", ".HDR", error));
    if (beside)
        identify(beside, &header);
    if (beside && header.version && header.is_pair)
        *signature = SIGNATURE_BESIDE;
    return TNSR_OK;
}

static tnsr_status read_shape(const struct nifti_header *header, const char *path,
                              struct shape *shape, tnsr_error *error)
{
    const double rank = nifti_get(header, NIFTI_DIM, 0);
    if (rank < 1 || rank > 7)
        return fail_data(error, "%s: its NIfTI header is damaged: it states %g axes", path, rank);
    shape->rank = (int)rank;
    for (int i = 0; i < shape->rank; i++)
        shape->dims[i] = (int64_t)fmin(nifti_get(header, NIFTI_DIM, i + 1), 2.0 * SHAPE_MAX_COUNT);
    /* FreeSurfer has two ways to fit a long vector into NIfTI-1. */
    if (header->version == 1 && rank >= 3 && shape->dims[1] == 1) {
        if (shape->dims[0] == -1 && shape->dims[2] == 1)
            shape->dims[0] = (int64_t)fixed_get(&header->fixed, GLMIN, TNSR_I32, 0);
        if (shape->dims[0] == 27307 && shape->dims[2] == 6) {
            shape->dims[0] *= 6;
            shape->dims[2] = 1;
        }
    }
    return TNSR_OK;
}

/* A colour's channels lie side by side, and become the last axis. */
static tnsr_status lay_out_colours(struct tensor_entry *entry, struct arena *arena,
                                   tnsr_error *error)
{
    const int last = entry->shape.rank - 1;
    int64_t strides[TNSR_MAX_RANK], span;
    entry->axes[last].name = "channel";
    strides[last] = 1;
    for (int i = 0; i < last; i++)
        strides[i] = i ? strides[i - 1] * entry->shape.dims[i - 1] : entry->shape.dims[last];
    return entry_set_strides(entry, arena, strides, &span, error);
}

static tnsr_status describe(struct container *container, const struct nifti_header *header,
                            struct tensor_entry **out, tnsr_error *error)
{
    static const char *const names[] = {"x", "y", "z", "t", "u", "v", "w", NULL};
    const char *path = container->input->path;
    const double code = nifti_get(header, NIFTI_DATATYPE, 0),
                 slope = nifti_get(header, NIFTI_SLOPE, 0),
                 intercept = nifti_get(header, NIFTI_INTERCEPT, 0);
    const struct nifti_type *type = nifti_types;
    struct arena *arena = container->arena;
    struct shape shape = {0};
    while (type->code && type->code != code)
        type++;
    if (!type->code)
        return fail_data(error, "%s: it has NIfTI's datatype %g%s, which tnsr does not read", path,
                         code, code == 1536 || code == 2048 ? ", of 128-bit floats" : "");
    TRY(read_shape(header, path, &shape, error));
    const int rank = shape.rank;
    if (type->channels)
        shape.dims[shape.rank++] = type->channels;
    TRY(container_add_tensor(container, NULL, type->dtype, &shape, out, error));
    struct tensor_entry *entry = *out;
    struct attributes *attributes = &entry->attributes;
    entry->storage.big_endian = header->fixed.big_endian;
    entry->storage.fortran = true;
    TRY(fixed_name_axes(entry, names, arena, error));
    TRY_ALLOC(nifti_read_geometry(header, rank, attributes, arena) &&
                  nifti_read_plain(header, attributes, arena) &&
                  (header->version == 1 ||
                   attributes_set_number(attributes, arena, "nifti_version", TNSR_I32, 2)),
              error);
    if (type->channels)
        return lay_out_colours(entry, arena, error);
    if (slope != 0 && isfinite(slope) && (slope != 1 || intercept != 0))
        TRY_ALLOC(attributes_set_number(attributes, arena, "scale_factor", TNSR_F64, slope) &&
                      attributes_set_number(attributes, arena, "add_offset", TNSR_F64, intercept),
                  error);
    return TNSR_OK;
}

/* Finds the file that has the header, and that which has the image, and reads the header. */
static tnsr_status open_files(struct input **of_header, struct input **of_image,
                              struct nifti_header *header, tnsr_error *error)
{
    struct input *input = *of_header;
    identify(input, header);
    if (!header->version && has_ending(input->path, ".img"))
        TRY(open_other(of_header, input, ".hdr", ".HDR", error));
    if (*of_header)
        identify(*of_header, header);
    if (!*of_header || !header->version)
        return fail_data(error, "%s: it has no NIfTI header", input->path);
    int64_t got;
    TRY(input_read_some(*of_header, 0, header->fixed.bytes, nifti_header_bytes(header->version),
                        &got, error));
    if (got < nifti_header_bytes(header->version) - 4)
        return fail_data(error, "%s: truncated: its NIfTI header is cut short", (*of_header)->path);
    if (!header->is_pair || *of_header != input)
        return TNSR_OK;
    *of_image = NULL;
    if (has_ending(input->path, ".hdr"))
        TRY(open_other(of_image, input, ".img", ".IMG", error));
    if (!*of_image)
        return fail_data(error, "%s: it is a NIfTI header alone, with no .img file beside it",
                         input->path);
    /* Nothing reads it to its end later, so its checksum is checked now. */
    return input_make_seekable(*of_image, error);
}

static tnsr_status nifti_open(struct container *container, tnsr_error *error)
{
    struct input *of_header = container->input, *of_image = container->input;
    struct nifti_header header;
    struct tensor_entry *entry;
    TRY(open_files(&of_header, &of_image, &header, error));
    TRY(describe(container, &header, &entry, error));
    container->state = of_image;
    const int size = nifti_header_bytes(header.version);
    const double offset = nifti_get(&header, NIFTI_VOX_OFFSET, 0);
    if (!(offset >= 0 && offset < SHAPE_MAX_COUNT))
        return fail_data(error, "%s: its NIfTI header is damaged: its vox_offset is %g",
                         of_header->path, offset);
    entry->location = max64((int64_t)offset, header.is_pair ? 0 : size);
    const bool has_extensions = header.fixed.bytes[size - 4] && !header.is_pair;
    entry->format_data = ARENA_COPY(
        container->arena, (struct nifti_entry){size, has_extensions ? entry->location : size,
                                               !header.fixed.big_endian});
    TRY_ALLOC(entry->format_data, error);
    TRY(fixed_expect(of_image,
                     entry->location + ELEMENT_COUNT(&entry->shape) * dtype_size(entry->dtype),
                     error));
    return entry->storage.strides || (has_extensions && of_image->is_stream)
               ? input_make_seekable(of_image, error)
               : TNSR_OK;
}

static tnsr_status nifti_open_store(struct container *container, const struct tensor_entry *entry,
                                    struct arena *arena, struct store **store, tnsr_error *error)
{
    struct input *of_image = container->state;
    return entry_open_flat(entry, &of_image->bytes, entry->location, arena, store, error);
}

static bool nifti_keeps_tags(const struct tensor_entry *image)
{
    return ((const struct nifti_entry *)image->format_data)->can_copy_extensions;
}

static tnsr_status nifti_find_loss(struct container *container, const struct tensor_entry *read,
                                   const struct tensor_entry *written, const char **what,
                                   tnsr_error *error)
{
    (void)container;
    (void)error;
    const struct nifti_entry *own = read->format_data;
    if (attributes_find(&read->attributes, "affine") &&
        !attributes_find(&written->attributes, "affine"))
        *what = "its affine";
    else if (own->extensions_end > own->extensions_start && !written->request->origin)
        *what = "its header's extensions";
    else if (entry_find_axis(read, "channel") >= 0)
        *what = "its colours";
    return TNSR_OK;
}

const struct format format_nifti = {.name = "nifti",
                                    .alias = "nii",
                                    .title = "a NIfTI image",
                                    .extensions = ".nii",
                                    .is_image = true,
                                    .is_column_major = true,
                                    .can.has_attributes = true,
                                    .probe = nifti_probe,
                                    .open = nifti_open,
                                    .open_store = nifti_open_store,
                                    .create_store = nifti_create_store,
                                    .stored_dtype = nifti_stored_dtype,
                                    .find_loss = nifti_find_loss,
                                    .keeps_tags = nifti_keeps_tags,
                                    .follow_header = nifti_follow};
