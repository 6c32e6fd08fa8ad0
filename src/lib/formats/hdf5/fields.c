/* A field of a compound dataset as a tensor. libhdf5 picks it out, given a type that has no other.
 */
#include "base/sizes.h"
#include "base/text.h"
#include "formats/hdf5/h5.h"

static tnsr_status open_member(const struct h5_scope *scope, hid_t compound, unsigned index,
                               const char **name, hid_t *type)
{
    char *own = H5Tget_member_name(compound, index);
    *name = own ? arena_printf(scope->arena, "%s", own) : NULL;
    H5free_memory(own);
    TRY_ALLOC(*name, scope->error);
    return h5_own(scope, *type = H5Tget_member_type(compound, index));
}

static tnsr_status add_fields(const struct h5_scope *scope, hid_t type, const char *path, int depth,
                              struct arena *kept, struct names *names)
{
    struct h5_type number;
    TRY(h5_type_read(scope, type, &number));
    if (H5Tget_class(type) != H5T_COMPOUND || !number.unsupported ||
        depth == DECOMPOSITION_MAX_DEPTH)
        return depth == 0 || names_add(names, kept, path) ? TNSR_OK : fail_memory(scope->error);
    for (unsigned i = 0; (int)i < H5Tget_nmembers(type) && names->count < DECOMPOSITION_MAX_FIELDS;
         i++) {
        const char *name;
        hid_t member;
        TRY(open_member(scope, type, i, &name, &member));
        name = depth ? arena_printf(scope->arena, "%s/%s", path, name) : name;
        TRY_ALLOC(name, scope->error);
        TRY(add_fields(scope, member, name, depth + 1, kept, names));
    }
    return TNSR_OK;
}

tnsr_status h5_list_fields(const struct h5_scope *scope, hid_t stored, struct arena *kept,
                           struct tensor_entry *entry)
{
    struct names names = {0};
    if (H5Tget_class(stored) == H5T_COMPOUND)
        TRY(add_fields(scope, stored, "", 0, kept, &names));
    if (names.count) {
        entry->fields = arena_copy(kept, &names, 1, sizeof names);
        TRY_ALLOC(entry->fields, scope->error);
    }
    return TNSR_OK;
}

static tnsr_status find_field(const struct h5_scope *scope, hid_t stored, const char *field,
                              struct h5_type *type)
{
    *type = (struct h5_type){.unsupported = "it has no such field"};
    for (unsigned i = 0; H5Tget_class(stored) == H5T_COMPOUND && (int)i < H5Tget_nmembers(stored) &&
                         type->unsupported;
         i++) {
        const char *name;
        hid_t member, wrapper;
        TRY(open_member(scope, stored, i, &name, &member));
        const char *rest = text_starts_with(field, name) ? field + strlen(name) : NULL;
        if (!rest || (*rest && *rest != '/'))
            continue;
        TRY(*rest ? find_field(scope, member, rest + 1, type) : h5_type_read(scope, member, type));
        type->field_offset += (int64_t)H5Tget_member_offset(stored, i);
        if (type->unsupported)
            continue;
        TRY(h5_own(scope, wrapper = H5Tcreate(H5T_COMPOUND, H5Tget_size(type->memory))));
        TRY(h5_check(scope, H5Tinsert(wrapper, name, 0, type->memory)));
        type->memory = wrapper;
    }
    return TNSR_OK;
}

/* libhdf5 gives offsets as they are in memory, where these kinds have other sizes. */
static bool has_pointers(hid_t type)
{
    const H5T_class_t class = H5Tget_class(type);
    bool has = class == H5T_VLEN || class == H5T_REFERENCE || class == H5T_NO_CLASS ||
               (class == H5T_STRING && H5Tis_variable_str(type) != 0);
    const int parts = class == H5T_COMPOUND ? H5Tget_nmembers(type) : class == H5T_ARRAY;
    for (int i = 0; i < parts && !has; i++) {
        const hid_t part =
            class == H5T_ARRAY ? H5Tget_super(type) : H5Tget_member_type(type, (unsigned)i);
        has = has_pointers(part);
        H5Tclose(part);
    }
    return has;
}

tnsr_status h5_field_read(const struct h5_scope *scope, hid_t stored, const char *field,
                          struct h5_type *type)
{
    TRY(find_field(scope, stored, field, type));
    const int64_t record_bytes = (int64_t)H5Tget_size(stored);
    if (type->plain && !type->unsupported && !has_pointers(stored) && record_bytes <= INT32_MAX &&
        type->field_offset + (int64_t)H5Tget_size(type->memory) <= record_bytes)
        type->record_bytes = record_bytes;
    type->plain = false;
    type->opaque_bytes = 0;
    return TNSR_OK;
}

static tnsr_status describe_field(const struct h5_scope *scope, const struct container *container,
                                  struct tensor_entry *entry)
{
    hid_t id;
    TRY(h5_own(scope, id = H5Dopen2(((const struct h5_file *)container->state)->id,
                                    h5_stored_name(entry), H5P_DEFAULT)));
    return h5_describe(scope, id, container->arena, &(struct h5_dataset){0}, entry);
}

tnsr_status h5_find_field(struct container *container, const char *name,
                          struct tensor_entry **entry, tnsr_error *error)
{
    const struct tensor_entry *record = NULL;
    char *path = arena_printf(container->arena, "%s", name_without_slash(name)), *slash;
    TRY_ALLOC(path, error);
    /* The longest start of the name that is in the file is the only one that can be a dataset. */
    while (container->count + container->group_count == 0 && (slash = strrchr(path, '/'))) {
        *slash = '\0';
        TRY(container_find(container, path, &record, error));
    }
    const char *field = record && record->fields ? entry_field_name(record, name) : NULL;
    container->count = container->group_count = 0;
    if (!field || names_find(*record->fields, field) < 0)
        return TNSR_OK;
    name = arena_printf(container->arena, "%s/%s", record->name, field);
    TRY_ALLOC(name, error);
    TRY(container_make_entry(container, name, entry, error));
    (*entry)->format_data = ARENA_COPY(container->arena, (struct h5_entry){record->name});
    TRY_ALLOC((*entry)->format_data, error);
    (*entry)->field = entry_field_name(record, name);
    struct arena scratch = {0};
    const struct h5_scope scope = {&scratch, container->input->path, error};
    const tnsr_status status = H5_LOCKED(scope.label, describe_field(&scope, container, *entry));
    arena_free(&scratch);
    return status;
}
