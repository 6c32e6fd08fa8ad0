/* Updates a checkpoint's files as any safetensors file is updated. Where more than one file
 * changes, that is done in a second folder, which gets links to all the rest and then takes the
 * first one's place. */
#include "output/update/checkpoint.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "base/outfolder.h"
#include "base/sizes.h"
#include "base/text.h"
#include "formats/checkpoint/configuration.h"
#include "formats/formats.h"
#include "input/folder.h"
#include "input/models/tied.h"
#include "output/collect.h"
#include "output/weights.h"
#include "session/run.h"

struct update {
    struct session *session;
    const struct target *target;
    struct results *results;
    struct model old;
    struct configuration_changes changes;
    struct input_file **files;         /* that each result goes to */
    const char *index, *configuration; /* their new texts; NULL where they stay */
    struct outfolder *stage;           /* NULL where just one file changes */
};

static struct input_file *file_of(const struct update *u, const struct tensor_entry *entry)
{
    return tensor_ref_file((struct tensor_ref){u->old.selection, entry});
}

static const char *name_in_folder(const struct update *u, const struct input_file *file)
{
    const struct names files = u->old.checkpoint->files;
    for (int i = 0; i < files.count - 1; i++)
        if (strcmp(file->path + strlen(u->old.checkpoint->folder) +
                       strspn(file->path + strlen(u->old.checkpoint->folder), "/"),
                   files.items[i]) == 0)
            return files.items[i];
    return files.items[files.count - 1];
}

static tnsr_status open_old(struct update *u)
{
    struct session *session = u->session;
    const char *path = u->target->ref.file;
    struct selection *old;
    TRY(session->inputs->hooks->claim(session, path));
    session->output->claimed = NULL; /* it stays locked for the session */
    session->output->may_claim = false;
    TRY(selection_open_in(session, path, &(struct spec){0}, &old));
    if (old->folder && selection_checkpoint(old))
        TRY(selection_take_all(old, session->error));
    if (old->count == 0)
        return with_hint(fail_data(session->error,
                                   "%s: it is no checkpoint, so nothing can be added to it", path),
                         session->error,
                         "a tensor of a plain folder is a file, as in -o %sNAME.npy", path);
    TRY(model_open(&u->old, session, old));
    for (int i = 0; i < old->count; i++)
        if (file_of(u, old->entries[i])->format != format_of_checkpoints)
            return with_hint(fail_data(session->error, "%s: it is %s, which tnsr does not write",
                                       file_of(u, old->entries[i])->label,
                                       file_of(u, old->entries[i])->format->title),
                             session->error, "convert the checkpoint first");
    return model_index(&u->old);
}

/* A copy of a tied embedding follows it, and a head that is given ends the tie. */
static tnsr_status keep_tie(struct update *u)
{
    struct session *session = u->session;
    const struct tie tie = tie_find(&u->old);
    struct result *embedding = NULL, *head;
    bool is_copy = false;
    for (int i = 0; tie.is_stated && i < u->results->count; i++) {
        struct result *result = u->results->items[i];
        u->changes.unties |= name_is_of_head(result->entry.name);
        embedding = strcmp(result->entry.name, tie.embedding->name) == 0 ? result : embedding;
    }
    if (embedding && tie.head && !u->changes.unties)
        TRY(tie_compare(&u->old, tie, &is_copy));
    if (!is_copy)
        return TNSR_OK;
    TRY(results_build_now(session, u->results));
    TRY_NODE(session, embedding->node = engine_spool(session, embedding->node));
    struct results *more = ARENA_COPY(&session->arena, *u->results);
    head = ARENA_COPY(&session->arena, *embedding);
    struct result **items = ARENA_NEW(&session->arena, struct result *, u->results->count + 1);
    TRY_ALLOC(more && head && items, session->error);
    more->items = items;
    COPY_ITEMS(more->items, u->results->items, more->count);
    head->entry.name = tie.head->name;
    head->entry.alias_count = 0;
    more->items[more->count++] = head;
    u->results = more;
    return TNSR_OK;
}

