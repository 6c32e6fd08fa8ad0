/* Lists a folder's files as one container, whose entries each belong to one file. */
#include "input/folder.h"

#include <errno.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/formats.h"
#include "input/selection.h"

enum { MAX_DEPTH = 64 };

struct folder_file {
    const char *name; /* within the folder */
    const char *stem; /* which comes before its tensors' names; NULL in a checkpoint */
    bool is_listed;
    struct folder_entry *entries;
    struct group *groups;
    int count, group_count;
};

static tnsr_status add_member(struct folder *folder, const char *name)
{
    struct session *session = folder->session;
    if (folder->count == CONTAINER_MAX_ENTRIES)
        return fail_data(session->error, "%s: more files than the limit of %d", folder->path,
                         CONTAINER_MAX_ENTRIES);
    TRY_ALLOC(ARENA_GROW(&session->arena, folder->members, folder->count), session->error);
    struct folder_file *member = &folder->members[folder->count++];
    *member = (struct folder_file){.name = name};
    if (folder->checkpoint.folder)
        return TNSR_OK;
    const char *base = name + name_group_length(name),
               *dot = memrchr(base, '.', stream_codec_strip(base, strlen(base)));
    const char *path = location_child(&session->arena, folder->path, name);
    struct location_status status;
    TRY_ALLOC(path, session->error);
    /* A store is known by what it holds, so a dot in its name need not begin an extension. */
    const struct format *named = format_of_extension(name, strlen(name));
    if (dot && !(named && format_is_folder(named)) && location_look(path, &status) &&
        status.kind == LOCATION_FOLDER)
        dot = NULL;
    member->stem = dot ? arena_text(&session->arena, name, dot - name) : name;
    TRY_ALLOC(member->stem, session->error);
    return TNSR_OK;
}

/* The folders above the present one, by which a link that leads back up is known. */
struct ancestor {
    const struct ancestor *parent;
    struct identity identity;
    int depth;
};

/* Adds the files below a folder, by their names within the top one. It passes over hidden names
 * and links that lead back up, and counts a Zarr store as one file. */
static tnsr_status find_files(struct folder *folder, const char *within, struct names names,
                              const struct ancestor *own, struct names *files)
{
    struct arena *arena = &folder->session->arena;
    tnsr_error *error = folder->session->error;
    for (int i = 0; i < names.count; i++) {
        const char *name = *within ? location_child(arena, within, names.items[i]) : names.items[i],
                   *path = name ? location_child(arena, folder->path, name) : NULL;
        struct location_status status;
        struct names inner;
        TRY_ALLOC(path, error);
        if (names.items[i][0] == '.')
            continue;
        const bool exists = location_look(path, &status);
        if (!exists && errno != ENOENT)
            return fail_errno(error, path);
        if (!exists || status.kind != LOCATION_FOLDER || format_of_folder(path)) {
            TRY_ALLOC(ARENA_GROW(arena, files->items, files->count), error);
            files->items[files->count++] = name;
            continue;
        }
        const struct ancestor *same = own;
        while (same && !identity_equal(same->identity, status.identity))
            same = same->parent;
        if (own->depth == MAX_DEPTH || files->count > CONTAINER_MAX_ENTRIES)
            return fail_data(error, "%s: it is past the limit of %d folders deep, or %d files",
                             folder->path, MAX_DEPTH, CONTAINER_MAX_ENTRIES);
        if (same)
            continue;
        TRY(location_of(path)->list(path, arena, &inner, error));
        TRY(find_files(folder, name, inner,
                       &(struct ancestor){own, status.identity, own->depth + 1}, files));
    }
    return TNSR_OK;
}

/* The match has no format for a file that a plain folder leaves out. */
static tnsr_status find_format(const struct session *session, const char *path,
                               struct arena *scratch, struct format_match *match)
{
    const struct format *from = session->settings->from,
                        *named = format_of_extension(path, strlen(path));
    struct location_status status;
    struct input *input;
    const bool exists = location_look(path, &status),
               is_folder = exists && status.kind == LOCATION_FOLDER;
    *match = (struct format_match){0};
    if (is_folder)
        named = format_of_folder(path);
    /* A link that leads nowhere is an error if its name says that it is a tensor's. */
    if (exists ? status.kind != LOCATION_FILE && !is_folder : !named)
        return TNSR_OK;
    if (from || is_folder) {
        if (named &&
            (!from || named == from || (format_is_folder(named) && format_is_folder(from))))
            match->format = named;
        return TNSR_OK;
    }
    TRY(input_open(&input, scratch, path, &session->notifier, session->error));
    TRY(format_decompress(&input, false, session->error));
    TRY(format_of_signature(input, match, session->error));
    if (!match->format && named && named->is_known_by_name)
        match->format = named;
    return TNSR_OK;
}

