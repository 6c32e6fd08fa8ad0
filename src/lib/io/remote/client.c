/* The thread that runs all requests through libcurl's multi interface. */
#include "io/remote/client.h"

#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/sizes.h"
#include "base/text.h"
#include "io/remote/attempt.h"

static const double USUAL_PATIENCE = 30, FIRST_PAUSE = 0.1, LONGEST_PAUSE = 5;

struct curl_functions libcurl;
static struct dynlib library = {{"libcurl.so.4"},
                                "libcurl4",
                                (const char *const[]){CURL_FUNCTIONS(DYNLIB_NAME) NULL},
                                &libcurl};

struct client {
    struct request_settings settings;
    const struct notifier *notifier;
    CURLM *multi;
    pthread_t thread;
    pthread_mutex_t lock; /* for the arrivals */
    struct job *arrivals, *jobs;
    atomic_bool stops;
    unsigned seed;
    int64_t requests, bytes;
};

static void initialise(void)
{
    libcurl.curl_global_init(CURL_GLOBAL_DEFAULT);
}

static tnsr_status curl_load(tnsr_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    TRY(dynlib_need(&library, "a URL", error));
    pthread_once(&once, initialise);
    return TNSR_OK;
}

static void drop(struct client *client, struct job *job)
{
    struct job **link = &client->jobs;
    while (*link && *link != job)
        link = &(*link)->next;
    *link = job->next;
    if (job->is_running)
        libcurl.curl_multi_remove_handle(client->multi, job->handle);
    libcurl.curl_easy_cleanup(job->handle);
    attempt_clear(job);
    free(job->redirect);
    free(job);
}

static void finish(struct client *client, struct job *job, enum outcome outcome)
{
    job->transfer.finish(&job->transfer, outcome, &job->error);
    drop(client, job);
}

/* The time allowed runs from the last progress. False once it is up. */
static bool back_off(struct client *client, struct job *job, double asked)
{
    if (job->transfer.offset > job->furthest) {
        job->deadline = clock_seconds() + client->settings.timeout;
        job->pause = FIRST_PAUSE;
    }
    /* Requests that failed together must not all come back together. */
    job->due = clock_seconds() +
               fmax(asked, job->pause * (0.5 + (double)rand_r(&client->seed) / RAND_MAX));
    job->pause = fmin(2 * job->pause, LONGEST_PAUSE);
    job->redirects = 0;
    free(job->redirect);
    job->redirect = NULL;
    return job->due <= job->deadline;
}

static void conclude(struct client *client, struct job *job, CURLcode result)
{
    enum outcome outcome;
    double asked;
    const enum verdict verdict = attempt_classify(job, result, &outcome, &asked);
    libcurl.curl_multi_remove_handle(client->multi, job->handle);
    job->is_running = false;
    client->bytes += job->received;
    if (verdict == VERDICT_GO_ON ||
        (verdict == VERDICT_TRY_LATER && back_off(client, job, asked))) {
        job->furthest = max64(job->furthest, job->transfer.offset);
        attempt_clear(job);
        return;
    }
    if (verdict == VERDICT_TRY_LATER && asked > client->settings.timeout)
        error_hint(&job->error,
                   "it asks for a wait of %g s, and tnsr waits for up to %g s; TNSR_RETRY_TIMEOUT "
                   "sets that",
                   asked, client->settings.timeout);
    else if (verdict == VERDICT_TRY_LATER)
        error_hint(&job->error, "tnsr keeps trying for up to %g s; TNSR_RETRY_TIMEOUT sets that",
                   client->settings.timeout);
    finish(client, job, outcome);
}

/* Returns the seconds until the next is due. */
static double begin_due(struct client *client)
{
    const double present = clock_seconds();
    double wait = LONGEST_PAUSE;
    pthread_mutex_lock(&client->lock);
    for (struct job *job; (job = client->arrivals); client->jobs = job) {
        client->arrivals = job->next;
        job->next = client->jobs;
    }
    pthread_mutex_unlock(&client->lock);
    for (struct job *job = client->jobs, *next; job; job = next) {
        next = job->next;
        if (job->is_running || job->due > present) {
            wait = job->is_running ? wait : fmin(wait, job->due - present);
            continue;
        }
        client->requests++;
        const bool is_prepared = attempt_prepare(job, &client->settings) == TNSR_OK;
        if (is_prepared)
            job->is_running = libcurl.curl_multi_add_handle(client->multi, job->handle) == CURLM_OK;
        if (is_prepared && !job->is_running)
            (void)fail_memory(&job->error);
        if (!job->is_running)
            finish(client, job, OUTCOME_FAILED);
    }
    return wait;
}

