/* The state that one command's work shares: its settings, its graph, its devices and its progress.
 * What concerns only its inputs or its output is in input/inputs.h and output/target.h. */
#ifndef TNSR_SESSION_SESSION_H
#define TNSR_SESSION_SESSION_H

#include "base/arena.h"
#include "device/device.h"
#include "exec/failure.h"
#include "expr/graph.h"
#include "session/settings.h"

struct session;

/* The library never prints. Each of these may be NULL. */
struct reporter {
    line_printer *notify, *explain;
    line_printer *advise; /* what only a person needs to hear */
    /* May be called from any thread, but by one at a time. False cancels the work. */
    bool (*progress)(void *user, double fraction, int64_t bytes);
    void *user;
    /* Takes a result that has no output, in place of standard output. One of several has a name. */
    tnsr_status (*show)(struct session *, struct node *, const char *name);
    const char *program; /* tnsr's own file, which can be started for a self-test */
};

/* What the nodes that are being built are for. */
enum phase {
    PHASE_RUN,
    PHASE_DRY_RUN,  /* --explain: plans are printed, and not run */
    PHASE_DESCRIBE, /* only their dtypes and shapes are wanted, so their sources have no stores */
    PHASE_EVALUATE, /* the command needs their values to go on, even in one of the last two */
};

/* The status of a dry run or a description that has met a shape which depends on the data. It never
 * leaves the library. */
/* NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): tnsr.h must not show it. */
#define STATUS_NEEDS_DATA ((tnsr_status)(TNSR_CANCELLED + 1))

/* Where a graph runs, and within what budget. */
struct run_options {
    struct device_choice device;
    int threads;
    int64_t memory;
    bool is_quiet; /* -v does not print its plan */
};

/* A stretch of work whose nodes, stores and scratch end with it. It begins as a copy of the scope
 * around it, and that one is back when it ends. */
struct scope {
    enum phase phase;
    struct run_options options;
    int64_t reserved_bytes; /* of options.memory, by scratch */
    int64_t open_bytes;     /* of the sources that wait, open, to be read */
    struct destination_name destination;
};

struct progress {
    double before, share; /* of the graph that is running, in the whole command */
    int64_t bytes_moved;
};

struct devices {
    struct device *cpu, *vulkan;
    struct card_state *card; /* NULL until one is wanted */
};

struct session {
    struct arena arena;
    const struct settings *settings;
    struct reporter reporter;
    struct notifier notifier;
    tnsr_error *error;
    struct graph graph; /* its arena is the present scope's */
    struct scope scope;
    struct progress progress;
    struct devices devices;
    struct name_filter *name_filter;
    struct inputs *inputs;
    struct output *output;
};

typedef tnsr_status session_work(struct session *session, void *context);

/* The session must stay where it is, and the settings must outlive it. It ends when its arena is
 * freed, which the caller does even after a failure. It has no inputs or output: see jobs/job.h. */
tnsr_status session_begin(struct session *session, const struct settings *settings,
                          const struct reporter *reporter, tnsr_error *error);
/* A copy for one thread, which works quietly on the CPU. The caller frees its arena. */
void session_branch(struct session *branch, const struct session *parent, int64_t memory,
                    tnsr_error *error);

/* Each of these runs the work in a scope of its own. */
tnsr_status session_scope(struct session *session, session_work *work, void *context);
tnsr_status session_scope_with(struct session *session, struct run_options options,
                               session_work *work, void *context);
tnsr_status session_describe(struct session *session, session_work *work, void *context);
/* Quietly, on the CPU, and as no part of the progress. */
tnsr_status session_evaluate_now(struct session *session, session_work *work, void *context);

/* What is left of the scope's memory. */
static inline int64_t session_memory(const struct session *session)
{
    return session->scope.options.memory - session->scope.reserved_bytes;
}

/* The scope's options, but on the CPU. */
struct run_options session_on_cpu(const struct session *session);

/* For a fraction of the whole command. It fails if that is to be cancelled. */
tnsr_status session_report_progress(struct session *session, double fraction, int64_t bytes,
                                    tnsr_error *error);

/* The status of a graph builder's result. */
#define TRY_NODE(session, node) TRY((node) ? TNSR_OK : session_failure(session))

static inline tnsr_status session_failure(const struct session *session)
{
    return session->error->status != TNSR_OK ? session->error->status : TNSR_ERROR_DATA;
}

#endif
