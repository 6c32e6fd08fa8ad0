/* A variable's companions say where its values lie: its coordinates, auxiliary coordinates, bounds
 * and grid mapping. By the CF conventions, attributes name them. */
#ifndef TNSR_CONTAINER_COMPANIONS_H
#define TNSR_CONTAINER_COMPANIONS_H

#include <stdbool.h>

/* Those attributes. The list ends with NULL. */
extern const char *const companion_attributes[];

struct companion_name {
    const char *text;
    int length;
};

/* Takes the next name of such an attribute, if there is one. */
bool companion_next_name(const char **at, struct companion_name *name);

#endif
