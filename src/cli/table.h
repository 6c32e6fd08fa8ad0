/* Lines of cells, printed in columns once all are known. A zeroed one is ready for use. */
#ifndef TNSR_CLI_TABLE_H
#define TNSR_CLI_TABLE_H

#include "base/arena.h"

enum { TABLE_MOST_COLUMNS = 13 };

struct columns {
    int widths[TABLE_MOST_COLUMNS];
    unsigned to_the_right; /* a bit for each column */
};

/* The characters of a text, up to its first tab. */
int width_of(const char *cell);
/* A line is its cells with tabs between them. Only the first cell may be a user's text. */
const char *columns_add(struct columns *columns, struct arena *arena, const char *first,
                        const char *rest);
/* Adds a cell such as "1.5 MiB". */
void append_size(char *cells, size_t room, long double bytes);
void columns_print(const struct columns *columns, const char *line);

#endif
