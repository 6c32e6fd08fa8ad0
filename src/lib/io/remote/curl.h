/* libcurl, which is opened when the first URL is met. */
#ifndef TNSR_IO_REMOTE_CURL_H
#define TNSR_IO_REMOTE_CURL_H

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#include "base/dynlib.h"

#undef curl_easy_setopt
#undef curl_easy_getinfo
#undef curl_multi_setopt

/* clang-format off */
#define CURL_FUNCTIONS(X) \
    X(curl_global_init) X(curl_free) X(curl_slist_append) X(curl_slist_free_all) \
    X(curl_easy_init) X(curl_easy_cleanup) X(curl_easy_setopt) X(curl_easy_getinfo) \
    X(curl_easy_header) X(curl_easy_strerror) X(curl_multi_init) X(curl_multi_cleanup) \
    X(curl_multi_setopt) X(curl_multi_add_handle) X(curl_multi_remove_handle) \
    X(curl_multi_perform) X(curl_multi_poll) X(curl_multi_wakeup) X(curl_multi_info_read) \
    X(curl_url) X(curl_url_cleanup) X(curl_url_set) X(curl_url_get)
/* clang-format on */

extern struct curl_functions {
    CURL_FUNCTIONS(DYNLIB_POINTER)
} libcurl;

#endif
