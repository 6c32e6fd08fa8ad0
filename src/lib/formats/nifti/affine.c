/* The matrices that take a voxel's indices to its place in space. A header has two: the sform as
 * it is, and the qform as a rotation with the voxels' sizes. */
#include <float.h>
#include <math.h>

#include "base/sizes.h"
#include "formats/nifti/nifti.h"

enum { SCANNER = 1, ALIGNED = 2, UNITS_OF_SPACE = 7 };
static const struct shape matrix_shape = {2, {4, 4}};

struct affine {
    double at[4][4];
};

static struct affine read_qform(const struct nifti_header *header)
{
    double q[6];
    for (int i = 0; i < COUNT_OF(q); i++)
        q[i] = nifti_get(header, NIFTI_QUATERNION, i);
    /* Of a half turn, rounding leaves a little either side of 0. */
    const double b = q[0], c = q[1], d = q[2], rest = 1 - (b * b + c * c + d * d),
                 a = rest > 3 * (header->version == 1 ? FLT_EPSILON : DBL_EPSILON) ? sqrt(rest) : 0,
                 s = 2 / (a * a + b * b + c * c + d * d);
    struct affine m = {{{1 - s * (c * c + d * d), s * (b * c - a * d), s * (b * d + a * c), q[3]},
                        {s * (b * c + a * d), 1 - s * (b * b + d * d), s * (c * d - a * b), q[4]},
                        {s * (b * d - a * c), s * (c * d + a * b), 1 - s * (b * b + c * c), q[5]},
                        {0, 0, 0, 1}}};
    for (int k = 0; k < 3; k++) {
        const double size = fabs(nifti_get(header, NIFTI_PIXDIM, k + 1)),
                     sign = k == 2 && nifti_get(header, NIFTI_PIXDIM, 0) < 0 ? -1 : 1;
        for (int i = 0; i < 3; i++)
            m.at[i][k] = m.at[i][k] * sign * (size != 0 ? size : 1) + 0.0;
    }
    return m;
}

static bool are_near(const struct affine *a, const struct affine *b)
{
    bool near = true;
    for (int i = 0; i < 3; i++)
        for (int k = 0; k < 4; k++)
            near &= fabs(a->at[i][k] - b->at[i][k]) <= 1e-5 * (1 + fabs(a->at[i][k]));
    return near;
}

static bool set_matrix(struct attributes *attributes, struct arena *arena, const char *name,
                       const struct affine *m)
{
    return attributes_set_numbers(attributes, arena, name, TNSR_F64, &matrix_shape,
                                  (const double *)m);
}

static bool get_matrix(const struct attributes *attributes, const char *name, struct affine *m)
{
    return attributes_numbers(attributes, name, 16, (double *)m);
}

bool nifti_read_geometry(const struct nifti_header *header, int rank, struct attributes *attributes,
                         struct arena *arena)
{
    const bool has_sform = nifti_get(header, NIFTI_SFORM_CODE, 0) > 0,
               has_qform = nifti_get(header, NIFTI_QFORM_CODE, 0) > 0;
    const struct affine qform = read_qform(header);
    struct affine best = qform;
    double sizes[7];
    for (int i = 0; has_sform && i < 12; i++)
        best.at[i / 4][i % 4] = nifti_get(header, NIFTI_SROW, i);
    for (int i = 0; i < rank; i++)
        sizes[i] = nifti_get(header, NIFTI_PIXDIM, i + 1);
    return (!(has_sform || has_qform) || set_matrix(attributes, arena, "affine", &best)) &&
           (!has_qform || are_near(&best, &qform) ||
            set_matrix(attributes, arena, "qform", &qform)) &&
           attributes_set_numbers(attributes, arena, "pixdim",
                                  header->version == 1 ? TNSR_F32 : TNSR_F64,
                                  &(struct shape){1, {rank}}, sizes);
}

static double dot(const struct affine *m, int j, int k)
{
    return m->at[0][j] * m->at[0][k] + m->at[1][j] * m->at[1][k] + m->at[2][j] * m->at[2][k];
}

