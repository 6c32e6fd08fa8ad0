/* Keeps each registered URL's server, bucket and credentials. */
#include "io/remote/site.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/text.h"
#include "io/remote/curl.h"

/* A location is found by its path alone, so the sites of all of a process's commands are here. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct site *sites;

/* `*text` is NULL where the URL has no such part. */
static bool get_part(CURLU *url, CURLUPart part, unsigned flags, struct arena *arena,
                     const char **text)
{
    char *found = NULL;
    *text = libcurl.curl_url_get(url, part, &found, flags) == CURLUE_OK
                ? arena_printf(arena, "%s", found)
                : NULL;
    libcurl.curl_free(found);
    return *text != NULL;
}

static const char *origin_and_user(const char *text, struct arena *arena, struct site *site)
{
    CURLU *url = libcurl.curl_url();
    const char *scheme, *host, *port;
    const bool is_url = url && text &&
                        libcurl.curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK &&
                        get_part(url, CURLUPART_SCHEME, 0, arena, &scheme) &&
                        get_part(url, CURLUPART_HOST, 0, arena, &host) &&
                        get_part(url, CURLUPART_PORT, CURLU_DEFAULT_PORT, arena, &port);
    if (is_url && site) {
        get_part(url, CURLUPART_USER, CURLU_URLDECODE, arena, &site->user);
        get_part(url, CURLUPART_PASSWORD, CURLU_URLDECODE, arena, &site->password);
    }
    libcurl.curl_url_cleanup(url);
    return is_url ? arena_printf(arena, "%s://%s:%s", scheme, host, port) : NULL;
}

const char *url_origin(const char *url, struct arena *arena)
{
    return origin_and_user(url, arena, NULL);
}

static const char *either_variable(const char *first, const char *second)
{
    const char *text = getenv(first);
    if (text && *text)
        return text;
    return second ? either_variable(second, NULL) : NULL;
}

static tnsr_status describe_bucket(struct site *site, const char *bucket, struct arena *arena,
                                   tnsr_error *error)
{
    const char *endpoint = either_variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"),
               *region = either_variable("AWS_REGION", "AWS_DEFAULT_REGION");
    if (!*bucket || strcmp(url_encode(arena, bucket, strlen(bucket), URL_VALUE), bucket) != 0)
        return fail_usage(error, "an s3:// URL needs a bucket's name, as in s3://BUCKET/KEY");
    site->bucket = bucket;
    site->user = either_variable("AWS_ACCESS_KEY_ID", NULL);
    site->password = either_variable("AWS_SECRET_ACCESS_KEY", NULL);
    site->token = either_variable("AWS_SESSION_TOKEN", NULL);
    text_append(site->region, sizeof site->region, "%s", region ? region : "us-east-1");
    if (!site->user != !site->password)
        return fail_usage(error,
                          "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither");
    if (!endpoint)
        return TNSR_OK;
    if (!url_scheme_length(endpoint) || !url_origin(endpoint, arena))
        return fail_usage(error, "AWS_ENDPOINT_URL: it is no http:// or https:// URL");
    site->server =
        arena_text(arena, endpoint, (int64_t)strlen(endpoint) - text_ends_with(endpoint, "/"));
    TRY_ALLOC(site->server, error);
    return TNSR_OK;
}

/* Whether a path could then be either site's, and it would matter which. */
static bool is_taken(const struct site *new)
{
    for (const struct site *old = sites; old; old = old->next)
        if (old->root_length == new->root_length &&
            strncmp(old->name, new->name, new->root_length) == 0 &&
            (old->remote != new->remote ||
             (strcmp(old->name, new->name) == 0 && strcmp(old->secrets, new->secrets) != 0)))
            return true;
    return false;
}

/* URLs that differ only in their secrets get a number in a user's place: https://2@host/get. */
static bool name_site(struct site *site, const struct url_parts *parts, const char *host,
                      struct arena *arena)
{
    int length = (int)strlen(parts->path);
    while (length > 0 && parts->path[length - 1] == '/')
        length--;
    site->is_folder = length == 0 ? !site->query : parts->path[length] && !site->query;
    length = site->query ? (int)strlen(parts->path) : length;
    for (int number = 1; number == 1 || is_taken(site); number++) {
        char mark[16] = "";
        if (number > 1)
            text_append(mark, sizeof mark, "%d@", number);
        site->name =
            arena_printf(arena, "%s%s%s%.*s", parts->scheme, mark, host, length, parts->path);
        if (!site->name)
            return false;
        site->root_length = strlen(site->name) - (size_t)length;
    }
    site->folder_length =
        length ? (size_t)(strrchr(site->name, '/') - site->name) : site->root_length;
    site->next = sites;
    sites = site;
    return true;
}

