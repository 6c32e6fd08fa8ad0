/* Reads and writes the attributes of HDF5 objects. */
#include "base/sizes.h"
#include "base/text.h"
#include "formats/hdf5/h5.h"
#include "tensor/packing.h"
#include "tensor/scalar.h"

enum { MAX_ATTRIBUTE_BYTES = 64 << 20, NAME_BYTES = 1024 };

struct collector {
    struct arena *kept;
    struct attributes *attributes;
    tnsr_error *error;
    tnsr_status status;
    bool digests_others;
};

static tnsr_status read_texts(const struct h5_scope *scope, hid_t id, hid_t stored,
                              struct arena *kept, struct attribute *attribute)
{
    const int64_t count = ELEMENT_COUNT(&attribute->shape), size = (int64_t)H5Tget_size(stored);
    attribute->fixed_length = H5Tis_variable_str(stored) <= 0;
    char *raw =
        arena_alloc(scope->arena, count, attribute->fixed_length ? (size_t)size : sizeof(char *));
    attribute->texts = ARENA_NEW(kept, const char *, count);
    TRY_ALLOC(raw && attribute->texts, scope->error);
    TRY(h5_check(scope, H5Aread(id, stored, raw)));
    bool copied = true;
    for (int64_t i = 0; i < count; i++) {
        char *text = attribute->fixed_length ? raw + i * size : ((char **)raw)[i];
        const size_t length =
            !text ? 0 : strnlen(text, attribute->fixed_length ? (size_t)size : MAX_ATTRIBUTE_BYTES);
        copied &= (attribute->texts[i] = arena_text(kept, text, (int64_t)length)) != NULL;
        if (!attribute->fixed_length)
            H5free_memory(text);
    }
    return copied ? TNSR_OK : fail_memory(scope->error);
}

/* Floats that tnsr writes as bytes become f32, so that a copy of the attribute keeps its value. */
static tnsr_status read_numbers(const struct h5_scope *scope, hid_t id, const struct h5_type *type,
                                struct arena *kept, struct attribute *attribute)
{
    const int64_t count = ELEMENT_COUNT(&attribute->shape);
    attribute->dtype = h5_type_exists(type->dtype) ? type->dtype : TNSR_F32;
    void *numbers = arena_alloc(kept, count, (size_t)dtype_size(attribute->dtype));
    attribute->numbers = numbers;
    TRY_ALLOC(attribute->numbers, scope->error);
    TRY(h5_check(scope, H5Aread(id, type->memory, numbers)));
    if (type->big_endian)
        packing_swap_bytes(type->dtype, numbers, count);
    for (int64_t i = count - 1; i >= 0 && attribute->dtype != type->dtype; i--)
        scalar_set(TNSR_F32, numbers, i, scalar_get(type->dtype, numbers, i));
    return TNSR_OK;
}

/* By what the pointers and references in it lead to. */
static uint64_t digest_item(uint64_t digest, hid_t attribute, hid_t type, const char *item)
{
    char path[NAME_BYTES];
    if (H5Tequal(type, H5T_STD_REF_OBJ) > 0) {
        hobj_ref_t reference;
        memcpy(&reference, item, sizeof reference);
        const ssize_t length =
            reference ? H5Rget_name(attribute, H5R_OBJECT, &reference, path, sizeof path) : 0;
        if (length > 0 && length < NAME_BYTES)
            return hash_text(digest, path);
    }
    const H5T_class_t class = H5Tget_class(type);
    const hid_t base =
        class == H5T_ARRAY || class == H5T_VLEN ? H5Tget_super(type) : H5I_INVALID_HID;
    hvl_t list = {base >= 0 ? H5Tget_size(type) / H5Tget_size(base) : 0, (void *)item};
    const char *text;
    if (class == H5T_VLEN)
        memcpy(&list, item, sizeof list);
    for (size_t i = 0; i < list.len; i++)
        digest = digest_item(digest, attribute, base, (const char *)list.p + i * H5Tget_size(base));
    for (unsigned i = 0; class == H5T_COMPOUND && (int)i < H5Tget_nmembers(type); i++) {
        const hid_t member = H5Tget_member_type(type, i);
        char *name = H5Tget_member_name(type, i);
        digest = digest_item(hash_text(digest, name), attribute, member,
                             item + H5Tget_member_offset(type, i));
        H5free_memory(name);
        H5Tclose(member);
    }
    if (base >= 0)
        H5Tclose(base);
    if (base >= 0 || class == H5T_COMPOUND)
        return hash_bytes(digest, &list.len, sizeof list.len);
    if (H5Tis_variable_str(type) <= 0)
        return hash_bytes(digest + (uint64_t)class, item, H5Tget_size(type));
    memcpy((void *)&text, item, sizeof text);
    return hash_text(digest, text);
}