/* Of the four ways to take a rotation apart, the one with the largest divisor is exact enough. */
static void write_quaternion(struct nifti_header *header, const struct affine *rotation)
{
    const double(*r)[4] = rotation->at;
    const double products[4][4] = {
        {1 + r[0][0] + r[1][1] + r[2][2], r[2][1] - r[1][2], r[0][2] - r[2][0], r[1][0] - r[0][1]},
        {r[2][1] - r[1][2], 1 + r[0][0] - r[1][1] - r[2][2], r[0][1] + r[1][0], r[0][2] + r[2][0]},
        {r[0][2] - r[2][0], r[0][1] + r[1][0], 1 - r[0][0] + r[1][1] - r[2][2], r[1][2] + r[2][1]},
        {r[1][0] - r[0][1], r[0][2] + r[2][0], r[1][2] + r[2][1], 1 - r[0][0] - r[1][1] + r[2][2]}};
    int largest = 0;
    for (int i = 1; i < 4; i++)
        largest = products[i][i] > products[largest][largest] ? i : largest;
    const double *q = products[largest],
                 length = sqrt(q[0] * q[0] + q[1] * q[1] + q[2] * q[2] + q[3] * q[3]);
    for (int i = 0; i < 3; i++) {
        nifti_set(header, NIFTI_QUATERNION, i, q[i + 1] / (q[0] < 0 ? -length : length));
        nifti_set(header, NIFTI_QUATERNION, i + 3, r[i][3]);
    }
}

/* False for a matrix that shears, which a qform cannot do. */
static bool write_qform(struct nifti_header *header, struct affine m)
{
    double sizes[3], determinant = 0;
    for (int k = 0; k < 3; k++) {
        sizes[k] = sqrt(dot(&m, k, k));
        for (int i = 0; i < 3; i++)
            m.at[i][k] /= sizes[k];
    }
    for (int k = 0; k < 3; k++) {
        const int next = (k + 1) % 3, last = (k + 2) % 3;
        if (!(fabs(dot(&m, k, next)) < 1e-4))
            return false;
        determinant += m.at[0][k] * (m.at[1][next] * m.at[2][last] - m.at[1][last] * m.at[2][next]);
    }
    for (int i = 0; i < 3; i++) {
        m.at[i][2] *= determinant < 0 ? -1 : 1;
        nifti_set(header, NIFTI_PIXDIM, i + 1, sizes[i]);
    }
    nifti_set(header, NIFTI_PIXDIM, 0, determinant < 0 ? -1 : 1);
    write_quaternion(header, &m);
    return true;
}

const char *nifti_write_geometry(struct nifti_header *header, const struct tensor_entry *entry)
{
    const struct attributes *attributes = &entry->attributes;
    double sizes[8] = {1, 1, 1, 1, 1, 1, 1, 1};
    struct affine affine, qform;
    const bool has_affine = get_matrix(attributes, "affine", &affine),
               has_qform = get_matrix(attributes, "qform", &qform);
    if (!has_affine && attributes_find(attributes, "affine"))
        return "affine";
    if (!has_qform && attributes_find(attributes, "qform"))
        return "qform";
    for (int k = 0; has_affine && k < 3; k++)
        sizes[k + 1] = sqrt(dot(&affine, k, k));
    if (attributes_find(attributes, "pixdim") &&
        !attributes_numbers(attributes, "pixdim", entry->shape.rank, sizes + 1))
        return "pixdim";
    for (int i = 0; i < COUNT_OF(sizes); i++)
        nifti_set(header, NIFTI_PIXDIM, i, sizes[i]);

    double qform_code = nifti_get(header, NIFTI_QFORM_CODE, 0),
           sform_code = nifti_get(header, NIFTI_SFORM_CODE, 0);
    qform_code = has_qform && qform_code <= 0 ? SCANNER : qform_code;
    if (qform_code > 0 &&
        !((has_qform || has_affine) && write_qform(header, has_qform ? qform : affine)))
        qform_code = 0;
    if (sform_code <= 0 && (qform_code <= 0 || has_qform))
        sform_code = ALIGNED;
    for (int i = 0; has_affine && i < 12; i++)
        nifti_set(header, NIFTI_SROW, i, affine.at[i / 4][i % 4]);
    nifti_set(header, NIFTI_QFORM_CODE, 0, qform_code);
    nifti_set(header, NIFTI_SFORM_CODE, 0, has_affine ? sform_code : 0);
    return NULL;
}

/* Gives each of the result's first three axes one of the source's x, y and z. One that either lacks
 * counts as having a single voxel. False where they are not those axes. */
