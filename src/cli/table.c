/* Pads cells so that they line up in columns. */
#include "table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"

int width_of(const char *cell)
{
    int width = 0;
    for (; *cell && *cell != '\t'; cell++)
        width += (*cell & 0xc0) != 0x80;
    return width;
}

void append_size(char *cells, size_t room, long double bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
    int unit = 0;
    for (; bytes >= 1024 && unit < COUNT_OF(units) - 1; unit++)
        bytes /= 1024;
    text_append(cells, room, "\t%.*Lf %s", unit > 0, bytes, units[unit]);
}

const char *columns_add(struct columns *columns, struct arena *arena, const char *first,
                        const char *rest)
{
    const size_t room = 4 * strlen(first) + 8;
    char *escaped = malloc(room);
    const char *line = escaped
                           ? arena_printf(arena, "%s\t%s", text_escape(escaped, room, first), rest)
                           : NULL,
               *cell = line;
    free(escaped);
    for (int i = 0; cell && i < TABLE_MOST_COLUMNS; i++) {
        const char *next = strchr(cell, '\t');
        /* A remark at the end of a line may run on. */
        if (width_of(cell) > columns->widths[i] && (next || columns->to_the_right >> i & 1))
            columns->widths[i] = width_of(cell);
        cell = next ? next + 1 : NULL;
    }
    return line;
}

void columns_print(const struct columns *columns, const char *line)
{
    for (int i = 0, owed = 0; i < TABLE_MOST_COLUMNS; i++) {
        const int length = (int)strcspn(line, "\t"),
                  padding =
                      columns->widths[i] > width_of(line) ? columns->widths[i] - width_of(line) : 0;
        const bool to_the_right = columns->to_the_right >> i & 1;
        owed += to_the_right ? padding : 0;
        if (length)
            printf("%*s%.*s", owed, "", length, line);
        owed = (length ? 0 : owed) + (to_the_right ? 0 : padding) +
               (length || columns->widths[i] ? 2 : 0);
        if (!line[length])
            break;
        line += length + 1;
    }
    putchar('\n');
}
