/* Opens a shared library once, and looks up its functions. */
#include "base/dynlib.h"

#include <dlfcn.h>
#include <pthread.h>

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

tnsr_status dynlib_need(struct dynlib *library, const char *label, tnsr_error *error)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    for (const char *const *file = library->files; *file && !library->is_loaded; file++)
        library->is_loaded = dynlib_load(*file, library->names, library->pointers);
    const bool is_loaded = library->is_loaded;
    pthread_mutex_unlock(&lock);
    if (is_loaded)
        return TNSR_OK;
    return with_hint(
        fail_data(error, "%s: it needs %s, which is not installed", label, library->files[0]),
        error, "install Debian's %s", library->package);
}
