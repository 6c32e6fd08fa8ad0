/* Begins a session's inputs, and registers their URLs. */
#include "input/inputs.h"

#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/formats.h"
#include "formats/ref.h"
#include "input/coordinates.h"
#include "io/remote/remote.h"
#include "session/run.h"

static double lock_seconds(const struct settings *settings)
{
    const char *text = getenv("TNSR_LOCK_TIMEOUT");
    if (settings->lock_timeout.is_given)
        return settings->lock_timeout.value;
    return text && *text ? text_to_double(text, NULL) : -1;
}

static struct node *decode_coordinate(struct graph *graph, const struct axis *axis)
{
    return coordinates_decode(session_of_graph(graph), axis);
}

static bool match_coordinates(struct graph *graph, const struct axis *first,
                              const struct axis *later, struct coordinate_match *match)
{
    return coordinates_match_axes(session_of_graph(graph), first, later, match) == TNSR_OK;
}

tnsr_status inputs_begin(struct session *session)
{
    static const struct coordinate_reader reader = {decode_coordinate, match_coordinates};
    const struct settings *settings = session->settings;
    struct inputs *inputs = ARENA_NEW(&session->arena, struct inputs, 1);
    struct recent_files *recent = ARENA_NEW(&session->arena, struct recent_files, 1);
    TRY_ALLOC(inputs && recent, session->error);

    *recent = (struct recent_files){.lock = PTHREAD_MUTEX_INITIALIZER};
    inputs->recent = recent;
    inputs->reading = (struct read_options){.notifier = &session->notifier,
                                            .timeout = {&session->notifier, lock_seconds(settings)},
                                            .follow_external = settings->follow_external,
                                            .compares_attributes = settings->compares_attributes,
                                            .zero_fill_is_missing = settings_decode_cf(settings),
                                            .spool_memory = session_memory(session) / 16,
                                            .threads = session->scope.options.threads};
    session->inputs = inputs;
    session->graph.coordinates = &reader;
    return TNSR_OK;
}

tnsr_status inputs_register(struct session *session, const char **text)
{
    const struct words headers = session->settings->headers;
    struct inputs *inputs = session->inputs;
    const size_t name_length = ref_name_length(*text);
    const int before = name_length ? (int)name_length + 1 : 0;
    const char *ref = *text + before;
    if (!url_scheme_length(ref))
        return TNSR_OK;
    if (!inputs->remote) {
        /* The cache comes out of the whole command's budget. */
        const int64_t cache = min64(session_memory(session) / 4, 512 * MIB);
        TRY(remote_open(&inputs->remote, &session->arena,
                        (struct names){headers.items, headers.count}, cache, &session->notifier,
                        session->error));
        session->scope.options.memory -= cache;
    }
    TRY(remote_register(inputs->remote, &ref, format_extension_is_known, session->error));
    *text = arena_printf(&session->arena, "%.*s%s", before, *text, ref);
    TRY_ALLOC(*text, session->error);
    return TNSR_OK;
}

void inputs_prefetch(struct session *session)
{
    if (session->inputs->remote)
        remote_prefetch(session->inputs->remote);
}

bool inputs_is_output(const struct session *session, const struct location_status *status)
{
    const char *path = session->inputs->output_path;
    struct location_status output;
    return path && location_look(path, &output) &&
           identity_equal(output.identity, status->identity);
}

void branch_begin(struct branch *branch, const struct session *parent, int64_t memory,
                  tnsr_error *error)
{
    session_branch(&branch->session, parent, memory, error);
    branch->inputs = *parent->inputs;
    branch->inputs.decoding_warnings = branch->inputs.coordinate_matches = (struct table){0};
    branch->inputs.hooks = NULL;
    branch->session.inputs = &branch->inputs;
}
