/* One try at a transfer: its request, and what the answer means. */
#ifndef TNSR_IO_REMOTE_ATTEMPT_H
#define TNSR_IO_REMOTE_ATTEMPT_H

#include "io/remote/client.h"
#include "io/remote/curl.h"

struct request_settings {
    struct names headers;
    const char *certificates; /* NULL for libcurl's own */
    double timeout;           /* in seconds */
};

struct job {
    struct transfer transfer;
    struct job *next;
    CURL *handle; /* it keeps the cookies of a login's redirects */
    double due, deadline, pause;
    int64_t furthest; /* the offset that any try has reached */
    int redirects;
    bool asks_for_all; /* its server's ranges cannot be used */
    char *redirect;    /* where the next try goes; NULL for the start */

    /* Of the present try. */
    struct arena arena;
    struct curl_slist *headers;
    const char *url;
    bool is_running, takes_shortcut, is_examined, has_data;
    int64_t position, received;
    char complaint[400]; /* the start of an error's body */
    tnsr_error error;    /* once its status is set, the try is given up */
};

enum verdict { VERDICT_FINISHED, VERDICT_GO_ON, VERDICT_TRY_LATER };

/* Readies the handle, which is then to be run. */
tnsr_status attempt_prepare(struct job *job, const struct request_settings *settings);
/* Fills the job's error unless all is well. `*wait` is the time that the server asks for. */
enum verdict attempt_classify(struct job *job, CURLcode result, enum outcome *outcome,
                              double *wait);
void attempt_clear(struct job *job);

#endif