static tnsr_status name_within(struct folder *folder, const struct folder_file *member,
                               const char **name)
{
    struct session *session = folder->session;
    const char *own = *name ? name_without_slash(*name) : "";
    if (member->stem) {
        *name = *own ? arena_printf(&session->arena, "%s/%s", member->stem, own) : member->stem;
        TRY_ALLOC(*name, session->error);
    }
    return TNSR_OK;
}

static tnsr_status take_entries(struct folder *folder, struct folder_file *member,
                                struct input_file *file)
{
    struct session *session = folder->session;
    struct tensor_entry **entries;
    TRY(container_select(file->container, NULL, &entries, &member->count, session->error));
    if (!member->stem && !file->format->is_container)
        return fail_data(session->error, "%s: it is %s, and no part of a checkpoint", file->label,
                         file->format->title);
    member->group_count = file->container->group_count;
    member->groups = arena_copy(&session->arena, file->container->groups, member->group_count,
                                sizeof *member->groups);
    member->entries = ARENA_NEW(&session->arena, struct folder_entry, member->count);
    TRY_ALLOC(member->groups && member->entries, session->error);
    for (int i = 0; i < member->group_count; i++)
        TRY(name_within(folder, member, &member->groups[i].name));
    for (int i = 0; i < member->count; i++) {
        struct tensor_entry *entry = &member->entries[i].entry;
        member->entries[i] = (struct folder_entry){*entries[i], entries[i], file};
        TRY(name_within(folder, member, &entry->name));
        entry->aliases = arena_copy(&session->arena, (const void *)entry->aliases,
                                    entry->alias_count, sizeof *entry->aliases);
        TRY_ALLOC(entry->aliases, session->error);
        for (int k = 0; k < entry->alias_count; k++)
            TRY(name_within(folder, member, &entry->aliases[k]));
        if (folder->checkpoint.file_of.count && table_find(&folder->checkpoint.file_of, entry->name,
                                                           strlen(entry->name)) != member->name)
            return fail_data(session->error, "%s: it disagrees with %s, which has '%s'",
                             folder->checkpoint.index, member->name, entry->name);
    }
    return TNSR_OK;
}

static const char *path_of_member(const struct folder *folder, const struct folder_file *member)
{
    return location_child(&folder->session->arena,
                          member->stem ? folder->path : folder->checkpoint.folder, member->name);
}

static tnsr_status list_member(struct folder *folder, struct folder_file *member)
{
    struct session *session = folder->session;
    const char *path = path_of_member(folder, member);
    struct format_match match = {0};
    struct location_status found;
    struct arena scratch = {0};
    struct input_file *file;
    TRY_ALLOC(path, session->error);
    member->is_listed = true;
    if (!member->stem && location_look(path, &found) && found.kind != LOCATION_FILE)
        return fail_data(session->error, "%s: a checkpoint's part must be a file", path);
    tnsr_status status = member->stem ? find_format(session, path, &scratch, &match) : TNSR_OK;
    arena_free(&scratch);
    TRY(status);
    if (match.signature == SIGNATURE_BESIDE)
        return TNSR_OK;
    if (match.format || !member->stem)
        status = input_file_open(&file, session, path, &folder->spec);
    /* A spreadsheet is a zip archive too, and no damaged .npz. */
    const bool is_other_kind = status != TNSR_OK && match.signature == SIGNATURE_SHARED &&
                               match.format != format_of_extension(path, strlen(path));
    if (member->stem && (!match.format || is_other_kind)) {
        TRY_ALLOC(names_add(&folder->left_out, &session->arena, member->name), session->error);
        return session->error->status = TNSR_OK;
    }
    TRY(status);
    status = take_entries(folder, member, file);
    input_file_release(file);
    return status;
}

/* Whether the one is the other, or a group above it. */
static bool leads_to(const char *group, const char *name)
{
    const size_t length = strlen(group);
    return length == 0 || (text_starts_with(name, group) &&
                           (!name[length] || name[length] == '/' || group[length - 1] == '/'));
}

