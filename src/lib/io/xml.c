/* The table of expat's functions. */
#include "io/xml.h"

struct expat_functions expat;
struct dynlib expat_library = {{"libexpat.so.1"},
                               "libexpat1",
                               (const char *const[]){EXPAT_FUNCTIONS(DYNLIB_NAME) NULL},
                               &expat};
