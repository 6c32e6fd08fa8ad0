/* Types that have a name in the file. */
#include "formats/hdf5/h5.h"

static tnsr_status note(const struct h5_scope *scope, struct h5_writer *w, hid_t type)
{
    TRY_ALLOC(ARENA_GROW(w->arena, w->named_types, w->named_type_count), scope->error);
    return h5_own(&(struct h5_scope){w->arena, scope->label, scope->error},
                  w->named_types[w->named_type_count++] = H5Tcopy(type));
}

struct copying {
    const struct h5_scope *scope;
    struct h5_writer *w;
    hid_t to;
    tnsr_status status;
};

static tnsr_status copy_type(struct copying *c, hid_t from, const char *name)
{
    hid_t type;
    TRY(h5_own(c->scope, type = H5Topen2(from, name, H5P_DEFAULT)));
    TRY(h5_check(c->scope, H5Ocopy(from, name, c->to, name, H5P_DEFAULT, H5P_DEFAULT)));
    return note(c->scope, c->w, type);
}

static herr_t on_link(hid_t from, const char *name, const H5L_info_t *link, void *context)
{
    struct copying *c = context;
    H5O_info_t info;
    if (link->type == H5L_TYPE_HARD &&
        H5Oget_info_by_name2(from, name, &info, H5O_INFO_BASIC, H5P_DEFAULT) >= 0 &&
        info.type == H5O_TYPE_NAMED_DATATYPE && H5Lexists(c->to, name, H5P_DEFAULT) <= 0)
        c->status = copy_type(c, from, name);
    return c->status != TNSR_OK;
}

tnsr_status h5_keep_named_types(const struct h5_scope *scope, const struct writer *writer)
{
    const hid_t origin = ((const struct h5_file *)writer->origin->state)->id;
    struct copying c = {scope, writer->state};
    for (const struct group *group = writer->groups; group < writer->groups + writer->group_count;
         group++) {
        hid_t from;
        if (!group->origin)
            continue;
        TRY(h5_own(scope, from = H5Gopen2(origin, group->origin, H5P_DEFAULT)));
        TRY(h5_own(scope,
                   c.to = H5Gopen2(c.w->file->id, *group->name ? group->name : "/", H5P_DEFAULT)));
        /* netCDF needs a member's type before the record's, as it was made. */
        if (H5Literate(from, H5_INDEX_CRT_ORDER, H5_ITER_INC, NULL, on_link, &c) < 0)
            TRY(h5_check(scope, H5Literate(from, H5_INDEX_NAME, H5_ITER_INC, NULL, on_link, &c)));
        TRY(c.status);
    }
    return TNSR_OK;
}

tnsr_status h5_name_type(const struct h5_scope *scope, struct h5_writer *w, hid_t type,
                         const char *variable)
{
    const H5T_class_t class = H5Tget_class(type);
    hid_t inner, copy;
    for (int i = 0; i < w->named_type_count; i++)
        if (H5Tequal(type, w->named_types[i]) > 0)
            return TNSR_OK;
    if (class == H5T_ARRAY || class == H5T_VLEN) {
        TRY(h5_own(scope, inner = H5Tget_super(type)));
        TRY(h5_name_type(scope, w, inner, variable));
    }
    for (unsigned i = 0; class == H5T_COMPOUND && (int)i < H5Tget_nmembers(type); i++) {
        TRY(h5_own(scope, inner = H5Tget_member_type(type, i)));
        TRY(h5_name_type(scope, w, inner, variable));
    }
    if (class != H5T_COMPOUND && class != H5T_VLEN && class != H5T_ENUM && class != H5T_OPAQUE)
        return TNSR_OK;
    const char *name = NULL;
    for (int n = w->named_type_count; !name || H5Lexists(w->file->id, name, H5P_DEFAULT) > 0; n++) {
        name = arena_printf(scope->arena, "%s_type_%d", variable + name_group_length(variable), n);
        TRY_ALLOC(name, scope->error);
    }
    TRY(h5_own(scope, copy = H5Tcopy(type)));
    TRY(h5_check(scope,
                 H5Tcommit2(w->file->id, name, copy, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT)));
    return note(scope, w, type);
}
