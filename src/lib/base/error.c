/* Fills an error's message and hints, and passes warnings on. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

void error_set(tnsr_error *error, tnsr_status status, const char *format, ...)
{
    if (!error)
        return;
    char raw[sizeof error->message];
    va_list args;
    va_start(args, format);
    vsnprintf(raw, sizeof raw, format, args);
    va_end(args);
    text_remove_secrets(raw);
    text_escape(error->message, sizeof error->message, raw);
    error->status = status;
    error->hint[0] = '\0';
}

void error_hint(tnsr_error *error, const char *format, ...)
{
    if (!error)
        return;
    char raw[sizeof error->hint];
    va_list args;
    va_start(args, format);
    vsnprintf(raw, sizeof raw, format, args);
    va_end(args);
    text_remove_secrets(raw);
    size_t used = strlen(error->hint);
    if (used && used + 2 < sizeof error->hint)
        error->hint[used++] = '\n';
    text_escape(error->hint + used, sizeof error->hint - used, raw);
}

void error_prefix(tnsr_error *error, const char *what)
{
    if (!error)
        return;
    const tnsr_error inner = *error;
    error_set(error, inner.status, "%s: %s", what, inner.message);
    memcpy(error->hint, inner.hint, sizeof inner.hint);
}

void notify(const struct notifier *notifier, const char *format, ...)
{
    if (!notifier->print || (notifier->has_warned && text_starts_with(format, "warning:")))
        return;
    char raw[1024], line[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(raw, sizeof raw, format, args);
    va_end(args);
    notifier->print(notifier->user, text_escape(line, sizeof line, raw));
}
