#include "engine/target.h"

#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "engine/folder.h"
#include "store/folder_writer.h"

#define SHARD_MARK "{shard}"

void target_settle_shard(struct settings *settings)
{
    const char *output = settings->output;
    if (settings->shard.count < 2 || !output || location_of(output)->is_standard ||
        strstr(output, SHARD_MARK))
        return;
    settings->joint = settings->shard;
    settings->shard = (struct shard){0};
}

static tnsr_status fill_in_shard(struct session *session, const char **text)
{
    const struct settings *settings = &session->settings;
    const int width = snprintf(NULL, 0, "%" PRId64, settings->shard.count - 1);
    for (const char *mark; (mark = strstr(*text, SHARD_MARK));)
        TRY_ALLOC(*text =
                      arena_printf(&session->arena, "%.*s%0*" PRId64 "%s", (int)(mark - *text),
                                   *text, width, settings->shard.index, mark + strlen(SHARD_MARK)),
                  session->error);
    return TNSR_OK;
}

/* The option that the target's format cannot honour, or NULL. */
static const char *find_misfit(const struct settings *settings, const struct target *target)
{
    const struct format_abilities *can = &target->of_files->can;
    const struct compression *compression = &settings->compression;
    bool has_codec = compression->count == 0;
    for (const int *id = can->codecs; *id && !has_codec; id++)
        has_codec = *id == compression->filters[compression->count - 1].id;
    if (!has_codec)
        return "that --compress";
    if (settings->chunk.is_given && !can->has_chunks)
        return "--chunks";
    if (settings->zarr_shards.is_given && !can->has_shards)
        return "--zarr-shards, which is for version 3 of Zarr";
    if (settings->range.is_given && !can->is_picture)
        return "--range, which is for pictures";
    if (settings->aliases.count && !target->format->is_container)
        return "--alias";
    if (settings->max_file_size &&
        !(target->ref.is_folder && target->of_files == format_of_checkpoints))
        return "--max-file-size, which is for a checkpoint's folder";
    if (settings_patch(settings) &&
        (!target->format->patching || location_of(target->ref.file)->is_standard))
        return "--append or --region, which change an .npy file, HDF5, netCDF or Zarr";
    if (settings->in_place && !settings_patch(settings) && !(can->takes_over && target->ref.name))
        return "--in-place, which updates FILE.h5:NAME";
    return NULL;
}

const struct checkpoint *target_source_checkpoint(const struct session *session)
{
    return session->first_folder && session->first_folder->checkpoint.folder
               ? &session->first_folder->checkpoint
               : NULL;
}

tnsr_status target_find(struct session *session, struct target *target)
{
    const struct settings *settings = &session->settings;
    const char *text = settings->output ? settings->output : "-";
    if (settings->shard.count)
        TRY(fill_in_shard(session, &text));
    target->of_files = settings->to;
    TRY(ref_parse_output(text, &session->arena, &target->ref, &target->of_files, session->error));
    /* Until an input is open, it may yet be a checkpoint. */
    if (!target->of_files)
        target->of_files =
            target_source_checkpoint(session) || (!session->selections && settings->max_file_size)
                ? format_of_checkpoints
                : format_of_pipes;
    /* A Zarr store keeps its version, on which the meaning of its attributes may rest. */
    const struct format *copied = session->copied_format;
    if (copied && copied->is_folder && target->of_files->is_folder && !settings->to &&
        !settings->zarr_shards.is_given && !target->ref.name && !settings_patch(settings))
        TRY(format_parse("--to", copied->name, &target->of_files, session->error));
    target->format = target->ref.is_folder ? &format_of_folders : target->of_files;
    session->output_format = target->of_files;
    session->updates_output = target->ref.name || settings_patch(settings);
    const char *misfit = find_misfit(settings, target);
    return misfit ? fail_usage(session->error, "%s: %s cannot take %s", text,
                               target->of_files->title, misfit)
                  : TNSR_OK;
}

/* r.zarr/a is r.zarr:a, so all writers meet at the outermost group first. */
tnsr_status target_claim_store(struct session *session, struct outfile **file, struct arena *arena,
                               const char *path)
{
    const struct patience *patience = &session->reading.patience;
    char above[PATH_MAX], root[PATH_MAX] = "";
    struct outfile found, *outermost;
    TRY(outfile_find_folder(&found, arena, path, session->error));
    for (bool has_more = realpath(found.folder, above); has_more && format_of_folder(above);
         has_more = above[1] && dirname(above))
        memcpy(root, above, sizeof root);
    if (*root) {
        const char *kept = arena_printf(arena, "%s", root);
        TRY_ALLOC(kept, session->error);
        TRY(outfile_claim_folder(&outermost, arena, kept, patience, session->error));
    }
    return outfile_claim_folder(file, arena, path, patience, session->error);
}

static tnsr_status find_output_file(struct session *session)
{
    struct target target;
    if (session->output_file)
        return TNSR_OK;
    /* A mistake in the output is reported in its turn. Shards must not wait for each other. */
    const bool is_file = (session->settings.output || session->settings.to) &&
                         target_find(session, &target) == TNSR_OK && session->settings.output &&
                         !session->settings.explain && !session->settings.joint.count;
    session->error->status = TNSR_OK;
    session->output_file = is_file ? target.ref.file : "";
    /* Any input may lie within a folder. */
    return is_file && target.format->is_folder
               ? target_claim_store(session, &session->claimed, &session->arena, target.ref.file)
               : TNSR_OK;
}

tnsr_status target_list_outputs(struct session *session, struct names *paths)
{
    enum { MOST_SHARDS = 1 << 20 };
    struct shard *shard = &session->settings.shard, own = *shard;
    struct target target;
    bool has_room = true;
    *paths = (struct names){0};
    TRY(find_output_file(session));
    for (shard->index = 0; session->settings.output && has_room &&
                           shard->index < min64(max64(own.count, 1), MOST_SHARDS);
         shard->index++)
        if (target_find(session, &target) == TNSR_OK)
            has_room = names_add(paths, &session->arena, target.ref.file);
    *shard = own;
    session->error->status = TNSR_OK;
    return has_room ? TNSR_OK : fail_memory(session->error);
}

bool target_is_output(struct session *session, const struct location_status *status)
{
    struct location_status output;
    struct target target;
    const bool is = session->settings.output && target_find(session, &target) == TNSR_OK &&
                    !location_of(target.ref.file)->is_standard &&
                    location_look(target.ref.file, &output) &&
                    identity_equal(output.identity, status->identity);
    session->error->status = TNSR_OK;
    return is;
}

tnsr_status target_claim(struct session *session, const char *path)
{
    struct location_status before, input, after;
    TRY(find_output_file(session));
    const char *output = session->output_file;
    if (session->claimed || !*output)
        return TNSR_OK;
    /* Another writer may replace it between two looks. */
    do {
        if (!location_look(output, &before) || before.kind != LOCATION_FILE ||
            !location_look(path, &input))
            return TNSR_OK;
    } while (!identity_equal(before.identity, input.identity) && location_look(output, &after) &&
             !identity_equal(before.identity, after.identity));
    if (!identity_equal(before.identity, input.identity))
        return TNSR_OK;
    return location_of(output)->create(&session->claimed, &session->arena, output,
                                       &session->reading.patience, session->error);
}
