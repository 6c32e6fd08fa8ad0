/* Reads the attributes that name a variable's companions. */
#include "container/companions.h"

#include <string.h>

const char *const companion_attributes[] = {"coordinates", "grid_mapping", "bounds", "climatology",
                                            NULL};

/* A grid mapping may be written "crs: x y". */
bool companion_next_name(const char **at, struct companion_name *name)
{
    *at += strspn(*at, " :");
    *name = (struct companion_name){*at, (int)strcspn(*at, " :")};
    *at += name->length;
    return name->length > 0;
}
