/* Opens, closes and reopens input files, and notices when one has changed. */
#include "input/input_file.h"

#include <assert.h>

#include "formats/formats.h"
#include "io/remote/remote.h"

/* Most commands have no more files than this, and so open each just once. */
enum { PINNED_FILES = 16 };

static tnsr_status fail_changed(const struct input_file *file, tnsr_error *error)
{
    return fail_data(error, "%s: it changed while it was being read", file->label);
}

static void look_for_change(struct input_file *file)
{
    const struct container *container = file->container;
    if (container && !file->may_change && !file->format->is_read_at_listing)
        file->has_changed |=
            container->link_has_changed || (input_has_changed(container->input) &&
                                            !input_has_only_grown(container->input, &file->growth));
}

static void close_file(void *object)
{
    struct input_file *file = object;
    arena_free(&file->handles);
    file->container = NULL;
}

static tnsr_status reopen(struct input_file *file, tnsr_error *error)
{
    struct input *input;
    struct notifier *notifier =
        arena_copy(&file->handles, file->reading->notifier, 1, sizeof *notifier);
    struct read_options *reading = arena_copy(&file->handles, file->reading, 1, sizeof *reading);
    TRY_ALLOC(notifier && reading, error);
    notifier->has_warned = true;
    reading->notifier = notifier;
    TRY(input_open(&input, &file->handles, file->path, notifier, error));
    if (!identity_equal(input->status.identity, file->status.identity) ||
        !(file->may_change || location_status_equal(&input->status, &file->status) ||
          input_has_only_grown(input, &file->growth)))
        return fail_changed(file, error);
    if (file->is_compressed)
        TRY(format_decompress(&input, false, error));
    return container_open(&file->container, &file->handles, input, file->format, &file->spec,
                          reading, error);
}

tnsr_status input_file_hold(struct input_file *file, tnsr_error *error)
{
    pthread_mutex_lock(&file->lock);
    const tnsr_status status = file->holders > 0 ? TNSR_OK : reopen(file, error);
    if (status == TNSR_OK)
        file->holders++;
    else
        close_file(file);
    pthread_mutex_unlock(&file->lock);
    return status;
}

void input_file_release(void *object)
{
    struct input_file *file = object;
    pthread_mutex_lock(&file->lock);
    assert(file->holders > 0);
    if (--file->holders == 0) {
        look_for_change(file);
        close_file(file);
    }
    pthread_mutex_unlock(&file->lock);
}

tnsr_status input_file_hold_with(struct input_file *file, struct arena *arena, tnsr_error *error)
{
    TRY(input_file_hold(file, error));
    return arena_defer(arena, input_file_release, file, error);
}

tnsr_status input_file_open_store(struct input_file *file, const struct tensor_entry *entry,
                                  struct arena *arena, struct store **store, tnsr_error *error)
{
    TRY(input_file_hold_with(file, arena, error));
    struct input *input = file->container->input;
    if (file->is_compressed && !file->is_finished)
        TRY(input_make_seekable(input, error));
    pthread_mutex_lock(&file->lock);
    input->must_be_drained = true;
    pthread_mutex_unlock(&file->lock);
    return file->format->open_store(file->container, entry, arena, store, error);
}

tnsr_status input_file_keep_open(struct input_file *file, struct recent_files *recent,
                                 tnsr_error *error)
{
    if (file->is_pinned)
        return TNSR_OK;
    TRY(input_file_hold(file, error));
    pthread_mutex_lock(&recent->lock);
    struct input_file *dropped = recent->files[recent->oldest];
    for (int i = 0; i < RECENT_FILES; i++)
        dropped = recent->files[i] == file ? file : dropped;
    if (dropped != file) {
        recent->files[recent->oldest] = file;
        recent->oldest = (recent->oldest + 1) % RECENT_FILES;
    }
    pthread_mutex_unlock(&recent->lock);
    if (dropped)
        input_file_release(dropped);
    return TNSR_OK;
}

static tnsr_status create_file(struct input_file **out, struct session *session, const char *path)
{
    *out = ARENA_NEW(&session->arena, struct input_file, 1);
    TRY_ALLOC(*out, session->error);
    **out = (struct input_file){.path = path,
                                .reading = &session->inputs->reading,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .holders = 1};
    return arena_defer(&session->arena, close_file, *out, session->error);
}

static void take_container(struct input_file *file, struct container *container)
{
    file->container = container;
    file->label = container->input->path;
    file->format = container->format;
    file->spec = container->spec;
    file->status = container->input->status;
    file->growth = container->growth;
    file->is_stream = container->input->is_stream;
    file->is_compressed = container->input->decompressor != NULL;
    file->may_change = container->is_growing;
}

tnsr_status input_file_adopt(struct input_file **out, struct session *session,
                             struct container *container)
{
    TRY(create_file(out, session, container->input->path));
    take_container(*out, container);
    return TNSR_OK;
}

static struct input_file *find_stream(const struct session *session, const char *path)
{
    struct location_status status;
    struct input_file *stream =
        session->inputs->streams && location_look(path, &status) ? session->inputs->streams : NULL;
    while (stream && !identity_equal(stream->status.identity, status.identity))
        stream = stream->next_stream;
    return stream;
}

tnsr_status input_file_open(struct input_file **out, struct session *session, const char *path,
                            const struct spec *spec)
{
    tnsr_error *error = session->error;
    struct input_file *file = *out = find_stream(session, path);
    if (file && file->format->spec != SPEC_NEEDLESS &&
        (file->spec.dtype != spec->dtype || file->spec.big_endian != spec->big_endian ||
         !shape_equal(&file->spec.shape, &spec->shape)))
        return fail_usage(error, "%s: one pipe cannot be read with two SPECs", path);
    if (file)
        return input_file_hold(file, error);
    struct input *input;
    const struct format *format;
    struct container *container;
    TRY(create_file(out, session, path));
    file = *out;
    if (session->inputs->hooks)
        TRY(session->inputs->hooks->claim(session, path));
    TRY(input_open(&input, &file->handles, path, &session->notifier, error));
    file->label = input->path;
    tnsr_status status = format_detect(&input, session->settings->from, spec, &format, error);
    if (status == TNSR_OK)
        status = container_open(&container, &session->arena, input, format, spec,
                                &session->inputs->reading, error);
    if (status != TNSR_OK && input_has_changed(input))
        return fail_changed(file, error);
    TRY(status);
    file->next = session->inputs->files;
    session->inputs->files = file;
    take_container(file, container);
    file->is_pinned = file->is_stream || session->inputs->file_count++ < PINNED_FILES;
    file->holders += file->is_pinned;
    file->is_finished = file->is_stream || (file->is_pinned && session->inputs->hooks);
    if (file->is_stream) {
        file->next_stream = session->inputs->streams;
        session->inputs->streams = file;
    }
    return TNSR_OK;
}

tnsr_status inputs_check(struct session *session)
{
    for (struct input_file *file = session->inputs->files;
         file && !session->inputs->output_is_published; file = file->next) {
        look_for_change(file);
        if (file->has_changed)
            return fail_changed(file, session->error);
    }
    return session->inputs->remote ? remote_check(session->inputs->remote, session->error)
                                   : TNSR_OK;
}

tnsr_status inputs_finish(struct session *session)
{
    for (const struct input_file *file = session->inputs->files; file; file = file->next)
        if (file->is_finished)
            TRY(input_finish(file->container->input, session->error));
    if (session->inputs->remote)
        TRY(remote_confirm(session->inputs->remote, session->error));
    return inputs_check(session);
}