static tnsr_status note_other(const struct h5_scope *scope, hid_t id, hid_t type, hid_t space,
                              const char *name, const struct collector *into)
{
    struct attributes *attributes = into->attributes;
    const int64_t count = max64(H5Sget_simple_extent_npoints(space), 0);
    const size_t size = H5Tget_size(type);
    uint64_t digest = hash_text(0, name);
    if (strcmp(name, ATTRIBUTE_SCALES) == 0 || strcmp(name, ATTRIBUTE_USERS) == 0)
        return TNSR_OK;
    const bool is_unknown = !into->digests_others ||
                            (attributes->is_partial && !attributes->others_digest) ||
                            (double)count * (double)size > MAX_ATTRIBUTE_BYTES;
    char *data = is_unknown ? NULL : arena_alloc(scope->arena, count + 1, size);
    TRY_ALLOC(data || is_unknown, scope->error);
    attributes->is_partial = true;
    if (is_unknown || H5Aread(id, type, data) < 0) {
        attributes->others_digest = 0;
        return TNSR_OK;
    }
    for (int64_t i = 0; i < count; i++)
        digest = digest_item(digest, id, type, data + (size_t)i * size);
    H5Dvlen_reclaim(type, space, H5P_DEFAULT, data);
    attributes->others_digest += digest;
    return TNSR_OK;
}

static tnsr_status read_attribute(const struct h5_scope *scope, hid_t object, const char *name,
                                  struct collector *into)
{
    hid_t id, stored, space;
    struct attribute attribute = {0};
    struct h5_type type;
    struct shape shape;
    TRY(h5_own(scope, id = H5Aopen(object, name, H5P_DEFAULT)));
    TRY(h5_own(scope, stored = H5Aget_type(id)));
    TRY(h5_own(scope, space = H5Aget_space(id)));
    TRY(h5_type_read(scope, stored, &type));
    if (!h5_space_shape(space, &shape) ||
        (double)shape_count(&shape) * (double)H5Tget_size(stored) > MAX_ATTRIBUTE_BYTES)
        return note_other(scope, id, stored, space, name, into);
    TRY(extents_keep(&attribute.shape, into->kept, &shape, scope->error));
    if (H5Tget_class(stored) == H5T_STRING) {
        TRY(read_texts(scope, id, stored, into->kept, &attribute));
    } else if (type.unsupported || type.array.rank) {
        return note_other(scope, id, stored, space, name, into);
    } else {
        TRY(read_numbers(scope, id, &type, into->kept, &attribute));
    }
    attribute.name = arena_printf(into->kept, "%s", name);
    TRY_ALLOC(attribute.name && attributes_add(into->attributes, into->kept, &attribute),
              scope->error);
    return TNSR_OK;
}

static herr_t visit_attribute(hid_t object, const char *name, const H5A_info_t *info, void *context)
{
    (void)info;
    struct collector *collector = context;
    struct arena scratch = {0};
    collector->status = read_attribute(&(struct h5_scope){&scratch, name, collector->error}, object,
                                       name, collector);
    arena_free(&scratch);
    return collector->status != TNSR_OK;
}

/* libhdf5 lists an object's attributes all or none, but can often still open one by its place or
 * its name. Those that change what the values mean are asked for by name. */