/* A new tensor goes where its codes were, or else into the last file. */
static tnsr_status find_files(struct update *u)
{
    const struct names absorbed = u->results->absorbed;
    const struct tensor_entry *last =
        absorbed.count ? model_get(&u->old, *absorbed.items) : u->old.entries[u->old.count - 1];
    u->files = ARENA_NEW(&u->session->arena, struct input_file *, u->results->count);
    TRY_ALLOC(u->files, u->session->error);
    for (int i = 0; i < u->results->count; i++) {
        const struct tensor_entry *entry = &u->results->items[i]->entry,
                                  *old = model_get(&u->old, entry->name);
        u->files[i] = file_of(u, old ? old : last);
        for (int k = 0; k < entry->alias_count; k++) {
            old = model_get(&u->old, entry->aliases[k]);
            if (old && file_of(u, old) != u->files[i])
                return fail_usage(u->session->error, "%s: '%s' and '%s' lie in different files",
                                  u->target->ref.file, entry->name, old->name);
        }
    }
    return TNSR_OK;
}

static tnsr_status absorb_scales(struct update *u)
{
    struct absorption absorption;
    TRY(weights_find_absorbed(u->session, u->results, u->old.selection, &absorption));
    u->results->absorbed = absorption.names;
    TRY(find_files(u));
    bool is_stuck = absorption.names.count && absorption.leaves_others &&
                    u->old.checkpoint->configuration->quantisation;
    for (int i = 0; i < absorption.names.count; i++) {
        bool is_rewritten = false;
        for (int k = 0; k < u->results->count; k++)
            is_rewritten |=
                u->files[k] == file_of(u, model_get(&u->old, absorption.names.items[i]));
        is_stuck |= !is_rewritten || u->old.checkpoint->configuration->is_of_autogptq;
    }
    u->changes.drops_quantisation =
        absorption.names.count && u->old.checkpoint->configuration->quantisation;
    return is_stuck ? with_hint(
                          fail_data(u->session->error,
                                    "%s: it is quantised, so one weight cannot become floats alone",
                                    u->target->ref.file),
                          u->session->error, "dequantise it first, with convert --dtype")
                    : TNSR_OK;
}

struct index_edit {
    cJSON *map;
    int64_t bytes, values; /* that it gains */
    bool has_other_names;
};

static void count_entry(struct index_edit *edit, const struct tensor_entry *entry, int sign)
{
    edit->values += sign * ELEMENT_COUNT(&entry->shape);
    edit->bytes += sign * dtype_packed_bytes(entry->dtype, ELEMENT_COUNT(&entry->shape));
}

static bool add_to_total(const cJSON *index, const char *key, int64_t gain)
{
    cJSON *metadata = json_member(index, "metadata");
    char text[32] = "";
    long double total;
    if (!json_is_integer(json_member(metadata, key)) ||
        !json_read_number(json_member(metadata, key), &total))
        return true;
    text_append(text, sizeof text, "%.0Lf", total + gain);
    return cJSON_ReplaceItemInObjectCaseSensitive(metadata, key, cJSON_CreateRaw(text));
}

static tnsr_status edit_index(struct update *u)
{
    struct session *session = u->session;
    const char *path = u->old.checkpoint->index;
    struct configuration index;
    TRY(configuration_read(&index, u->old.checkpoint->folder, path + name_group_length(path),
                           &session->arena, session->error));
    struct index_edit edit = {json_member(index.json, "weight_map")};
    for (const char **name = u->results->absorbed.items;
         name < u->results->absorbed.items + u->results->absorbed.count; name++) {
        count_entry(&edit, model_get(&u->old, *name), -1);
        model_remove(&u->old, model_get(&u->old, *name));
        cJSON_DeleteItemFromObjectCaseSensitive(edit.map, *name);
    }
    for (int i = 0; i < u->results->count; i++) {
        const struct tensor_entry *entry = &u->results->items[i]->entry;
        for (int k = 0; k <= entry->alias_count; k++) {
            const struct tensor_entry *old = model_get(&u->old, entry_name(entry, k));
            count_entry(&edit, entry, 1);
            edit.has_other_names |= !old;
            if (old)
                count_entry(&edit, old, -1);
            else
                TRY_ALLOC(json_set(edit.map, entry_name(entry, k),
                                   cJSON_CreateString(name_in_folder(u, u->files[i]))),
                          session->error);
        }
    }
    if (!edit.has_other_names && !edit.bytes && !edit.values)
        return TNSR_OK;
    TRY_ALLOC(add_to_total(index.json, "total_size", edit.bytes) &&
                  add_to_total(index.json, "total_parameters", edit.values),
              session->error);
    const char *text = json_format(index.json, JSON_INDENTED, &session->arena);
    u->index = text ? arena_printf(&session->arena, "%s\n", text) : NULL;
    TRY_ALLOC(u->index, session->error);
    return json_check_limits(u->index, path, session->error);
}

