/* Escaping, comparing and parsing text, and finding the word that a misspelt one meant. */
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"

int text_character_length(const char *text)
{
    const unsigned char *s = (const unsigned char *)text;
    if (s[0] < 0x80)
        return 1;
    if (s[0] < 0xc2 || s[0] > 0xf4)
        return 0;
    int length;
    if (s[0] < 0xe0)
        length = 2;
    else if (s[0] < 0xf0)
        length = 3;
    else
        length = 4;
    uint32_t code = s[0] & (0xffU >> (length + 1));
    for (int i = 1; i < length; i++) {
        if ((s[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (s[i] & 0x3fU);
    }
    uint32_t least;
    if (length == 2)
        least = 0x80;
    else if (length == 3)
        least = 0x800;
    else
        least = 0x10000;
    return code >= least && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length : 0;
}

bool text_is_utf8(const char *text)
{
    while (*text && text_character_length(text))
        text += text_character_length(text);
    return *text == '\0';
}

static void cut_out(char *from, const char *to)
{
    memmove(from, to, strlen(to) + 1);
}

void text_remove_secrets(char *text)
{
    while ((text = strstr(text, "://"))) {
        text += strlen("://");
        const char *at = memrchr(text, '@', strcspn(text, "/ "));
        /* A number there only tells two URLs apart. */
        if (at && text + strspn(text, "0123456789") < at)
            cut_out(text, at + 1);
        char *query = text + strcspn(text, "? ");
        const size_t length = strcspn(query, " '");
        if (memchr(query, '=', length))
            cut_out(query, query + length - (query[length - 1] == ':'));
    }
}

char *text_escape(char *out, size_t size, const char *text)
{
    size_t used = 0;
    while (*text && used + 5 <= size) {
        const unsigned char first = (unsigned char)*text;
        const int length = text_character_length(text);
        const bool c1_control = length == 2 && first == 0xc2 && (unsigned char)text[1] < 0xa0;
        if (length == 0 || first < 0x20 || first == 0x7f || c1_control) {
            used += (size_t)snprintf(out + used, 5, "\\x%02x", first);
            text++;
        } else {
            copy_bytes(out + used, text, length);
            used += (size_t)length;
            text += length;
        }
    }
    out[used] = '\0';
    return out;
}

void text_append(char *buffer, size_t size, const char *format, ...)
{
    const size_t used = strlen(buffer);
    va_list args;
    va_start(args, format);
    vsnprintf(buffer + used, size - used, format, args);
    va_end(args);
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix)
{
    return strlen(text) >= strlen(suffix) &&
           strcmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

int text_find_word(const char *list, char mark, const char *word)
{
    const size_t length = list ? strlen(word) : 0;
    for (int index = 0; list; index++) {
        const char *end = strchrnul(list, mark);
        if ((size_t)(end - list) == length && memcmp(list, word, length) == 0)
            return index;
        list = *end ? end + 1 : NULL;
    }
    return -1;
}

bool text_accept(const char **at, const char *token)
{
    *at += strspn(*at, " \t\r\n");
    if (!text_starts_with(*at, token))
        return false;
    *at += strlen(token);
    return true;
}

/* strverscmp would take 010 for a fraction, and put it before 9. */
int text_compare_naturally(const char *a, const char *b)
{
    for (const char *x = a, *y = b; *x || *y;) {
        if (!isdigit((unsigned char)*x) || !isdigit((unsigned char)*y)) {
            if (*x++ != *y++)
                return (unsigned char)x[-1] - (unsigned char)y[-1];
            continue;
        }
        const size_t left = strspn(x += strspn(x, "0"), "0123456789"),
                     right = strspn(y += strspn(y, "0"), "0123456789");
        const int order = left != right ? (left > right) - (left < right) : memcmp(x, y, left);
        if (order)
            return order;
        x += left;
        y += right;
    }
    return strcmp(a, b);
}

bool text_to_int(const char *text, int64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return end != text && *end == '\0' && errno == 0;
}

/* The C library hands out its built-in C locale, so this allocates nothing and cannot fail. */
static locale_t c_locale(void)
{
    static _Thread_local locale_t locale;
    if (!locale)
        locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return locale;
}

double text_to_double(const char *text, const char **end)
{
    return strtod_l(text, (char **)end, c_locale());
}

void text_from_double(char *out, size_t size, char style, int precision, double value)
{
    const locale_t previous = uselocale(c_locale());
    snprintf(out, size, style == 'e' ? "%.*e" : "%.*f", precision, value);
    uselocale(previous);
}

/* Edit distance that ignores case and counts a swap of neighbours as one edit. */
static int edit_distance(const char *a, const char *b)
{
    enum { LONGEST = 128 };
    const int a_length = (int)strnlen(a, LONGEST), b_length = (int)strnlen(b, LONGEST);
    if (a_length == LONGEST || b_length == LONGEST)
        return LONGEST;
    int64_t rows[3][LONGEST] = {{0}};
    for (int j = 0; j <= b_length; j++)
        rows[0][j] = j;
    for (int i = 1; i <= a_length; i++) {
        int64_t *row = rows[i % 3];
        const int64_t *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (int j = 1; j <= b_length; j++) {
            const bool differ =
                tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            row[j] = min64(above[j - 1] + differ, min64(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = min64(row[j], two_above[j - 2] + 1);
        }
    }
    return (int)rows[a_length % 3][b_length];
}

static bool have_same_digits(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strcspn(a, "0123456789");
        b += strcspn(b, "0123456789");
        if (!*a || *a != *b)
            return *a == *b;
    }
}

/* Short names that differ by a letter are mostly other words, as cov and conv or gpu and cpu are,
 * and so are names with other numbers. So the more a slip changes, the longer the word must be. */
static bool is_slip(const char *word, const char *meant, int distance)
{
    const size_t length = strlen(word), same = strlen(meant);
    size_t at = 0;
    while (word[at] && tolower((unsigned char)word[at]) == tolower((unsigned char)meant[at]))
        at++;
    if (distance == 0)
        return true;
    if (distance > 2 || length < 3 || !have_same_digits(word, meant))
        return false;
    if (distance == 2)
        return length >= 10;
    if (length == same)
        return length >= 6 ||
               tolower((unsigned char)word[at + 1]) != tolower((unsigned char)meant[at + 1]);
    if (length < same)
        return at > 0 || length >= 5;
    return length >= 5 || (at > 0 && word[at] == word[at - 1]);
}

void nearest_offer(struct nearest *nearest, const char *candidate)
{
    const int distance = edit_distance(nearest->word, candidate);
    if (is_slip(nearest->word, candidate, distance) &&
        (!nearest->best || distance < nearest->distance)) {
        nearest->best = candidate;
        nearest->distance = distance;
    }
}

bool nearest_hint(const struct nearest *nearest, tnsr_error *error)
{
    if (nearest->best)
        error_hint(error, "did you mean '%s'?", nearest->best);
    return nearest->best != NULL;
}

tnsr_status text_choose(const char *what, const char *word, const char *const *choices, int *index,
                        tnsr_error *error)
{
    struct nearest nearest = {.word = word};
    char list[512] = "";
    for (*index = 0; choices[*index]; ++*index) {
        if (strcmp(word, choices[*index]) == 0)
            return TNSR_OK;
        nearest_offer(&nearest, choices[*index]);
        text_append(list, sizeof list, "%s%s", *index ? ", " : "", choices[*index]);
    }
    error_set(error, TNSR_ERROR_USAGE, "%s: '%s' is not one of %s", what, word, list);
    nearest_hint(&nearest, error);
    return TNSR_ERROR_USAGE;
}
