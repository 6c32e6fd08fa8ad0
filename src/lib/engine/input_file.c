#include "engine/input_file.h"

#include <assert.h>

/* Most commands have no more files than this, and so open each just once. */
enum { LINGERING_FILES = 16 };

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
        input->status.size != file->status.size || input->status.version != file->status.version)
        return fail_data(error, "%s: it changed while it was being read", file->label);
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
    if (--file->holders == 0)
        close_file(file);
    pthread_mutex_unlock(&file->lock);
}

tnsr_status input_file_hold_with(struct input_file *file, struct arena *arena, tnsr_error *error)
{
    TRY(input_file_hold(file, error));
    return arena_defer(arena, input_file_release, file, error);
}

static tnsr_status create_file(struct input_file **out, struct session *session, const char *path)
{
    TRY_ALLOC(*out = ARENA_NEW(&session->arena, struct input_file, 1), session->error);
    **out = (struct input_file){.path = path,
                                .reading = &session->reading,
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
    file->is_stream = container->input->is_stream;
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
        session->streams && location_look(path, &status) ? session->streams : NULL;
    while (stream && !identity_equal(stream->status.identity, status.identity))
        stream = stream->next_stream;
    return stream;
}

tnsr_status input_file_open(struct input_file **out, struct session *session, const char *path,
                            const struct spec *spec)
{
    tnsr_error *error = session->error;
    struct input_file *file = *out = find_stream(session, path);
    if (file && file->format->takes_dtype &&
        (file->spec.dtype != spec->dtype || !shape_equal(&file->spec.shape, &spec->shape)))
        return fail_usage(error, "%s: one pipe cannot be read with two SPECs", path);
    if (file)
        return input_file_hold(file, error);
    struct input *input;
    const struct format *format;
    struct container *container;
    TRY(create_file(out, session, path));
    file = *out;
    TRY(input_open(&input, &file->handles, path, &session->notifier, error));
    TRY(format_detect(input, session->settings.from, spec, &format, error));
    TRY(container_open(&container, &session->arena, input, format, spec, &session->reading, error));
    take_container(file, container);
    file->lingers = file->is_stream || session->file_count++ < LINGERING_FILES;
    file->holders += file->lingers;
    if (file->is_stream) {
        file->next_stream = session->streams;
        session->streams = file;
    }
    return TNSR_OK;
}

tnsr_status session_finish_inputs(struct session *session)
{
    for (const struct input_file *stream = session->streams; stream; stream = stream->next_stream)
        TRY(input_finish(stream->container->input, session->error));
    return TNSR_OK;
}
