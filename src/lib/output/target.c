/* Resolves the output once, checks that its format suits the options, and locks it before it is
 * read. */
#include "output/target.h"

#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "formats/checkpoint/folder_writer.h"
#include "formats/formats.h"
#include "input/folder.h"
#include "output/encodings.h"

/* Parses the output's name as it is for the shard of that index. */
static tnsr_status parse_output(struct session *session, int64_t index, const char **text,
                                struct ref *ref, const struct format **format, tnsr_error *error)
{
    const struct settings *settings = session->settings;
    const int width = snprintf(NULL, 0, "%" PRId64, settings->shard.count - 1);

    *text = settings->output ? settings->output : "-";
    while (settings->shard.count && strstr(*text, SHARD_MARK)) {
        const char *mark = strstr(*text, SHARD_MARK);
        *text = arena_printf(&session->arena, "%.*s%0*" PRId64 "%s", (int)(mark - *text), *text,
                             width, index, mark + strlen(SHARD_MARK));
        TRY_ALLOC(*text, error);
    }
    *format = settings->to;
    return ref_parse_output(*text, &session->arena, ref, format, error);
}

/* The option that the target's format cannot honour, or NULL. */
static const char *find_misfit(const struct settings *settings, const struct target *target)
{
    const struct format_abilities *can = &target->of_files->can;
    const struct compression *compression = &settings->compression;
    bool has_codec = compression->count == 0 ||
                     target->compression == compression->filters[compression->count - 1].id;
    for (const int *id = can->codecs; *id && !has_codec; id++)
        has_codec = *id == compression->filters[compression->count - 1].id;
    if (!has_codec)
        return "that --compress";
    if (settings->chunk.is_given && can->chunking == CHUNKING_NONE)
        return "--chunks";
    if (settings->zarr_shards.is_given && can->chunking != CHUNKING_SHARDS)
        return "--zarr-shards, which is for version 3 of Zarr";
    if (settings->range.is_given && !target->of_files->is_picture)
        return "--range, which is for pictures";
    const bool has_attributes = can->keeps_decoding || target->of_files->follow_header;
    if (settings->attributes.count && !has_attributes)
        return "--attr, which is for HDF5, netCDF, Zarr, NIfTI, FITS, MRC and audio";
    const bool has_metadata =
        can->metadata && (!target->ref.is_folder || target->of_files == format_of_checkpoints);
    if (!has_metadata && (settings->metadata.count || (settings->unset.count && !has_attributes)))
        return "--meta or --unset, which are for HDF5, netCDF, Zarr, FITS, safetensors and GGUF";
    if (settings->quantisations.count && !can->holds_blocks)
        return "--quantize, which is for GGUF";
    if (settings->with_coordinates && (!target->format->is_table || settings->shard.count))
        return "--coords, which is for one whole CSV or TSV file";
    if (settings->aliases.count && !target->format->is_container)
        return "--alias";
    const bool is_checkpoint = target->ref.is_folder && target->of_files == format_of_checkpoints;
    if (settings->configuration.count && !is_checkpoint)
        return "--config, which is for a checkpoint's folder";
    if (target->ref.is_folder && target->ref.name && !is_checkpoint)
        return "a NAME within a folder, which is for a checkpoint";
    if (settings->max_file_size &&
        (target->updates || !(is_checkpoint || target->format->can.holds_blocks)))
        return "--max-file-size, which is for a whole checkpoint or GGUF file";
    if (settings_patch(settings) &&
        (!target->format->patching || location_of(target->ref.file)->is_standard))
        return "--append or --region, which change an .npy file, HDF5, netCDF or Zarr";
    if (settings->in_place && !settings_patch(settings) && !(can->takes_over && target->ref.name))
        return "--in-place, which updates FILE.h5:NAME";
    return NULL;
}

static tnsr_status check_compression(struct session *session)
{
    const struct target *target = session_target(session);
    const char *path = target->ref.file;
    const struct stream_codec *codec = stream_codec_of_extension(path, strlen(path));
    if (codec && !target->compression)
        return with_hint(fail_usage(session->error, "%s: tnsr reads %s, but does not write it",
                                    path, codec->name),
                         session->error,
                         "end the name in .gz or .zst, or pipe the output through %s", codec->name);
    if (codec && format_is_folder(target->format))
        return fail_usage(session->error,
                          "%s: %s is a folder, and --compress compresses its chunks", path,
                          target->format->title);
    if (codec && (target->updates || target->in_place || session->settings->max_file_size))
        return with_hint(
            fail_usage(session->error, "%s: a compressed file is written only whole", path),
            session->error, "name a tensor as NAME=INPUT; to change a file, decompress it first");
    return TNSR_OK;
}

tnsr_status target_check(struct session *session)
{
    const struct output *output = session->output;
    if (output->mistake) {
        *session->error = *output->mistake;
        return session->error->status;
    }
    TRY(check_compression(session));
    const char *misfit = find_misfit(session->settings, &output->target);
    if (misfit)
        return fail_usage(session->error, "%s: %s cannot take %s", output->text,
                          output->target.of_files->title, misfit);
    return encodings_check(session->settings, session->error);
}

