/* Writing MRC2014. Viewers scale by the header's statistics, so those are worked out last. */
#include <math.h>

#include "base/outfile.h"
#include "base/sizes.h"
#include "base/text.h"
#include "formats/mrc/mrc.h"
#include "store/converted.h"

/* Bytes have a sign in MRC2014, so mrcfile too widens those that have none. */
tnsr_dtype mrc_stored_dtype(tnsr_dtype dtype)
{
    if (dtype == TNSR_BOOL || (dtype_is_packed(dtype) && dtype_is_integer(dtype)))
        return TNSR_I8;
    return dtype == TNSR_U8 ? TNSR_U16 : dtype_widened(dtype, true);
}

static int64_t extent_from_end(const struct tensor_entry *entry, int place)
{
    return place < entry->shape.rank ? entry->shape.dims[entry->shape.rank - 1 - place] : 1;
}

static double choose_space_group(const struct tensor_entry *entry)
{
    const double group = attributes_number(&entry->attributes, "space_group", MRC_VOLUME);
    const bool of_volumes = group >= MRC_VOLUMES && group <= MRC_LAST_OF_VOLUMES;
    if (entry->shape.rank == 2)
        return MRC_IMAGES;
    if (entry->shape.rank == 4)
        return of_volumes ? group : MRC_VOLUMES;
    /* A stack of one image would be read as that image. */
    return of_volumes || !(group >= 0 && group < INT32_MAX) ||
                   (group == MRC_IMAGES && entry->shape.dims[0] == 1)
               ? MRC_VOLUME
               : group;
}

/* One number stands for all three. False unless they are finite, and fit the header. */
static bool get_triple(const struct attributes *attributes, const char *name, double *values)
{
    if (attributes_numbers(attributes, name, 1, values))
        values[1] = values[2] = values[0];
    else if (attributes_find(attributes, name) && !attributes_numbers(attributes, name, 3, values))
        return false;
    return fabs(values[0]) <= INT32_MAX && fabs(values[1]) <= INT32_MAX &&
           fabs(values[2]) <= INT32_MAX;
}

/* Returns the name of an attribute that does not fit, or NULL. */
static const char *write_geometry(struct fixed_header *header, const struct tensor_entry *entry)
{
    const struct attributes *attributes = &entry->attributes;
    const double group = choose_space_group(entry);
    double order[3] = {1, 2, 3}, sampling[3] = {0}, voxel[3] = {0}, origin[3] = {0}, start[3] = {0},
           angles[3] = {90, 90, 90};
    const struct {
        const char *name;
        double *values;
    } triples[] = {{"axis_order", order}, {"sampling", sampling}, {"voxel_size", voxel},
                   {"origin", origin},    {"start", start},       {"cell_angles", angles}};
    for (int i = 0; i < COUNT_OF(triples); i++)
        if (!get_triple(attributes, triples[i].name, triples[i].values))
            return triples[i].name;
    for (int i = 0; i < 3; i++)
        if ((order[i] != 1 && order[i] != 2 && order[i] != 3) || order[i] == order[(i + 1) % 3])
            return "axis_order";
    for (int i = 0; i < 3; i++) {
        const int axis = (int)order[i] - 1;
        if (i == 2 && group == MRC_IMAGES && sampling[axis] < 1)
            sampling[axis] = 1;
        if (sampling[axis] < 1 || entry->shape.rank == 4)
            sampling[axis] = (double)extent_from_end(entry, i);
    }
    for (int i = 0; i < 3; i++) {
        fixed_set(header, MRC_EXTENTS, TNSR_I32, i,
                  (double)(extent_from_end(entry, i) * (i == 2 ? extent_from_end(entry, 3) : 1)));
        fixed_set(header, MRC_START, TNSR_I32, i, start[i]);
        fixed_set(header, MRC_SAMPLING, TNSR_I32, i, sampling[i]);
        fixed_set(header, MRC_CELL, TNSR_F32, i, voxel[i] * sampling[i]);
        fixed_set(header, MRC_ANGLES, TNSR_F32, i, angles[i]);
        fixed_set(header, MRC_AXIS_ORDER, TNSR_I32, i, order[i]);
        fixed_set(header, MRC_ORIGIN, TNSR_F32, i, origin[i]);
    }
    fixed_set(header, MRC_SPACE_GROUP, TNSR_I32, 0, group);
    return NULL;
}

static bool write_labels(struct fixed_header *header, const struct attribute *labels)
{
    const int64_t count = ELEMENT_COUNT(&labels->shape);
    bool fits = labels->texts && count <= MRC_MOST_LABELS;
    for (int i = 0; fits && i < count; i++)
        fits = fixed_set_text(header, MRC_LABELS + i * MRC_LABEL_BYTES, MRC_LABEL_BYTES,
                              labels->texts[i]);
    fixed_set(header, MRC_LABEL_COUNT, TNSR_I32, 0, fits ? (double)count : 0);
    return fits;
}

