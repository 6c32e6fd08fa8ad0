/* expat, opened on demand. */
#ifndef TNSR_IO_XML_H
#define TNSR_IO_XML_H

#include <expat.h>

#include "base/dynlib.h"

/* clang-format off */
#define EXPAT_FUNCTIONS(X) \
    X(XML_ParserCreate) X(XML_ParserFree) X(XML_SetUserData) X(XML_SetElementHandler) \
    X(XML_SetCharacterDataHandler) X(XML_Parse)
/* clang-format on */

extern struct expat_functions {
    EXPAT_FUNCTIONS(DYNLIB_POINTER)
} expat;
extern struct dynlib expat_library;

#endif