static bool may_hold(const struct folder *folder, const struct folder_file *member,
                     const char *name)
{
    const struct checkpoint *checkpoint = &folder->checkpoint;
    const char *file = table_find(&checkpoint->file_of, name, strlen(name));
    if (member->stem)
        return leads_to(member->stem, name) || leads_to(name, member->stem);
    if (!checkpoint->index || !*name || file)
        return !file || file == member->name;
    for (const char *const *own = checkpoint->tensors.items;
         own < checkpoint->tensors.items + checkpoint->tensors.count; own++)
        if (leads_to(name, *own) &&
            table_find(&checkpoint->file_of, *own, strlen(*own)) == member->name)
            return true;
    return false;
}

static tnsr_status check_names(const struct folder *folder, struct container *container,
                               const char *asked, tnsr_error *error)
{
    const struct checkpoint *checkpoint = &folder->checkpoint;
    struct table seen = {0};
    for (int i = 0; i < container->count; i++) {
        const struct folder_entry *own = (const struct folder_entry *)container->entries[i];
        void **place =
            table_place(&seen, container->arena, own->entry.name, strlen(own->entry.name));
        TRY_ALLOC(place, error);
        if (*place)
            return fail_usage(error, "%s and %s would both be named '%s'",
                              ((const struct input_file *)*place)->label, own->file->label,
                              own->entry.name);
        *place = own->file;
    }
    for (const char *const *name = checkpoint->tensors.items;
         name < checkpoint->tensors.items + checkpoint->tensors.count; name++)
        if (leads_to(asked, *name) && !table_find(&seen, *name, strlen(*name)))
            return fail_data(error, "%s: it disagrees with %s, which lacks '%s'", checkpoint->index,
                             (const char *)table_find(&checkpoint->file_of, *name, strlen(*name)),
                             *name);
    return TNSR_OK;
}

static tnsr_status add_listed(struct container *container, const struct folder_file *member,
                              const char *name, tnsr_error *error)
{
    for (struct folder_entry *own = member->entries; own < member->entries + member->count; own++) {
        if (!leads_to(name, own->entry.name) && !entry_has_name(&own->entry, name))
            continue;
        TRY(container_check_count(container, container->count + 1, error));
        TRY_ALLOC(ARENA_GROW(container->arena, container->entries, container->count), error);
        container->entries[container->count++] = &own->entry;
    }
    for (int i = 0; i < member->group_count; i++)
        if (!member->stem || leads_to(name, member->groups[i].name))
            TRY(container_add_group(container, member->groups[i], error));
    return TNSR_OK;
}

/* The command's own output is no input, unless it is asked for by name. */
static bool is_left_to_output(struct folder *folder, const struct folder_file *member,
                              const char *name)
{
    struct session *session = folder->session;
    struct location_status status;
    if (!member->stem || !session->inputs->output_path || leads_to(member->stem, name) ||
        location_is_remote(folder->path))
        return false;
    const char *path = path_of_member(folder, member);
    if (!path || !location_look(path, &status) || !inputs_is_output(session, &status))
        return false;
    session->inputs->omits_output = folder->path;
    return true;
}

static void warn_of_left_out(struct folder *folder)
{
    const int count = folder->left_out.count - folder->warned_count;
    if (count > 0 && !folder->checkpoint.folder && !folder->session->inputs->compares_folders)
        notify(&folder->session->notifier,
               "warning: %s: %d %s left out, as not in a tensor format: %s%s", folder->path, count,
               count > 1 ? "files are" : "file is", folder->left_out.items[folder->warned_count],
               count > 1 ? ", ..." : "");
    folder->warned_count = folder->left_out.count;
}

/* The first part has the model's metadata, and each has its own number. */
static tnsr_status drop_split_keys(struct container *container, tnsr_error *error)
{
    struct attributes *attributes = &container->groups->attributes;
    TRY_ALLOC(attributes_copy(attributes, container->arena), error);
    for (int i = attributes->count - 1; i >= 0; i--)
        if (checkpoint_is_split_key(attributes->items[i].name))
            attributes_remove(attributes, &attributes->items[i]);
    return TNSR_OK;
}