static tnsr_status salvage(hid_t object, bool by_place, struct collector *collector)
{
    static const char *const meaningful[] = {
        ATTRIBUTE_DTYPE,        ATTRIBUTE_SHAPE, ATTRIBUTE_PACKING, ATTRIBUTE_CHANNELS,
        ATTRIBUTE_LAYOUT,       "MATLAB_class",  "MATLAB_empty",    "NAME",
        "scale_factor",         "add_offset",    "_FillValue",      "missing_value",
        "valid_range",          "valid_min",     "valid_max",       "_Unsigned",
        "MATLAB_object_decode", "MATLAB_sparse"};
    H5O_info_t info;
    TRY(h5_check(&(struct h5_scope){NULL, "attributes", collector->error},
                 H5Oget_info2(object, &info, H5O_INFO_NUM_ATTRS)));
    *collector->attributes = (struct attributes){.is_partial = true};
    for (hsize_t i = 0; by_place && i < info.num_attrs && collector->status == TNSR_OK; i++) {
        char name[NAME_BYTES];
        const ssize_t length = H5Aget_name_by_idx(object, ".", H5_INDEX_NAME, H5_ITER_NATIVE, i,
                                                  name, sizeof name, H5P_DEFAULT);
        if (length >= 0 && length < NAME_BYTES)
            visit_attribute(object, name, NULL, collector);
    }
    for (int i = 0; i < COUNT_OF(meaningful) && collector->status == TNSR_OK; i++) {
        const htri_t exists = H5Aexists(object, meaningful[i]);
        collector->attributes->may_hide_packing |= exists < 0;
        if (exists > 0 && !attributes_find(collector->attributes, meaningful[i]))
            visit_attribute(object, meaningful[i], NULL, collector);
    }
    return collector->status;
}

tnsr_status h5_attributes_read(const struct container *container, hid_t object, const char *name,
                               struct attributes *attributes, tnsr_error *error)
{
    struct collector collector = {container->arena, attributes, error, TNSR_OK,
                                  container->options->compares_attributes};
    /* libhdf5 may crash when it lists attributes that lie in the object's header, if it cannot
     * decode one. Looking for a name that is not there decodes them all, and fails safely. */
    const htri_t decoded = H5Aexists(object, "tnsr_absent");
    const tnsr_status status =
        h5_check(&(struct h5_scope){NULL, "attributes", error},
                 decoded < 0 ? -1
                             : H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_INC, NULL,
                                           visit_attribute, &collector));
    if (status == TNSR_OK || !h5_is_too_new(error))
        return status != TNSR_OK ? status : collector.status;
    *error = (tnsr_error){0};
    notify(container->input->notifier,
           "warning: %s:%s: some attributes are left out, as one " NEEDS_NEWER_HDF5
           "; " GET_NEWER_HDF5,
           container->input->path, name);
    return salvage(object, decoded >= 0, &collector);
}

tnsr_status h5_prepare_texts(const struct h5_scope *scope, const struct attribute *attribute,
                             hid_t *type, const void **data)
{
    const int64_t count = ELEMENT_COUNT(&attribute->shape);
    TRY(h5_own(scope, *type = H5Tcopy(H5T_C_S1)));
    *data = attribute->texts;
    if (!attribute->fixed_length) {
        TRY(h5_check(scope, H5Tset_cset(*type, H5T_CSET_UTF8)));
        return h5_check(scope, H5Tset_size(*type, H5T_VARIABLE));
    }
    int64_t size = 1;
    for (int64_t i = 0; i < count; i++)
        size = max64(size, (int64_t)strlen(attribute->texts[i]));
    char *joined = arena_alloc(scope->arena, count, (size_t)size);
    *data = joined;
    TRY_ALLOC(*data, scope->error);
    for (int64_t i = 0; i < count; i++)
        copy_bytes(joined + i * size, attribute->texts[i], (int64_t)strlen(attribute->texts[i]));
    TRY(h5_check(scope, H5Tset_strpad(*type, H5T_STR_NULLPAD)));
    return h5_check(scope, H5Tset_size(*type, (size_t)size));
}

tnsr_status h5_attribute_write(const struct h5_scope *scope, hid_t object,
                               const struct attribute *attribute)
{
    /* What is already there wins, as an update keeps everything but the tensors that it names. */
    if (!attribute->name[0] || H5Aexists(object, attribute->name) > 0)
        return TNSR_OK;
    hid_t type, space, id;
    const void *data = attribute->numbers;
    TRY(attribute->texts ? h5_prepare_texts(scope, attribute, &type, &data)
                         : h5_type_create(scope, attribute->dtype, &type));
    TRY(h5_create_space(scope, SHAPE_OF(&attribute->shape), &space));
    TRY(h5_own(scope,
               id = H5Acreate2(object, attribute->name, type, space, H5P_DEFAULT, H5P_DEFAULT)));
    return h5_check(scope, H5Awrite(id, type, data));
}