static tnsr_status describe(const struct writer *writer, const struct tensor_entry *entry,
                            struct fixed_header *header, tnsr_error *error)
{
    const struct mrc_mode *mode = mrc_modes;
    while (mode->bits && mode->dtype != entry->dtype)
        mode++;
    if (!mode->bits)
        return with_hint(fail_usage(error, "%s: an MRC file cannot hold %s", writer->file->path,
                                    dtype_name(entry->dtype)),
                         error, "give --dtype %s", dtype_is_complex(entry->dtype) ? "c64" : "f32");
    if (entry->shape.rank < 2 || entry->shape.rank > 4 || ELEMENT_COUNT(&entry->shape) == 0 ||
        max64(max64(extent_from_end(entry, 0), extent_from_end(entry, 1)),
              extent_from_end(entry, 2) * extent_from_end(entry, 3)) > INT32_MAX)
        return fail_usage(error,
                          "%s: an MRC file holds an image, a volume or a stack of them, not the "
                          "shape %s",
                          writer->file->path, SHAPE_TEXT(&entry->shape));
    for (int i = 0; i < entry->attributes.count; i++) {
        const struct attribute *own = &entry->attributes.items[i];
        if (strcmp(own->name, "labels") == 0
                ? !write_labels(header, own)
                : text_find_word(
                      "voxel_size origin start sampling cell_angles axis_order space_group", ' ',
                      own->name) < 0)
            return fixed_refuse_attribute(writer, own->name, error);
    }
    fixed_set(header, MRC_MODE, TNSR_I32, 0, mode->number);
    fixed_set(header, MRC_VERSION, TNSR_I32, 0, 20141);
    if (fixed_get(header, MRC_IMOD_STAMP, TNSR_I32, 0) == MRC_IMOD)
        header->bytes[MRC_IMOD_FLAGS] |= 1;
    copy_bytes(header->bytes + MRC_MAGIC, "MAP DD", 6);
    const char *misfit = write_geometry(header, entry);
    return misfit ? fixed_refuse_attribute(writer, misfit, error) : TNSR_OK;
}

tnsr_status mrc_create_store(struct writer *writer, int index, struct arena *arena,
                             struct store **store, tnsr_error *error)
{
    const struct tensor_entry *entry = writer->entries[index], *origin = entry->request->origin;
    const int64_t start = origin ? origin->location : MRC_HEADER_BYTES;
    struct fixed_header *header = writer->state = ARENA_NEW(writer->arena, struct fixed_header, 1);
    TRY_ALLOC(header, error);
    if (origin)
        copy_bytes(header->bytes + MRC_EXTRA,
                   ((const struct mrc_entry *)origin->format_data)->extra, MRC_ORIGIN - MRC_EXTRA);
    fixed_set(header, MRC_EXTENDED_BYTES, TNSR_I32, 0, (double)(start - MRC_HEADER_BYTES));
    TRY(describe(writer, entry, header, error));
    TRY(outfile_reserve(writer->file,
                        start + ELEMENT_COUNT(&entry->shape) * dtype_size(entry->dtype), error));
    if (start > MRC_HEADER_BYTES)
        TRY(bytes_copy(writer->bytes, MRC_HEADER_BYTES, &writer->origin->input->bytes,
                       MRC_HEADER_BYTES, start - MRC_HEADER_BYTES, error));
    return entry_open_flat(entry, writer->bytes, start, arena, store, error);
}

enum { LANES = 8, PIECE = 8192 };

/* The sums are of differences from the first value, which keeps the variance exact enough. */
struct statistics {
    double first, least[LANES], greatest[LANES], sum[LANES], squares[LANES];
};

ALSO_FOR_AVX2 static void add_values(struct statistics *restrict s, const double *restrict values,
                                     int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES) {
        for (int k = 0; k < LANES; k++) {
            const double value = values[i + k] - s->first;
            s->least[k] = value < s->least[k] ? value : s->least[k];
            s->greatest[k] = value > s->greatest[k] ? value : s->greatest[k];
            s->sum[k] += value;
            s->squares[k] += value * value;
        }
    }
}

static tnsr_status gather_statistics(struct bytes *bytes, int64_t start, tnsr_dtype dtype,
                                     int64_t count, struct statistics *s, tnsr_error *error)
{
    float stored[PIECE];
    double values[PIECE];
    for (int64_t done = 0; done < count; done += PIECE) {
        const int64_t taken = min64(PIECE, count - done);
        TRY(bytes->read(bytes, start + done * dtype_size(dtype), stored, taken * dtype_size(dtype),
                        error));
        numbers_convert(TNSR_F64, values, 1, dtype, stored, taken);
        s->first = done ? s->first : values[0];
        for (int64_t i = taken; i < round_up(taken, LANES); i++)
            values[i] = s->first;
        add_values(s, values, taken);
    }
    for (int k = 1; k < LANES; k++) {
        s->least[0] = fmin(s->least[0], s->least[k]);
        s->greatest[0] = fmax(s->greatest[0], s->greatest[k]);
        s->sum[0] += s->sum[k];
        s->squares[0] += s->squares[k];
    }
    return TNSR_OK;
}

tnsr_status mrc_finish_store(struct writer *writer, int index, tnsr_error *error)
{
    const struct tensor_entry *entry = writer->entries[index];
    struct fixed_header *header = writer->state;
    const int64_t count = ELEMENT_COUNT(&entry->shape);
    struct statistics s = {NAN};
    if (!dtype_is_complex(entry->dtype))
        TRY(gather_statistics(writer->bytes,
                              MRC_HEADER_BYTES +
                                  (int64_t)fixed_get(header, MRC_EXTENDED_BYTES, TNSR_I32, 0),
                              entry->dtype, count, &s, error));
    const double mean = s.sum[0] / (double)count;
    /* Values in the wrong order, and a negative deviation, say that they are not known. */
    const bool is_known = isfinite(s.first + mean);
    fixed_set(header, MRC_STATISTICS, TNSR_F32, 0, is_known ? s.first + s.least[0] : 0);
    fixed_set(header, MRC_STATISTICS, TNSR_F32, 1, is_known ? s.first + s.greatest[0] : -1);
    fixed_set(header, MRC_STATISTICS, TNSR_F32, 2, is_known ? s.first + mean : -2);
    fixed_set(header, MRC_RMS, TNSR_F32, 0,
              is_known ? sqrt(fmax(s.squares[0] / (double)count - mean * mean, 0)) : -1);
    return writer->bytes->write(writer->bytes, 0, header->bytes, MRC_HEADER_BYTES, error);
}
