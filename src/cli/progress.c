/* The progress bar, on standard error. */
#include <unistd.h>

#include "base/clock.h"
#include "command.h"

enum { BAR_CELLS = 24 };

static struct {
    bool forced, on_terminal, shown;
    double started, next_drawing;
    int64_t bytes;
} bar;

void progress_start(bool forced)
{
    bar.forced = forced;
    bar.on_terminal = isatty(STDERR_FILENO);
    bar.started = clock_seconds();
    bar.next_drawing = bar.started + (forced ? 0 : 1);
}

static void draw(double fraction)
{
    const double elapsed = clock_seconds() - bar.started + 1e-9;
    const long left = fraction > 1e-6 ? (long)(elapsed * (1 - fraction) / fraction + 0.5) : 0;
    const int filled = (int)(fraction * BAR_CELLS);
    fprintf(stderr, "%s[%.*s%*s] %3.0f%%  %.0f MiB/s  %ld:%02ld left%s",
            bar.on_terminal ? "\r" : "", filled, "########################", BAR_CELLS - filled, "",
            100 * fraction, (double)bar.bytes / elapsed / (1 << 20), left / 60, left % 60,
            bar.on_terminal ? "\033[K" : "\n");
    bar.shown = bar.on_terminal;
}

bool progress_update(void *user, double fraction, int64_t bytes)
{
    (void)user;
    bar.bytes = bytes;
    if (clock_seconds() >= bar.next_drawing) {
        /* A log gets a line a second, where a terminal redraws one. */
        bar.next_drawing = clock_seconds() + (bar.on_terminal ? 0.1 : 1);
        draw(fraction < 1 ? fraction : 1);
    }
    return true;
}

void progress_clear(void)
{
    if (bar.shown)
        fputs("\r\033[K", stderr);
    bar.shown = false;
}

void progress_finish(void)
{
    if (bar.forced && !bar.on_terminal)
        draw(1);
    progress_clear();
}
