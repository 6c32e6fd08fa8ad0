#include "base/dynlib.h"

#include <dlfcn.h>
#include <string.h>

bool dynlib_load(const char *file, const char *const *names, void *pointers)
{
    void *library = dlopen(file, RTLD_LAZY | RTLD_LOCAL);
    for (size_t i = 0; library && names[i]; i++) {
        void *symbol = dlsym(library, names[i]);
        if (!symbol)
            return false;
        memcpy((char *)pointers + i * sizeof symbol, &symbol, sizeof symbol);
    }
    return library != NULL;
}
