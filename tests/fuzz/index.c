#include <fcntl.h>

#include "fuzz.h"

static char folder[] = "/tmp/tnsr-fuzz-XXXXXX", part[64], index_path[64];

static void write_file(const char *path, const void *data, size_t size)
{
    const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (fd < 0 || write(fd, data, size) != (ssize_t)size || close(fd) != 0)
        abort();
}

static void remove_folder(void)
{
    unlink(part);
    unlink(index_path);
    rmdir(folder);
}

/* The input is the index of a checkpoint that has one file. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char tensors[] =
        "\x38\0\0\0\0\0\0\0{\"g/a\":{\"dtype\":\"U8\",\"shape\":[2],\"data_offsets\":[0,2]}} 01";
    static const char *const names[] = {"", ":g/a", ":g", ":b[0]"};
    char ref[80];
    tnsr_tensor *tensor;
    tnsr_error error;
    if (!part[0]) {
        if (!mkdtemp(folder))
            abort();
        snprintf(part, sizeof part, "%s/p", folder);
        snprintf(index_path, sizeof index_path, "%s/m.safetensors.index.json", folder);
        write_file(part, tensors, sizeof tensors - 1);
        atexit(remove_folder);
    }
    write_file(index_path, data, size);
    snprintf(ref, sizeof ref, "%s%s", size % 3 ? folder : index_path, names[size % 4]);
    const tnsr_status status = tnsr_load(&tensor, ref, (const char *[]){"threads=1", NULL}, &error);
    check_outcome(status, &error, tensor);
    return 0;
}
