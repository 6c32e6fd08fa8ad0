/* What the functions of tnsr.h share: a session made from their options, and their callbacks. */
#ifndef TNSR_API_CALL_H
#define TNSR_API_CALL_H

#include "input/selection.h"

/* A zeroed one is ready to begin, and must then stay where it is. */
struct call {
    struct arena arena;
    struct settings settings;
    struct session session;
    tnsr_error error;
    pthread_mutex_t lock; /* for the three below */
    tnsr_callbacks callbacks;
    double fraction;
    bool is_cancelled;
};

struct call_form {
    const char *const *options;
    const struct option *more_options[2]; /* than those for reading */
    const char *output;
    bool uses_device; /* any other call works on the CPU */
};

/* call_end must follow, even after a failure. Here and below, `error` may be NULL. */
tnsr_status call_begin(struct call *call, const struct call_form *form, tnsr_error *error);
/* With the present thread's callbacks. */
tnsr_status call_do(struct call *call, session_work *work, void *context, tnsr_error *error);
void call_end(struct call *call);
/* All three, for work that leaves nothing open. */
tnsr_status call_once(const struct call_form *form, session_work *work, void *context,
                      tnsr_error *error);

/* Checks them, and makes `*operands` a copy whose REFs are registered. */
tnsr_status call_register(struct session *session, const tnsr_operand **operands, int count);
/* Reads the node of an input's tensor into a new tensor, under that name if it has one. */
tnsr_status call_load(struct session *session, struct tensor_ref tensor, struct node *node,
                      const char *name, tnsr_tensor **out);

static inline tnsr_status fail_null(tnsr_error *error)
{
    return fail_usage(error, "a required argument is null");
}

#endif
