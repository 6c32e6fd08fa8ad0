/* Lists a folder of an S3 bucket, a page at a time. */
#include "io/remote/listing.h"

#include "base/sizes.h"
#include "base/text.h"
#include "io/remote/cache.h"
#include "io/xml.h"

enum {
    LARGEST_PAGE = 16 << 20,
    LONGEST_TEXT = 4096,
    MOST_NAMES = 1000000,
    MOST_EMPTY_PAGES = 1000
};

struct parsing {
    struct page *page;
    struct arena *arena;
    const char *prefix;
    char text[LONGEST_TEXT], key[LONGEST_TEXT];
    int64_t size;
    bool is_listing, is_truncated, is_faulty;
};

static void on_start(void *own, const char *name, const char **attributes)
{
    (void)attributes;
    struct parsing *p = own;
    p->is_listing |= strcmp(name, "ListBucketResult") == 0;
    p->text[0] = '\0';
}

static void on_text(void *own, const char *text, int length)
{
    struct parsing *p = own;
    p->is_faulty |= strlen(p->text) + (size_t)length >= sizeof p->text;
    text_append(p->text, sizeof p->text, "%.*s", length, text);
}

static void add_name(struct parsing *p, bool is_folder)
{
    struct page *page = p->page;
    if (!text_starts_with(p->key, p->prefix))
        return;
    const char *name = p->key + strlen(p->prefix);
    const size_t length = strcspn(name, "/");
    if (strcmp(name + length, is_folder ? "/" : "") != 0 ||
        (length <= 2 && strspn(name, ".") == length))
        return;
    name = arena_text(p->arena, name, (int64_t)length);
    if (name && ARENA_GROW(p->arena, page->items, page->count))
        page->items[page->count++] = (struct listed_name){name, is_folder ? -1 : p->size};
    else
        p->is_faulty = true;
}

static void on_end(void *own, const char *name)
{
    struct parsing *p = own;
    if (strcmp(name, "Key") == 0 || strcmp(name, "Prefix") == 0)
        memcpy(p->key, p->text, sizeof p->key);
    else if (strcmp(name, "Size") == 0)
        p->is_faulty |= !text_to_int(p->text, &p->size) || p->size < 0;
    else if (strcmp(name, "Contents") == 0 || strcmp(name, "CommonPrefixes") == 0)
        add_name(p, strcmp(name, "Contents") != 0);
    else if (strcmp(name, "IsTruncated") == 0)
        p->is_truncated = strcmp(p->text, "true") == 0;
    else if (strcmp(name, "NextContinuationToken") == 0 && *p->text)
        p->page->token = arena_printf(p->arena, "%s", p->text);
    p->text[0] = '\0';
}

tnsr_status page_parse(struct page *page, const char *text, int size, const char *prefix,
                       const char *label, struct arena *arena, tnsr_error *error)
{
    struct parsing p = {page, arena, prefix};
    *page = (struct page){0};
    TRY(dynlib_need(&expat_library, label, error));
    XML_Parser parser = expat.XML_ParserCreate(NULL);
    TRY_ALLOC(parser, error);
    expat.XML_SetUserData(parser, &p);
    expat.XML_SetElementHandler(parser, on_start, on_end);
    expat.XML_SetCharacterDataHandler(parser, on_text);
    const bool is_xml = expat.XML_Parse(parser, text, size, true) == XML_STATUS_OK;
    expat.XML_ParserFree(parser);
    if (!is_xml || !p.is_listing || p.is_faulty || (p.is_truncated && !page->token))
        return fail_data(error, "%s: the server's listing is damaged, or not S3's", label);
    page->token = p.is_truncated ? page->token : NULL;
    return TNSR_OK;
}

struct download {
    struct spool *text;
    bool is_finished;
    enum outcome outcome;
    tnsr_error error;
};

static tnsr_status accept_page(struct transfer *t, const struct answer *answer, tnsr_error *error)
{
    (void)answer;
    (void)error;
    t->offset = ((struct download *)t->owner)->text->size = 0;
    t->end = INT64_MAX;
    return TNSR_OK;
}

