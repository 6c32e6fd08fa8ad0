/* One command's work: its settings, its graph, its devices and the files that it reads. */
#ifndef TNSR_ENGINE_SESSION_H
#define TNSR_ENGINE_SESSION_H

#include "device/device.h"
#include "engine/settings.h"

struct session;

/* The library never prints. Each of these may be NULL. */
struct reporter {
    void (*notify)(const char *line);
    void (*explain)(const char *line);
    /* May be called from any thread, but by one at a time. */
    void (*progress)(double fraction, int64_t bytes);
    /* Takes a result that has no output, in place of standard output. */
    tnsr_status (*show)(struct session *, struct node *);
};

struct session {
    struct arena arena;
    struct graph graph; /* its arena is the present scope's */
    struct settings settings;
    struct reporter reporter;
    struct notifier notifier;
    struct read_options reading;
    tnsr_error *error;
    struct device *cpu, *vulkan;
    struct selection *selections;
    struct input_file *streams;
    int file_count;
    int64_t kept_open_bytes; /* of the scope's sources that wait, open, to be read */
    bool only_describes; /* the nodes now built will not be run, so their sources need no stores */
    bool warned_of_cf;
    double progress_before, progress_share; /* of the present evaluation, in the whole command */
    int64_t bytes_moved;
};

typedef tnsr_status session_work(struct session *session, void *context);
/* `error` may be NULL. */
tnsr_status session_run(const struct settings *settings, const struct reporter *reporter,
                        session_work *work, void *context, tnsr_error *error);
/* Runs the work for one tensor among many. Its nodes and their stores are freed when it ends. */
tnsr_status session_scope(struct session *session, session_work *work, void *context);

/* The status of a graph builder's result. */
#define TRY_NODE(session, node) TRY((node) ? TNSR_OK : session_failure(session))

static inline tnsr_status session_failure(const struct session *session)
{
    return session->error->status != TNSR_OK ? session->error->status : TNSR_ERROR_DATA;
}

/* run.c: computes a node into a store of its shape and held dtype. */
tnsr_status engine_run(struct session *session, struct node *node, struct store *sink);
tnsr_status engine_to_memory(struct session *session, struct node *node, void *data);
/* Computes it now, and gives a node that reads the result as often as needed. */
struct node *engine_spool(struct session *session, struct node *node);
struct evaluator engine_evaluator(struct device *cpu);

#endif
