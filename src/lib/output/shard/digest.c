/* Paths count only by their last names, as machines may mount a folder in different places. */
#include "base/text.h"
#include "input/series/series.h"
#include "output/shard/shards.h"

enum { MOST_DEPTH = 256 };

static void mix(uint64_t *digest, uint64_t value)
{
    *digest = hash_bytes(*digest, &value, sizeof value);
}

static tnsr_status mix_argument(struct session *session, const char *text, uint64_t *digest)
{
    const char *name, *ref;
    TRY(operand_split_name(session, text, &name, &ref));
    size_t length = ref_source_length(ref);
    *digest = hash_text(hash_text(*digest, name), ref + length);
    while (length > 0 && ref[length - 1] == '/')
        length--;
    const char *slash = memrchr(ref, '/', length), *last = slash ? slash + 1 : ref;
    *digest = hash_bytes(*digest, last, length - (size_t)(last - ref));
    return TNSR_OK;
}

/* A Zarr array changes a chunk at a time, which its folder's own date need not show. */
static tnsr_status add_tree(const char *path, int depth, uint64_t name, uint64_t *sum,
                            tnsr_error *error)
{
    struct location_status status;
    struct arena scratch = {0};
    struct names names = {0};
    TRY_ALLOC(path, error);
    if (!location_look(path, &status))
        return TNSR_OK;
    if (status.kind != LOCATION_FOLDER || depth == MOST_DEPTH) {
        mix(&name, location_digest(&status));
        *sum += name;
        return TNSR_OK;
    }
    tnsr_status outcome = location_of(path)->list(path, &scratch, &names, error);
    for (int i = 0; i < names.count && outcome == TNSR_OK; i++)
        if (!text_starts_with(names.items[i], ".tnsr-") &&
            !text_ends_with(names.items[i], ".parts"))
            outcome = add_tree(location_child(&scratch, path, names.items[i]), depth + 1,
                               hash_text(name, names.items[i]), sum, error);
    arena_free(&scratch);
    return outcome;
}

/* Opening a store shows its format the other files that its bytes lie in. */
static tnsr_status mix_entry(struct session *session, struct tensor_ref tensor,
                             struct arena *scratch, uint64_t *digest)
{
    struct input_file *file = tensor_ref_file(tensor);
    const struct tensor_entry *entry = tensor_ref_own_entry(tensor);
    if (file->status.kind == LOCATION_FOLDER && location_is_remote(file->path))
        mix(digest, (uint64_t)entry->location);
    else if (file->status.kind == LOCATION_FOLDER)
        TRY(add_tree(location_child(scratch, file->path, entry->name ? entry->name : ""), 0,
                     *digest, digest, session->error));
    if (!entry->storage.lies_elsewhere || !entry_is_tensor(entry))
        return TNSR_OK;
    TRY(input_file_hold_with(file, scratch, session->error));
    /* One that is damaged may be one that is not needed. */
    (void)file->format->open_store(file->container, entry, scratch, &(struct store *){0},
                                   &(tnsr_error){0});
    mix(digest, file->container->links_digest);
    return TNSR_OK;
}

static tnsr_status mix_selection(struct session *session, struct selection *selection,
                                 uint64_t *digest)
{
    const struct series *series = selection->series;
    tnsr_status status = TNSR_OK;
    for (int i = 0; series && i < series->paths.count; i++) {
        if (series->seen[i].kind == LOCATION_FOLDER)
            TRY(add_tree(series->paths.items[i], 0, *digest, digest, session->error));
        else
            mix(digest, location_digest(&series->seen[i]));
    }
    for (int i = 0; !series && i < selection->count && status == TNSR_OK; i++) {
        struct arena scratch = {0};
        const struct tensor_entry *entry = selection->entries[i];
        status = mix_entry(session, (struct tensor_ref){selection, entry}, &scratch, digest);
        for (int k = 0;
             entry->axes && !selection->is_whole && k < entry->shape.rank && status == TNSR_OK; k++)
            if (entry->axes[k].coordinate)
                status =
                    mix_entry(session, (struct tensor_ref){selection, entry->axes[k].coordinate},
                              &scratch, digest);
        arena_free(&scratch);
    }
    return status;
}

static void mix_layout(const struct division *d, uint64_t *digest)
{
    for (const struct share *share = d->shares; share < d->shares + d->count; share++) {
        *digest = hash_text(*digest, share->result->entry.name);
        *digest = hash_bytes(*digest, &share->input, sizeof share->input);
        for (const struct slot *slot = share->slots; slot < share->slots + share->slot_count;
             slot++) {
            *digest = hash_bytes(*digest, &slot->cut, sizeof slot->cut);
            *digest =
                hash_bytes(*digest, slot->shape.dims, (size_t)slot->shape.rank * sizeof(int64_t));
            mix(digest, slot->dtype);
        }
    }
}

tnsr_status shards_digest(struct division *d)
{
    struct session *session = d->session;
    const struct settings *settings = session->settings;
    uint64_t digest = hash_text(settings->options_digest, TNSR_VERSION);
    if (session->inputs->streams)
        return with_hint(
            fail_usage(
                session->error,
                "%s: shards that make one output cannot tell that a pipe gives each the same",
                session->inputs->streams->label),
            session->error, "save it to a file first, or put {shard} in the output's name");
    mix(&digest, (uint64_t)d->parts.count);
    mix_layout(d, &digest);
    for (int i = 0; i < settings->arguments.count; i++)
        TRY(mix_argument(session, settings->arguments.items[i], &digest));
    for (const struct input_file *file = session->inputs->files; file; file = file->next)
        if (file->status.kind != LOCATION_FOLDER)
            mix(&digest, location_digest(&file->status) +
                             (file->container ? file->container->links_digest : 0));
    for (struct selection *selection = session->inputs->selections; selection;
         selection = selection->next)
        TRY(mix_selection(session, selection, &digest));
    d->parts.work = digest;
    d->parts.place = hash_text(
        hash_text(0, d->target->ref.name ? name_without_slash(d->target->ref.name) : NULL),
        settings->region);
    return TNSR_OK;
}
