/* One command's work: its settings, its graph, its devices and the files that it reads. */
#ifndef TNSR_ENGINE_SESSION_H
#define TNSR_ENGINE_SESSION_H

#include "device/device.h"
#include "engine/settings.h"

struct session;

/* Of the tensor being written, for messages. Either may be NULL. */
struct destination_name {
    const char *path, *name;
};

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

struct session {
    struct arena arena;
    struct graph graph; /* its arena is the present scope's */
    struct settings settings;
    struct reporter reporter;
    struct notifier notifier;
    struct read_options reading;
    tnsr_error *error;
    struct device *cpu, *vulkan;
    struct acquaintance *card; /* NULL until one is wanted */
    struct remote *remote;     /* NULL until a URL is met */
    struct selection *selections;
    struct input_file *files, *streams;
    int file_count;
    struct recent_files *recent;
    const struct folder *first_folder; /* the first input, if it is one */
    const char *output_file; /* once it has been asked for; empty where there is none to claim */
    const struct format *output_format; /* of its files, once target_find has run; else NULL */
    bool updates_output;
    struct outfile *claimed; /* the output, locked before it was read as an input */
    bool has_published;
    struct destination_name destination;
    struct chooser *chooser;
    const struct format
        *copies_from;        /* the output's, if it can take over whatever such a file holds */
    int64_t kept_open_bytes; /* of the scope's sources that wait, open, to be read */
    bool only_describes; /* the nodes now built will not be run, so their sources need no stores */
    bool lacks_values;   /* a description or --explain has met a shape that depends on the data */
    int64_t reserved_bytes;         /* of --mem, which settings.memory is short of meanwhile */
    struct table decoding_warnings; /* the variables that were warned of */
    struct table kept_coordinates;
    struct table coordinate_matches;
    struct spool *records;              /* NULL until some are copied to another format */
    const struct format *copied_format; /* of the container that the output is a new form of */
    const char *omits_output; /* the pattern or folder that would have included the output */
    bool compares_folders;    /* so their other files are not left out */
    bool has_named_axes;      /* some input has */
    double progress_before, progress_share; /* of the present evaluation, in the whole command */
    int64_t bytes_moved;
};

typedef tnsr_status session_work(struct session *session, void *context);
/* `error` may be NULL. */
tnsr_status session_run(const struct settings *settings, const struct reporter *reporter,
                        session_work *work, void *context, tnsr_error *error);
/* The same in steps, for a session that outlasts one piece of work. It must stay where it is, and
 * ends when its arena is freed, which the caller does even after a failure. */
tnsr_status session_begin(struct session *session, const struct settings *settings,
                          const struct reporter *reporter, tnsr_error *error);
/* Takes the status of some work, and gives it back, or else the cause that lies behind it. */
tnsr_status session_conclude(struct session *session, tnsr_status status);
/* For a share of the whole command. It fails if that is to be cancelled. */
tnsr_status session_report_progress(struct session *session, double fraction, int64_t bytes,
                                    tnsr_error *error);

/* For each [NAME=]REF that the user gave, before any is opened. A URL in it is replaced by a name
 * that can be shown, and only then can it be read. */
tnsr_status session_admit(struct session *session, const char **text);
/* Once all are admitted, their first requests can go side by side. */
void session_foresee(struct session *session);
/* Runs the work for one tensor among many. Its nodes and their stores are freed when it ends. */
tnsr_status session_scope(struct session *session, session_work *work, void *context);

/* A scope for reading what the command must know before it goes on. Its nodes have stores and are
 * run, even in a description or under --explain, and are no part of the progress. */
tnsr_status session_consult(struct session *session, session_work *work, void *context);

/* A session for one thread, which reads the files that the parent has selected. The caller frees
 * its arena. */
void session_branch(struct session *branch, const struct session *parent, int64_t memory,
                    tnsr_error *error);

/* The status of a graph builder's result. */
#define TRY_NODE(session, node) TRY((node) ? TNSR_OK : session_failure(session))

static inline tnsr_status session_failure(const struct session *session)
{
    return session->error->status != TNSR_OK ? session->error->status : TNSR_ERROR_DATA;
}

/* run.c: computes a node into a store of its shape and held dtype. */
tnsr_status engine_run(struct session *session, struct node *node, struct store *sink);
/* In one plan, so that costly work is shared. All sinks but the first must be flat files or memory.
 */
tnsr_status engine_run_all(struct session *session, struct node *const *nodes,
                           struct store *const *sinks, int count);
tnsr_status engine_to_memory(struct session *session, struct node *node, void *data);
/* Scratch that lasts as long as the scope: memory, if it is within the limit and half of --mem is
 * left for tiles, or else a temporary file. */
tnsr_status engine_reserve(struct session *session, int64_t size, int64_t memory_limit,
                           struct bytes **bytes);
/* Such scratch for the node's values. */
tnsr_status engine_open_spool(struct session *session, const struct node *node,
                              int64_t memory_limit, struct store **store);
/* Computes it now, and gives a node that reads the result as often as needed. */
struct node *engine_spool(struct session *session, struct node *node);
struct evaluator engine_evaluator(struct device *cpu);

/* stage.c: for the graph of a session. */
extern const struct stager engine_stager;

#endif
