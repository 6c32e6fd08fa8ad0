#include "base/text.h"
#include "formats/checkpoint/checkpoint.h"
#include "fuzz.h"
#include "io/remote/listing.h"

/* The input is what a user or a server may send: a URL, a Content-Range or a page of a listing.
 * Nothing is requested. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct url_parts parts;
    struct page page;
    tnsr_error error;
    int64_t first, total;
    char *text = arena_text(&arena, (const char *)data, (int64_t)size);
    if (url_scheme_length(text) &&
        (url_split(text, format_extension_is_known, &arena, &parts, &error) != TNSR_OK ||
         !strchr(":@[", *parts.rest) || !strchr("/", *parts.path) ||
         strpbrk(url_encode(&arena, text, size, URL_PATH), "?#:")))
        abort();
    if (url_parse_range(text, &first, &total) && first >= total)
        abort();
    if (page_parse(&page, text, (int)size, "p/", "listing", &arena, &error) != TNSR_OK)
        check_outcome(error.status, &error, NULL);
    for (int i = 0; i < page.count; i++)
        if (path_leaves_folder(page.items[i].name) || strchr(page.items[i].name, '/'))
            abort();
    text_remove_secrets(text);
    arena_free(&arena);
    return 0;
}