static tnsr_status choose_format(struct session *session)
{
    const struct settings *settings = session->settings;
    struct output *output = session->output;
    struct target *target = &output->target;
    const struct format *copied = output->copied_format;
    /* Until an input is open, the options may say that it will be a checkpoint. */
    const bool is_checkpoint =
        output->source || target->ref.name ||
        (!output->has_seen_input && (settings->max_file_size || settings->configuration.count));

    target->of_files = output->given_format;
    if (!target->of_files)
        target->of_files = is_checkpoint ? format_of_checkpoints : format_of_pipes;
    /* A Zarr store keeps its version, on which the meaning of its attributes may rest. */
    if (copied && format_is_folder(copied) && format_is_folder(target->of_files) && !settings->to &&
        !settings->zarr_shards.is_given && !target->updates)
        TRY(format_parse("--to", copied->name, &target->of_files, session->error));
    target->format = target->ref.is_folder ? &format_of_folders : target->of_files;
    return TNSR_OK;
}

tnsr_status target_follow_folder(struct session *session, const struct folder *folder)
{
    session->output->source = folder && folder->checkpoint.folder ? &folder->checkpoint : NULL;
    session->output->has_seen_input = true;
    return choose_format(session);
}

tnsr_status target_follow_container(struct session *session, const struct format *format)
{
    session->output->copied_format = format;
    return choose_format(session);
}

/* r.zarr/a is r.zarr:a, so all writers meet at the outermost group first. */
tnsr_status target_claim_store(struct session *session, struct outfile **file, struct arena *arena,
                               const char *path)
{
    const struct lock_timeout *timeout = &session->inputs->reading.timeout;
    char above[PATH_MAX], root[PATH_MAX] = "";
    struct outfile found, *outermost;
    TRY(outfile_find_folder(&found, arena, path, session->error));
    for (bool has_more = realpath(found.folder, above); has_more && format_of_folder(above);
         has_more = above[1] && dirname(above))
        memcpy(root, above, sizeof root);
    if (*root) {
        const char *kept = arena_printf(arena, "%s", root);
        TRY_ALLOC(kept, session->error);
        TRY(outfile_claim_folder(&outermost, arena, kept, timeout, session->error));
    }
    return outfile_claim_folder(file, arena, path, timeout, session->error);
}

bool target_changes_checkpoint(const struct target *target)
{
    return target->ref.is_folder && (target->updates || target->force);
}

static bool is_same_file(const char *output, const char *path)
{
    struct location_status before, input, after;
    /* Another writer may replace the output between two looks. */
    do {
        if (!location_look(output, &before) || before.kind != LOCATION_FILE ||
            !location_look(path, &input))
            return false;
        if (identity_equal(before.identity, input.identity))
            return true;
    } while (location_look(output, &after) && !identity_equal(before.identity, after.identity));
    return false;
}

/* Any input may lie within a folder, so that is locked whatever the path is. */
static tnsr_status claim(struct session *session, const char *path)
{
    struct output *output = session->output;
    const struct target *target = &output->target;
    const char *file = target->ref.file;

    if (!output->may_claim || output->claimed || find_misfit(session->settings, target))
        return TNSR_OK;
    if (format_is_folder(target->format) || target_changes_checkpoint(target))
        return target_claim_store(session, &output->claimed, &session->arena, file);
    if (!is_same_file(file, path))
        return TNSR_OK;
    return location_of(file)->create(&output->claimed, &session->arena, file,
                                     &session->inputs->reading.timeout, session->error);
}

static tnsr_status list_paths(struct session *session, struct names *paths)
{
    enum { MOST_SHARDS = 1 << 20 };
    const int64_t count = min64(max64(session->settings->shard.count, 1), MOST_SHARDS);

    *paths = (struct names){0};
    if (!session->inputs->output_path)
        return TNSR_OK;
    if (format_is_folder(session_target(session)->format) ||
        target_changes_checkpoint(session_target(session)))
        TRY(claim(session, NULL));
    for (int64_t i = 0; i < count; i++) {
        const struct format *format;
        const char *text;
        struct ref ref;
        if (parse_output(session, i, &text, &ref, &format, &(tnsr_error){0}) == TNSR_OK)
            TRY_ALLOC(names_add(paths, &session->arena, ref.file), session->error);
    }
    return TNSR_OK;
}

static int compression_of(const char *path)
{
    const struct stream_codec *codec = stream_codec_of_extension(path, strlen(path));
    if (codec == &stream_gzip)
        return FILTER_GZIP;
    return codec == &stream_zstd ? FILTER_ZSTD : 0;
}

tnsr_status target_resolve(struct session *session)
{
    static const struct output_hooks hooks = {target_follow_folder, claim, list_paths};
    const struct settings *settings = session->settings;
    struct output *output = ARENA_NEW(&session->arena, struct output, 1);
    tnsr_error mistake = {0};

    TRY_ALLOC(output, session->error);
    session->output = output;
    session->inputs->hooks = &hooks;
    struct target *target = &output->target;
    if (parse_output(session, settings->shard.index, &output->text, &target->ref,
                     &output->given_format, &mistake) != TNSR_OK) {
        output->mistake = ARENA_COPY(&session->arena, mistake);
        TRY_ALLOC(output->mistake, session->error);
        output->given_format = NULL;
        return choose_format(session);
    }
    *target = (struct target){target->ref,
                              .compression = compression_of(target->ref.file),
                              .is_patch = settings_patch(settings),
                              .updates = target->ref.name || settings_patch(settings),
                              .force = settings->force,
                              .no_clobber = settings->no_clobber,
                              .in_place = settings->in_place,
                              .sync = settings->sync};
    if (!location_of(target->ref.file)->is_standard) {
        session->inputs->output_path = target->ref.file;
        /* Shards that make one output must not wait for each other. */
        output->may_claim = !settings->explain && !settings->joint.count;
    }
    return choose_format(session);
}
