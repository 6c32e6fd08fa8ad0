/* What the libFuzzer targets share. */
#ifndef TNSR_TESTS_FUZZ_H
#define TNSR_TESTS_FUZZ_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tnsr.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Any input may be refused, but only with a message of one line. */
static inline void check_outcome(tnsr_status status, const tnsr_error *error, tnsr_tensor *tensor)
{
    if ((status == TNSR_OK) != (tensor != NULL))
        abort();
    if (status != TNSR_OK &&
        (error->status != status || !error->message[0] || strpbrk(error->message, "\n\033")))
        abort();
    tnsr_tensor_free(tensor);
}

/* Loads the bytes as a file, by a REF that ends in `suffix`. */
static inline void load_bytes(const void *data, size_t size, const char *suffix, const char *option)
{
    const int fd = memfd_create("fuzz", 0);
    char ref[512];
    tnsr_tensor *tensor;
    tnsr_error error;
    if (fd < 0 || pwrite(fd, data, size, 0) != (ssize_t)size)
        abort();
    snprintf(ref, sizeof ref, "/proc/self/fd/%d%s", fd, suffix);
    const tnsr_status status =
        tnsr_load(&tensor, ref, (const char *[]){"threads=1", option, NULL}, &error);
    check_outcome(status, &error, tensor);
    close(fd);
}

#endif