static void *serve(void *own)
{
    struct client *client = own;
    while (!client->stops) {
        double wait = begin_due(client);
        int count;
        libcurl.curl_multi_perform(client->multi, &count);
        for (const CURLMsg *message;
             (message = libcurl.curl_multi_info_read(client->multi, &count));) {
            struct job *job;
            libcurl.curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &job);
            conclude(client, job, message->data.result);
            wait = 0;
        }
        libcurl.curl_multi_poll(client->multi, NULL, 0, (int)ceil(wait * 1000), NULL);
    }
    while (client->jobs) {
        client->bytes += client->jobs->received;
        drop(client, client->jobs);
    }
    return NULL;
}

bool client_start(struct client *client, const struct transfer *transfer)
{
    struct job *job = malloc(sizeof *job);
    if (!job)
        return false;
    *job = (struct job){*transfer, .deadline = clock_seconds() + client->settings.timeout,
                        .pause = FIRST_PAUSE, .furthest = max64(transfer->offset, 0)};
    pthread_mutex_lock(&client->lock);
    job->next = client->arrivals;
    client->arrivals = job;
    pthread_mutex_unlock(&client->lock);
    libcurl.curl_multi_wakeup(client->multi);
    return true;
}

/* libcurl reads none of these variables itself, and a portable one does not know the system's file.
 */
static const char *find_certificates(void)
{
    static const char *const variables[] = {"CURL_CA_BUNDLE", "SSL_CERT_FILE", "AWS_CA_BUNDLE"};
    static const char *const files[] = {"/etc/ssl/certs/ca-certificates.crt",
                                        "/etc/pki/tls/certs/ca-bundle.crt",
                                        "/etc/ssl/ca-bundle.pem"};
    for (int i = 0; i < COUNT_OF(variables); i++) {
        const char *path = getenv(variables[i]);
        if (path && *path)
            return path;
    }
    for (int i = 0; i < COUNT_OF(files); i++)
        if (access(files[i], R_OK) == 0)
            return files[i];
    return NULL;
}

tnsr_status client_open(struct client **out, struct names headers, const struct notifier *notifier,
                        tnsr_error *error)
{
    const char *text = getenv("TNSR_RETRY_TIMEOUT"), *end = "";
    const double timeout = text && *text ? text_to_double(text, &end) : USUAL_PATIENCE;
    if (*end || !(timeout >= 0 && timeout <= 1e6))
        return fail_usage(error, "TNSR_RETRY_TIMEOUT: '%s' is not a number of seconds", text);
    TRY(curl_load(error));
    struct client *client = malloc(sizeof *client);
    TRY_ALLOC(client, error);
    *client = (struct client){{headers, find_certificates(), timeout},
                              notifier,
                              libcurl.curl_multi_init(),
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .seed = (unsigned)getpid()};
    libcurl.curl_multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, 2L * CLIENT_CONNECTIONS);
    /* The thread takes no signals, so a closed connection's SIGPIPE does not end the process. */
    const sigset_t signals = outfile_block_signals();
    const bool runs = client->multi && pthread_create(&client->thread, NULL, serve, client) == 0;
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
    if (runs) {
        *out = client;
        return TNSR_OK;
    }
    libcurl.curl_multi_cleanup(client->multi);
    free(client);
    return fail_memory(error);
}

void client_close(struct client *client)
{
    client->stops = true;
    libcurl.curl_multi_wakeup(client->multi);
    pthread_join(client->thread, NULL);
    for (struct job *job; (job = client->arrivals); free(job))
        client->arrivals = job->next;
    notify_verbose(client->notifier, "remote: %" PRId64 " requests, %" PRId64 " bytes",
                   client->requests, client->bytes);
    libcurl.curl_multi_cleanup(client->multi);
    free(client);
}