static tnsr_status take_page(struct transfer *t, const char *data, int64_t size, tnsr_error *error)
{
    if (t->offset + size >= LARGEST_PAGE)
        return fail_data(error, "%s: a page of its listing is past the limit of %d bytes", t->path,
                         LARGEST_PAGE);
    return spool_append(((struct download *)t->owner)->text, data, size, error);
}

static void finish_page(struct transfer *t, enum outcome outcome, const tnsr_error *error)
{
    struct download *download = t->owner;
    struct remote *remote = t->site->remote;
    pthread_mutex_lock(&remote->lock);
    *download = (struct download){download->text, true, outcome, *error};
    if (outcome == OUTCOME_FAILED && remote->failure.status == TNSR_OK)
        remote->failure = *error;
    pthread_cond_broadcast(&remote->moved);
    pthread_mutex_unlock(&remote->lock);
}

/* The page's token is that of the one before. A signature needs the query in this order. */
static tnsr_status fetch_page(struct site *site, const char *path, struct arena *arena,
                              struct page *page, tnsr_error *error)
{
    struct remote *remote = site->remote;
    struct download download = {0};
    const char *key = path + site->root_length, *token = page->token ? page->token : "",
               *prefix = *key ? location_child(arena, key + 1, "") : "";
    TRY_ALLOC(prefix, error);
    key = url_encode(arena, prefix, strlen(prefix), URL_VALUE);
    TRY_ALLOC(key, error);
    token = url_encode(arena, token, strlen(token), URL_VALUE);
    TRY_ALLOC(token, error);
    const struct transfer transfer = {
        &download,
        site,
        path,
        arena_printf(arena, "%s%s%sdelimiter=%%2F&list-type=2&prefix=%s",
                     *token ? "continuation-token=" : "", token, *token ? "&" : "", key),
        .end = INT64_MAX,
        .accept = accept_page,
        .take = take_page,
        .finish = finish_page};
    TRY(spool_create(&download.text, arena, LARGEST_PAGE, error));
    TRY_ALLOC(transfer.listing && client_start(remote->client, &transfer), error);
    pthread_mutex_lock(&remote->lock);
    while (!download.is_finished)
        pthread_cond_wait(&remote->moved, &remote->lock);
    pthread_mutex_unlock(&remote->lock);
    if (download.error.status != TNSR_OK)
        return (*error = download.error).status;
    return page_parse(page, download.text->bytes.memory, (int)download.text->size, prefix, path,
                      arena, error);
}

static bool note_listed(struct site *site, const char *path, int64_t size)
{
    pthread_mutex_lock(&site->remote->lock);
    struct object *object = path ? object_find(site, path, false) : NULL;
    if (object && !object->is_asked && !object->is_known) {
        object->size = size;
        object->is_known = size < 0;
        object->outcome = size < 0 ? OUTCOME_FOLDER : OUTCOME_PRESENT;
    }
    if (object)
        object_release(object);
    pthread_mutex_unlock(&site->remote->lock);
    return object != NULL;
}

static tnsr_status list_pages(struct site *site, const char *path, struct arena *arena,
                              struct names *names, struct arena scratch[2], tnsr_error *error)
{
    struct page page = {0};
    for (int number = 0, empty = 0; number == 0 || page.token; number++) {
        /* The page before holds this one's token. */
        struct arena *own = &scratch[number % 2];
        arena_free(own);
        TRY(fetch_page(site, path, own, &page, error));
        empty += page.count == 0;
        if (empty > MOST_EMPTY_PAGES || names->count + page.count > MOST_NAMES)
            return fail_data(error, "%s: its listing is past the limit of %d names, or never ends",
                             path, MOST_NAMES);
        for (const struct listed_name *item = page.items; item < page.items + page.count; item++)
            TRY_ALLOC(names_add(names, arena, item->name) &&
                          note_listed(site, location_child(own, path, item->name), item->size),
                      error);
    }
    return TNSR_OK;
}

tnsr_status bucket_list(struct site *site, const char *path, struct arena *arena,
                        struct names *names, tnsr_error *error)
{
    struct arena scratch[2] = {0};
    *names = (struct names){0};
    const tnsr_status status = list_pages(site, path, arena, names, scratch, error);
    arena_free(&scratch[0]);
    arena_free(&scratch[1]);
    return status;
}