static tnsr_status scan(struct container *container, const char *name, tnsr_error *error)
{
    struct folder *folder = container->state;
    name = name ? name_without_slash(name) : "";
    container->count = container->group_count = 0;
    for (int i = 0; location_is_remote(folder->path) && i < folder->count; i++)
        if (!folder->members[i].is_listed && may_hold(folder, &folder->members[i], name))
            location_prefetch(path_of_member(folder, &folder->members[i]), 0);
    for (struct folder_file *member = folder->members; member < folder->members + folder->count;
         member++) {
        if (!may_hold(folder, member, name))
            continue;
        if (is_left_to_output(folder, member, name))
            continue;
        if (!member->is_listed)
            TRY(list_member(folder, member));
        TRY(add_listed(container, member, name, error));
    }
    warn_of_left_out(folder);
    TRY(check_names(folder, container, name, error));
    if (folder->checkpoint.is_split_file)
        container->group_count = (int)min64(container->group_count, 1);
    if (folder->checkpoint.is_split_file && container->group_count)
        TRY(drop_split_keys(container, error));
    if (folder->checkpoint.folder)
        TRY(groups_merge(container->groups, &container->group_count, container->arena,
                         &folder->session->notifier, error));
    /* A tensor wins over a group of its name. */
    for (int i = 0; *name && i < container->count; i++) {
        if (entry_has_name(container->entries[i], name)) {
            container->entries += i;
            container->count = 1;
        }
    }
    return TNSR_OK;
}

static const struct format format_checkpoint = {.name = "checkpoint",
                                                .title = "a checkpoint",
                                                .is_container = true,
                                                .is_model = true,
                                                .scan = scan};
static const struct format format_folder = {.name = "folder",
                                            .title = "a folder",
                                            .is_container = true,
                                            .can.holds_more = true,
                                            .scan = scan};

static tnsr_status find_members(struct folder *folder, const struct location_status *status)
{
    struct session *session = folder->session;
    struct names names, files = {0};
    if (status->kind == LOCATION_FOLDER) {
        TRY(location_of(folder->path)->list(folder->path, &session->arena, &names, session->error));
        TRY(checkpoint_find(&folder->checkpoint, &session->arena, folder->path, names,
                            session->error));
        if (!folder->checkpoint.folder)
            TRY(find_files(folder, "", names, &(struct ancestor){.identity = status->identity},
                           &files));
        for (int i = 0; folder->checkpoint.folder && i < names.count; i++)
            if (checkpoint_is_other_file(&folder->checkpoint, names.items[i]))
                TRY_ALLOC(names_add(&folder->left_out, &session->arena, names.items[i]),
                          session->error);
        names_sort_naturally(files);
    }
    files = folder->checkpoint.folder ? folder->checkpoint.files : files;
    for (int i = 0; i < files.count; i++)
        TRY(add_member(folder, files.items[i]));
    return TNSR_OK;
}

tnsr_status folder_open(struct folder **out, struct input_file **file, struct session *session,
                        const char *path, const struct spec *spec)
{
    struct arena *arena = &session->arena;
    struct checkpoint checkpoint = {0};
    struct location_status status;
    *out = NULL;
    if (!location_look(path, &status))
        return TNSR_OK;
    if (status.kind == LOCATION_FOLDER && session->inputs->hooks)
        TRY(session->inputs->hooks->claim(session, path));
    if (status.kind == LOCATION_FILE)
        TRY(checkpoint_of_file(&checkpoint, arena, path, session->error));
    if (status.kind == LOCATION_FOLDER ? format_of_folder(path) != NULL : !checkpoint.folder)
        return TNSR_OK;
    struct input *input = ARENA_NEW(arena, struct input, 1);
    struct container *container = ARENA_NEW(arena, struct container, 1);
    *out = ARENA_NEW(arena, struct folder, 1);
    TRY_ALLOC(input && container && *out, session->error);
    **out =
        (struct folder){.session = session, .path = path, .spec = *spec, .checkpoint = checkpoint};
    TRY(find_members(*out, &status));
    *input = (struct input){.bytes.fd = -1, .path = path, .status = status};
    *container = (struct container){.format = (*out)->checkpoint.folder ? &format_checkpoint
                                                                        : &format_folder,
                                    .arena = arena,
                                    .input = input,
                                    .state = *out};
    TRY(input_file_adopt(file, session, container));
    return input_file_hold(*file, session->error);
}