static bool match_space(const struct lineage *lineage, struct lineage_axis *matched)
{
    static const char *const names[] = {"x", "y", "z"};
    bool is_taken[3] = {0};
    for (int i = 0; i < 3; i++)
        matched[i].axis = -1;
    for (int k = 0; k < 3; k++) {
        const int axis = entry_find_axis(lineage->source, names[k]),
                  own = lineage_find_axis(lineage, axis);
        is_taken[k] = own >= 0 && own < 3;
        if (is_taken[k])
            matched[own] =
                (struct lineage_axis){k, lineage->axes[own].start, lineage->axes[own].step};
        else if (axis >= 0 && lineage->source->shape.dims[axis] != 1)
            return false;
    }
    for (int i = 0, k = 0; i < 3; i++) {
        if (matched[i].axis >= 0)
            continue;
        while (k < 2 && is_taken[k])
            k++;
        if (i < lineage->shape.rank && lineage->shape.dims[i] != 1)
            return false;
        matched[i] = (struct lineage_axis){k++, 0, 1};
    }
    return true;
}

static bool move_matrix(struct attributes *attributes, struct arena *arena, const char *name,
                        const struct lineage_axis *matched)
{
    struct affine old;
    if (!get_matrix(attributes, name, &old))
        return true;
    struct affine m = old;
    for (int i = 0; i < 3; i++) {
        for (int k = 0; k < 3; k++) {
            m.at[i][k] = old.at[i][matched[k].axis] * matched[k].step + 0.0;
            m.at[i][3] += old.at[i][matched[k].axis] * matched[k].start;
        }
    }
    return set_matrix(attributes, arena, name, &m);
}

/* A series of images has an axis before x, which has no size. */
static bool move_sizes(const struct lineage *lineage, struct attributes *attributes,
                       struct arena *arena)
{
    const struct attribute *pixdim = attributes_find(attributes, "pixdim");
    const int first = entry_find_axis(lineage->source, "x"), rank = lineage->shape.rank,
              time = entry_find_axis(lineage->source, "t");
    const int64_t count = pixdim ? ELEMENT_COUNT(&pixdim->shape) : 0;
    double old[7] = {0}, sizes[TNSR_MAX_RANK];
    if (!pixdim || count > COUNT_OF(old) || !attributes_numbers(attributes, "pixdim", count, old))
        return true;
    for (int i = 0; i < rank; i++) {
        const struct lineage_axis own = lineage->axes[i];
        const bool has_size = first >= 0 && own.axis >= first && own.axis - first < count;
        sizes[i] = has_size ? old[own.axis - first] * (own.step != 0 ? fabs(own.step) : 1) : 1;
    }
    const tnsr_dtype dtype = pixdim->dtype;
    const double units = attributes_number(attributes, "xyzt_units", 0),
                 start = attributes_number(attributes, "toffset", 0);
    bool has_room = attributes_set_numbers(attributes, arena, "pixdim", dtype,
                                           &(struct shape){1, {rank}}, sizes);
    if (rank > 3 && time >= 0 && lineage->axes[3].axis == time)
        return has_room && (lineage->axes[3].start == 0 ||
                            attributes_set_number(attributes, arena, "toffset", dtype,
                                                  start + lineage->axes[3].start * old[3]));
    if (time >= 0)
        attributes_remove_named(attributes, "toffset");
    if (rank > 3 && units > UNITS_OF_SPACE && time >= 0)
        has_room &= attributes_set_number(attributes, arena, "xyzt_units", TNSR_U8,
                                          (int)units & UNITS_OF_SPACE);
    return has_room;
}

tnsr_status nifti_follow(const struct lineage *lineage, struct attributes *attributes,
                         struct arena *arena, tnsr_error *error)
{
    struct lineage_axis matched[3];
    const int first = entry_find_axis(lineage->source, "x");
    bool is_in_place = true;
    for (int i = 0; i < 3 && first + i < lineage->source->shape.rank; i++)
        is_in_place &= lineage_keeps_axis(lineage, first + i) && lineage->axes[i].axis == first + i;
    if (!is_in_place)
        attributes_remove_named(attributes,
                                "dim_info slice_code slice_start slice_end slice_duration");
    if (!lineage->keeps_values)
        attributes_remove_named(attributes, "cal_min cal_max intent_code intent_name intent_p1 "
                                            "intent_p2 intent_p3 aux_file");
    if (match_space(lineage, matched))
        TRY_ALLOC(move_matrix(attributes, arena, "affine", matched) &&
                      move_matrix(attributes, arena, "qform", matched),
                  error);
    else
        attributes_remove_named(attributes, "affine qform qform_code sform_code");
    TRY_ALLOC(move_sizes(lineage, attributes, arena), error);
    return TNSR_OK;
}
