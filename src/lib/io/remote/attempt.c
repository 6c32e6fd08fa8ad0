/* Prepares one HTTP request, and decides from its answer whether to take it, follow it or try
 * again. */
#include "io/remote/attempt.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/sizes.h"
#include "base/table.h"
#include "base/text.h"

enum { MOST_REDIRECTS = 10, LARGEST_COMPLAINT = 64 * 1024, BUFFER_BYTES = 64 * 1024 };

#define SET(option, value) libcurl.curl_easy_setopt(job->handle, option, value)
#define DIGEST_OF_NOTHING "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* Empty where there is none. It lasts until the next call. */
static const char *header_of(const struct job *job, const char *name)
{
    struct curl_header *found;
    return libcurl.curl_easy_header(job->handle, name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK
               ? found->value
               : "";
}

static long code_of(const struct job *job)
{
    long code = 0;
    libcurl.curl_easy_getinfo(job->handle, CURLINFO_RESPONSE_CODE, &code);
    return code;
}

static uint64_t version_of(const struct job *job)
{
    return hash_text(0, header_of(job, *header_of(job, "ETag") ? "ETag" : "Last-Modified"));
}

/* Some servers of S3 keep an empty object in a folder's place. */
static bool is_folder_mark(const struct job *job)
{
    return job->transfer.site->bucket && !job->transfer.listing &&
           strstr(header_of(job, "Content-Type"), "directory");
}

/* Without the file's size, or where a range is refused though there are bytes, only all of it will
 * do. */
static bool has_useless_range(const struct job *job, long code)
{
    const char *range = header_of(job, "Content-Range");
    return !job->asks_for_all && (code == 416 ? !text_ends_with(range, "/0")
                                              : code == 206 && text_ends_with(range, "/*"));
}

static tnsr_status examine(struct job *job)
{
    struct transfer *t = &job->transfer;
    const long code = code_of(job);
    curl_off_t length = -1;
    job->is_examined = true;
    if ((code != 200 && code != 206 && code != 416) || is_folder_mark(job))
        return TNSR_OK;
    const char *encoding = header_of(job, "Content-Encoding");
    if (has_useless_range(job, code) || (code == 416 && job->asks_for_all))
        return TNSR_OK;
    if (*encoding && strcasecmp(encoding, "identity") != 0 &&
        !(t->site->bucket && strcmp(encoding, "aws-chunked") == 0))
        return with_hint(
            fail_data(&job->error,
                      "%s: the server sends it with a Content-Encoding, though none was asked for",
                      t->path),
            &job->error, "fetch it with curl --compressed, and pipe that in");
    libcurl.curl_easy_getinfo(job->handle, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    /* No range fits an empty file. */
    struct answer answer = {code == 416 ? 0 : length, version_of(job), code == 200};
    if (code == 206 &&
        !url_parse_range(header_of(job, "Content-Range"), &job->position, &answer.total))
        job->position = -1;
    if (answer.total >= 0) {
        t->end = t->offset < 0 ? answer.total : min64(t->end, answer.total);
        t->offset = t->offset < 0 ? max64(answer.total + t->offset, 0) : t->offset;
    }
    if (job->position < 0 || job->position > max64(t->offset, 0))
        return fail_data(&job->error, "%s: the server sent another range than was asked for",
                         t->path);
    TRY(t->accept(t, &answer, &job->error));
    job->has_data = true;
    if (job->redirect && t->shortcut) {
        free(*t->shortcut);
        *t->shortcut = strdup(job->redirect);
    }
    return TNSR_OK;
}

static size_t on_data(char *data, size_t one, size_t count, void *own)
{
    struct job *job = own;
    struct transfer *t = &job->transfer;
    const int64_t size = (int64_t)(one * count);
    if (!job->is_examined && examine(job) != TNSR_OK)
        return 0;
    job->received += size;
    if (!job->has_data) {
        text_append(job->complaint, sizeof job->complaint, "%.*s", (int)size, data);
        return job->received > LARGEST_COMPLAINT ? 0 : count;
    }
    const int64_t skipped = t->offset - job->position,
                  taken = min64(size - skipped, t->end - t->offset);
    if (taken > 0 && t->take(t, data + skipped, taken, &job->error) != TNSR_OK)
        return 0;
    t->offset += max64(taken, 0);
    job->position += size;
    return job->position > t->end ? 0 : count;
}

static bool add_header(struct job *job, const char *line)
{
    struct curl_slist *longer = line ? libcurl.curl_slist_append(job->headers, line) : NULL;
    job->headers = longer ? longer : job->headers;
    return longer != NULL;
}

static bool has_dot_part(const char *url)
{
    return strstr(url, "/./") || strstr(url, "/../") || text_ends_with(url, "/.") ||
           text_ends_with(url, "/..");
}

static tnsr_status set_credentials(struct job *job, struct names headers, const char *home)
{
    const struct site *site = job->transfer.site;
    const char *origin = url_origin(job->url, &job->arena);
    home = origin ? url_origin(home, &job->arena) : NULL;
    if (!home)
        return fail_data(&job->error, "%s: it leads to no valid URL", job->transfer.path);
    const char *host = strchr(origin, ':'), *home_host = strchr(home, ':');
    const bool is_home = strcasecmp(origin, home) == 0,
               signs = is_home && site->bucket && site->user,
               is_on_host =
                   strncasecmp(host, home_host, (size_t)(strrchr(host, ':') + 1 - host)) == 0;
    /* .netrc knows only hosts, so it would give one port's password to another. A move to TLS is
     * the usual reason for a new port, and does no harm. */
    const bool has_netrc =
        !site->bucket &&
        (is_home || !is_on_host || (text_ends_with(home, ":80") && text_ends_with(origin, ":443")));
    SET(CURLOPT_NETRC, (long)(has_netrc ? CURL_NETRC_OPTIONAL : CURL_NETRC_IGNORED));
    SET(CURLOPT_USERNAME, is_home ? site->user : NULL);
    SET(CURLOPT_PASSWORD, is_home ? site->password : NULL);
    /* A key's dots mean nothing, but libcurl signs only a path from which it may remove them. */
    if (signs && has_dot_part(job->url))
        return fail_data(&job->error, "%s: a key with . or .. between its slashes cannot be signed",
                         job->transfer.path);
    SET(CURLOPT_PATH_AS_IS, (long)(site->bucket && !signs));
    SET(CURLOPT_AWS_SIGV4, signs ? arena_printf(&job->arena, "aws:amz:%s:s3", site->region) : NULL);
    for (int i = 0; is_home && i < headers.count; i++)
        TRY_ALLOC(add_header(job, headers.items[i]), &job->error);
    if (signs)
        TRY_ALLOC(add_header(job, "x-amz-content-sha256: " DIGEST_OF_NOTHING) &&
                      (!site->token ||
                       add_header(job, arena_printf(&job->arena, "x-amz-security-token: %s",
                                                    site->token))),
                  &job->error);
    TRY_ALLOC(add_header(job, "Accept-Encoding: identity"), &job->error);
    SET(CURLOPT_HTTPHEADER, job->headers);
    return TNSR_OK;
}

static void set_up_handle(struct job *job, const struct request_settings *settings)
{
    SET(CURLOPT_PRIVATE, job);
    SET(CURLOPT_WRITEFUNCTION, on_data);
    SET(CURLOPT_WRITEDATA, job);
    SET(CURLOPT_USERAGENT, "tnsr/" TNSR_VERSION);
    SET(CURLOPT_PROTOCOLS_STR, "http,https");
    /* HTTP/2 would put all requests on one connection, which carries less than several. */
    SET(CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    SET(CURLOPT_COOKIEFILE, "");
    SET(CURLOPT_NOSIGNAL, 1L);
    SET(CURLOPT_BUFFERSIZE, (long)BUFFER_BYTES);
    SET(CURLOPT_CONNECTTIMEOUT, (long)settings->timeout + 1);
    SET(CURLOPT_LOW_SPEED_LIMIT, 1L);
    SET(CURLOPT_LOW_SPEED_TIME, (long)settings->timeout + 1);
    /* With a file and no folder, libcurl reads the certificates once for all connections. */
    if (settings->certificates) {
        SET(CURLOPT_CAINFO, settings->certificates);
        SET(CURLOPT_CAPATH, NULL);
    }
}

tnsr_status attempt_prepare(struct job *job, const struct request_settings *settings)
{
    const struct transfer *t = &job->transfer;
    const char *home = site_address(t->site, t->path, t->listing, &job->arena);
    char range[48] = "";
    const bool is_first = !job->handle;
    if (is_first)
        job->handle = libcurl.curl_easy_init();
    if (is_first && job->handle)
        set_up_handle(job, settings);
    job->takes_shortcut = !job->redirect && t->shortcut && *t->shortcut;
    if (job->redirect)
        job->url = arena_printf(&job->arena, "%s", job->redirect);
    else if (job->takes_shortcut)
        job->url = arena_printf(&job->arena, "%s", *t->shortcut);
    else
        job->url = home;
    TRY_ALLOC(home && job->url && job->handle, &job->error);
    SET(CURLOPT_URL, job->url);
    if (t->offset < 0)
        text_append(range, sizeof range, "%" PRId64, t->offset);
    else
        text_append(range, sizeof range, "%" PRId64 "-%" PRId64, t->offset, t->end - 1);
    SET(CURLOPT_RANGE, t->end == INT64_MAX || job->asks_for_all ? NULL : range);
    return set_credentials(job, settings->headers, home);
}

void attempt_clear(struct job *job)
{
    libcurl.curl_slist_free_all(job->headers);
    arena_free(&job->arena);
    job->headers = NULL;
    job->is_examined = job->has_data = false;
    job->position = job->received = 0;
    job->complaint[0] = '\0';
    job->error.status = TNSR_OK;
}

static enum verdict classify_redirect(struct job *job, const char *to, enum outcome *outcome)
{
    const size_t length = strcspn(job->url, "?");
    if (strncmp(to, job->url, length) == 0 && to[length] == '/' && strchr("?", to[length + 1])) {
        *outcome = OUTCOME_FOLDER;
        return VERDICT_FINISHED;
    }
    const bool is_secure = strncasecmp(to, "https://", 8) == 0;
    const char *fault;
    if (++job->redirects > MOST_REDIRECTS)
        fault = "too many times";
    else if (!is_secure && text_starts_with(job->url, "https"))
        fault = "from HTTPS to a URL without it";
    else if (!is_secure && strncasecmp(to, "http://", 7) != 0)
        fault = "to a URL that is not HTTP";
    else
        fault = NULL;
    free(job->redirect);
    job->redirect = strdup(to);
    if (job->redirect && !fault)
        return VERDICT_GO_ON;
    error_set(&job->error, TNSR_ERROR_DATA, "%s: the server redirects %s", job->transfer.path,
              fault ? fault : "past the memory that is left");
    return VERDICT_FINISHED;
}

/* S3 names a bucket's region when it is asked in another. */
static bool moves_to_region(struct job *job)
{
    struct site *site = job->transfer.site;
    const char *region = header_of(job, "x-amz-bucket-region");
    const long code = code_of(job);
    if (!site->bucket || !*region || region[strspn(region, LETTERS "0123456789-")] ||
        (code != 301 && code != 307 && code != 400) || ++job->redirects > MOST_REDIRECTS)
        return false;
    site->region[0] = '\0';
    text_append(site->region, sizeof site->region, "%s", region);
    return true;
}

/* Only S3's code is shown, as the rest of an answer may quote the request. */
static void describe_code(struct job *job, long code)
{
    const char *word = strstr(job->complaint, "<Code>");
    if (word)
        word = word + strlen("<Code>");
    else if (code == 404)
        word = "not found";
    else if (code == 403)
        word = "forbidden";
    else if (code == 401)
        word = "unauthorised";
    else if (code == 429)
        word = "too many requests";
    else if (code / 100 == 5)
        word = "a fault of its own";
    else
        word = "an error";
    error_set(&job->error, TNSR_ERROR_DATA, "%s: the server answers %ld (%.*s)", job->transfer.path,
              code, (int)strspn(word, LETTERS " "), word);
    if (code == 401 || code == 403)
        error_hint(&job->error,
                   job->transfer.site->bucket
                       ? "credentials come from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
                       : "credentials come from ~/.netrc or --header");
    if (code == 404 && strchr(job->transfer.path, '*'))
        error_hint(&job->error, "a pattern matches local files only");
}

static enum verdict classify_code(struct job *job, long code, enum outcome *outcome)
{
    const char *to = NULL;
    if (moves_to_region(job))
        return VERDICT_GO_ON;
    libcurl.curl_easy_getinfo(job->handle, CURLINFO_REDIRECT_URL, &to);
    if (code / 100 == 3 && to)
        return classify_redirect(job, to, outcome);
    if (is_folder_mark(job) && code / 100 != 5) {
        *outcome = OUTCOME_FOLDER;
        return VERDICT_FINISHED;
    }
    describe_code(job, code);
    /* The signed URL that a redirect gave may have expired. */
    if (job->takes_shortcut) {
        free(*job->transfer.shortcut);
        *job->transfer.shortcut = NULL;
        return VERDICT_GO_ON;
    }
    if (code == 404)
        *outcome = OUTCOME_ABSENT;
    else if (code == 401 || code == 403)
        *outcome = OUTCOME_REFUSED;
    else
        *outcome = OUTCOME_FAILED;
    return code == 408 || code == 429 || code / 100 == 5 ? VERDICT_TRY_LATER : VERDICT_FINISHED;
}

static enum verdict classify_connection(struct job *job, CURLcode result)
{
    const char *path = job->transfer.path;
    long number = 0;
    libcurl.curl_easy_getinfo(job->handle, CURLINFO_OS_ERRNO, &number);
    switch (result) {
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        error_set(&job->error, TNSR_ERROR_DATA, "%s: the server's certificate cannot be verified",
                  path);
        error_hint(&job->error, "CURL_CA_BUNDLE names a file of the certificates to trust");
        return VERDICT_FINISHED;
    case CURLE_OK:
    case CURLE_PARTIAL_FILE:
    case CURLE_GOT_NOTHING:
    case CURLE_RECV_ERROR:
    case CURLE_SEND_ERROR:
        error_set(&job->error, TNSR_ERROR_DATA, "%s: the connection dropped", path);
        return VERDICT_TRY_LATER;
    default:
        error_set(&job->error, TNSR_ERROR_DATA, "%s: %s%s%s", path,
                  libcurl.curl_easy_strerror(result), number ? ": " : "",
                  number ? strerror((int)number) : "");
        /* A server that has never answered is most likely a mistake in the URL. */
        return job->transfer.site->has_answered ? VERDICT_TRY_LATER : VERDICT_FINISHED;
    }
}

enum verdict attempt_classify(struct job *job, CURLcode result, enum outcome *outcome, double *wait)
{
    const struct transfer *t = &job->transfer;
    const long code = code_of(job);
    curl_off_t seconds = 0;
    t->site->has_answered |= code != 0;
    if (!job->is_examined && result == CURLE_OK)
        (void)examine(job);
    libcurl.curl_easy_getinfo(job->handle, CURLINFO_RETRY_AFTER, &seconds);
    *wait = (double)seconds;
    *outcome = OUTCOME_FAILED;
    if (job->error.status != TNSR_OK)
        return VERDICT_FINISHED;
    if (job->has_data && (t->offset >= t->end || (t->end == INT64_MAX && result == CURLE_OK))) {
        *outcome = OUTCOME_PRESENT;
        return VERDICT_FINISHED;
    }
    if (!job->has_data && job->is_examined && has_useless_range(job, code)) {
        job->asks_for_all = true;
        return VERDICT_GO_ON;
    }
    if (!job->has_data && job->is_examined)
        return classify_code(job, code, outcome);
    /* A server may give less of a range than was asked for. */
    return result == CURLE_OK && t->offset > job->furthest ? VERDICT_GO_ON
                                                           : classify_connection(job, result);
}