tnsr_status site_add(struct site **out, struct remote *remote, const struct url_parts *parts,
                     struct arena *arena, tnsr_error *error)
{
    const char *at = strrchr(parts->authority, '@'), *host = at ? at + 1 : parts->authority;
    struct site *site = *out = ARENA_NEW(arena, struct site, 1);
    TRY_ALLOC(site, error);
    site->secrets = arena_printf(arena, "%s%s", parts->authority, parts->query);
    TRY_ALLOC(site->secrets, error);
    site->remote = remote;
    if (strcmp(parts->scheme, "s3://") == 0) {
        TRY(describe_bucket(site, parts->authority, arena, error));
    } else {
        /* It is not shown, as a password may be what spoils it. */
        if (!origin_and_user(arena_printf(arena, "%s%s", parts->scheme, parts->authority), arena,
                             site))
            return with_hint(
                fail_usage(error, "an %s URL has no valid host and port", parts->scheme), error,
                "in a password, write / ? # @ as %%2F %%3F %%23 %%40");
        site->server = arena_printf(arena, "%s%s", parts->scheme, host);
        TRY_ALLOC(site->server, error);
    }
    if (*parts->query) {
        site->query = url_encode(arena, parts->query, strlen(parts->query), URL_AS_TYPED);
        TRY_ALLOC(site->query, error);
    }
    pthread_mutex_lock(&lock);
    const bool is_named = name_site(site, parts, host, arena);
    pthread_mutex_unlock(&lock);
    return is_named ? TNSR_OK : fail_memory(error);
}

void site_forget(const struct remote *remote)
{
    pthread_mutex_lock(&lock);
    for (struct site **link = &sites; *link;)
        if ((*link)->remote == remote)
            *link = (*link)->next;
        else
            link = &(*link)->next;
    pthread_mutex_unlock(&lock);
}

static bool leads_to(const struct site *site, size_t length, const char *path)
{
    return strncmp(site->name, path, length) == 0 && (!path[length] || path[length] == '/');
}

/* How much of the path is the user's own text. */
static size_t typed_length(const struct site *site, const char *path)
{
    if (leads_to(site, strlen(site->name), path))
        return strlen(site->name);
    if (leads_to(site, site->folder_length, path))
        return site->folder_length;
    return 0;
}

struct site *site_of(const char *path)
{
    struct site *best = NULL;
    size_t longest = 0;
    if (!url_scheme_length(path))
        return NULL;
    pthread_mutex_lock(&lock);
    for (struct site *site = sites; site; site = site->next) {
        /* A name counts for more than another's folder of the same length. */
        const size_t length = typed_length(site, path), rank = 2 * length + !site->name[length];
        best = length && rank > longest ? site : best;
        longest = best == site ? rank : longest;
    }
    pthread_mutex_unlock(&lock);
    return best;
}

size_t remote_name_length(const char *ref)
{
    size_t longest = 0;
    if (!url_scheme_length(ref))
        return 0;
    pthread_mutex_lock(&lock);
    for (const struct site *site = sites; site; site = site->next) {
        const size_t length = strlen(site->name);
        if (length > longest && text_starts_with(ref, site->name) && strchr(":@[", ref[length]))
            longest = length;
    }
    pthread_mutex_unlock(&lock);
    return longest;
}

bool site_holds(const struct site *site, const char *path)
{
    const char *added = path + typed_length(site, path);
    return !*added || !path_leaves_folder(added + 1);
}

static const char *bucket_address(const struct site *site, struct arena *arena)
{
    const char *domain =
        text_starts_with(site->region, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";
    if (site->server)
        return arena_printf(arena, "%s/%s", site->server, site->bucket);
    /* Amazon's certificate does not cover a name with dots. */
    return strchr(site->bucket, '.')
               ? arena_printf(arena, "https://s3.%s.%s/%s", site->region, domain, site->bucket)
               : arena_printf(arena, "https://%s.s3.%s.%s", site->bucket, site->region, domain);
}

const char *site_address(const struct site *site, const char *path, const char *listing,
                         struct arena *arena)
{
    const size_t length = typed_length(site, path);
    const char *root = site->bucket ? bucket_address(site, arena) : site->server,
               *typed = url_encode(arena, path + site->root_length, length - site->root_length,
                                   site->bucket ? URL_PATH : URL_AS_TYPED);
    char *added = (char *)url_encode(arena, path + length, strlen(path + length), URL_PATH);
    if (!root || !typed || !added)
        return NULL;
    for (char *dot; (dot = strstr(added, "/./"));)
        memmove(dot, dot + 2, strlen(dot + 2) + 1);
    return listing ? arena_printf(arena, "%s/?%s", root, listing)
                   : arena_printf(arena, "%s%s%s%s", root, typed, added,
                                  site->query ? site->query : "");
}
