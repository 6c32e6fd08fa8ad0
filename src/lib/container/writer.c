/* Questions that formats ask of their writer. */
#include "container/writer.h"

#include "base/outfile.h"

tnsr_status writer_check_count(const struct writer *writer, int64_t count, tnsr_error *error)
{
    if (count <= CONTAINER_MAX_ENTRIES)
        return TNSR_OK;
    return fail_data(error, "%s: it would hold more tensors than the limit of %d",
                     writer->file->path, CONTAINER_MAX_ENTRIES);
}

bool writer_replaces(const struct writer *writer, const char *name)
{
    return names_contain(writer->names, name_without_slash(name)) ||
           names_contain(writer->absorbed, name_without_slash(name));
}