/* Writes the results that go to the same file as the one at `first`. */
static tnsr_status update_file(struct update *u, int first)
{
    struct session *session = u->session;
    const struct input_file *file = u->files[first];
    struct target target = *u->target;
    struct results own = *u->results;
    char real[PATH_MAX];
    own.items = ARENA_NEW(&session->arena, struct result *, own.count);
    TRY_ALLOC(own.items, session->error);
    own.count = 0;
    for (int i = 0; i < u->results->count; i++) {
        if (u->files[i] == file && i < first)
            return TNSR_OK;
        if (u->files[i] == file)
            own.items[own.count++] = u->results->items[i];
    }
    target.format = format_of_checkpoints;
    target.ref = (struct ref){file->path, target.ref.name};
    if (u->stage) {
        if (!realpath(file->path, real))
            return fail_errno(session->error, file->path);
        TRY(outfolder_link(u->stage, name_in_folder(u, file), real, session->error));
        TRY(outfolder_path(u->stage, name_in_folder(u, file), &target.staged, session->error));
    }
    TRY(write_results(session, &target, &own));
    session->inputs->output_is_published = !u->stage;
    return TNSR_OK;
}

static tnsr_status publish_stage(struct update *u)
{
    struct session *session = u->session;
    const char *index = u->old.checkpoint->index;
    struct location_status now;
    if (u->index)
        TRY(outfolder_append(u->stage, index + name_group_length(index), u->index,
                             (int64_t)strlen(u->index), NULL, session->error));
    if (u->configuration)
        TRY(outfolder_append(u->stage, CONFIGURATION, u->configuration,
                             (int64_t)strlen(u->configuration), NULL, session->error));
    for (int i = 0; i < u->results->count; i++)
        if (!location_look(u->files[i]->path, &now) ||
            !location_status_equal(&now, &u->files[i]->status))
            return fail_data(
                session->error,
                "%s: another program changed it meanwhile, so it is left as that made it",
                u->files[i]->path);
    TRY(outfolder_replace(u->stage, true, true, session->error));
    session->inputs->output_is_published = true;
    return TNSR_OK;
}

static tnsr_status update_files(struct session *session, void *context)
{
    struct update *u = context;
    struct stat status;
    bool has_several = false, has_link = false;
    TRY(keep_tie(u));
    TRY(absorb_scales(u));
    if (u->old.checkpoint->index)
        TRY(edit_index(u));
    if (configuration_is_changed(&u->changes))
        TRY(configuration_edit(u->old.checkpoint->configuration, &u->changes, &session->arena,
                               &u->configuration, session->error));
    for (int i = 0; i < u->results->count; i++) {
        has_several |= u->files[i] != u->files[0];
        /* What a link leads to may belong to other checkpoints too, as in a cache of downloads. */
        has_link |= lstat(u->files[i]->path, &status) == 0 && S_ISLNK(status.st_mode);
    }
    if (has_several)
        TRY(results_build_now(session, u->results));
    if ((has_several || has_link || u->index || u->configuration) && !session->settings->explain)
        TRY(outfolder_stage(&u->stage, session->graph.arena, u->target->ref.file, session->error));
    for (int i = 0; i < u->results->count; i++)
        TRY(update_file(u, i));
    return u->stage ? publish_stage(u) : TNSR_OK;
}

tnsr_status checkpoint_update(struct session *session, const struct target *target,
                              struct results *results)
{
    const struct words settings = session->settings->configuration;
    struct update u = {session, target, results,
                       .changes.settings = {settings.items, settings.count}};
    TRY(open_old(&u));
    return session_scope(session, update_files, &u);
}
