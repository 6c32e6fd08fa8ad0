/* Opens cfitsio on demand, and gives it a driver for tnsr's bytes. It never sees a user's path, as
 * its own names can open URLs and run filters. */
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "formats/fits/fits.h"

#define PREFIX "tnsr://"
#define SONAME(number) "libcfitsio.so." #number
#define SONAME_OF(number) SONAME(number)

struct cfitsio_functions cfitsio;
static struct dynlib library = {{SONAME_OF(CFITSIO_SONAME)},
                                "libcfitsio10",
                                (const char *const[]){CFITSIO_FUNCTIONS(DYNLIB_NAME) NULL},
                                &cfitsio};

/* A driver knows a file only by a number. cfitsio's opening and closing share tables too. */
static struct fits_handle *slots[4096];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int on_create(char *name, int *slot)
{
    *slot = (int)strtol(name, NULL, 10);
    return 0;
}

static int on_open(char *name, int mode, int *slot)
{
    (void)mode;
    return on_create(name, slot);
}

static int on_nothing(int slot)
{
    (void)slot;
    return 0;
}

/* Some writers leave out the zeros that pad the last block. */
static int on_size(int slot, LONGLONG *size)
{
    *size = round_up(slots[slot]->size, FITS_BLOCK);
    return 0;
}

static int on_seek(int slot, LONGLONG offset)
{
    slots[slot]->position = offset;
    return offset < 0 ? SEEK_ERROR : 0;
}

static int on_read(int slot, void *to, long count)
{
    struct fits_handle *h = slots[slot];
    const int64_t there = max64(0, min64(count, h->size - h->position));
    if (h->position + count > round_up(h->size, FITS_BLOCK))
        return END_OF_FILE;
    zero_bytes((char *)to + there, count - there);
    h->position += count;
    return h->bytes->read(h->bytes, h->position - count, to, there, &h->failure) == TNSR_OK
               ? 0
               : READ_ERROR;
}

static int on_write(int slot, void *from, long count)
{
    struct fits_handle *h = slots[slot];
    h->position += count;
    h->size = max64(h->size, h->position);
    return h->bytes->write(h->bytes, h->position - count, from, count, &h->failure) == TNSR_OK
               ? 0
               : WRITE_ERROR;
}

static void open_locked(struct fits_handle *h, bool creates)
{
    static bool has_driver;
    char name[32] = "mem://";
    if (!has_driver && cfitsio.fits_init_cfitsio() == 0)
        has_driver =
            cfitsio.fits_register_driver((char[]){PREFIX}, NULL, NULL, NULL, NULL, NULL, NULL,
                                         on_open, on_create, NULL, on_nothing, NULL, on_size,
                                         on_nothing, on_seek, on_read, on_write) == 0;
    for (h->slot = 0; h->slot < COUNT_OF(slots) && slots[h->slot];)
        h->slot++;
    if (h->slot == COUNT_OF(slots) || !has_driver) {
        h->status = has_driver ? TOO_MANY_FILES : DRIVER_INIT_FAILED;
        return;
    }
    slots[h->slot] = h;
    if (h->bytes)
        snprintf(name, sizeof name, PREFIX "%d", h->slot);
    if (creates)
        cfitsio.ffinit(&h->file, name, &h->status);
    else
        cfitsio.ffopen(&h->file, name, READONLY, &h->status);
    if (!h->file)
        slots[h->slot] = NULL;
}

tnsr_status fits_handle_open(struct fits_handle *h, bool creates, const char *label,
                             tnsr_error *error)
{
    TRY(dynlib_need(&library, label, error));
    pthread_mutex_lock(&lock);
    open_locked(h, creates);
    pthread_mutex_unlock(&lock);
    return fits_handle_check(h, label, error);
}

void fits_handle_close(void *handle)
{
    struct fits_handle *h = handle;
    if (!h->file)
        return;
    pthread_mutex_lock(&lock);
    cfitsio.ffclos(h->file, &h->status);
    slots[h->slot] = NULL;
    pthread_mutex_unlock(&lock);
    h->file = NULL;
}

tnsr_status fits_handle_check(struct fits_handle *h, const char *label, tnsr_error *error)
{
    char why[FLEN_STATUS];
    if (h->failure.status != TNSR_OK)
        return fail_data(error, "%s", h->failure.message);
    if (h->status <= 0)
        return TNSR_OK;
    cfitsio.ffgerr(h->status, why);
    cfitsio.ffcmsg();
    return fail_data(error, "%s: %s: %s", label,
                     h->status == END_OF_FILE || h->status == NO_END ? "truncated" : "bad FITS",
                     why);
}

double fits_handle_number(struct fits_handle *h, const char *key, double otherwise)
{
    double value;
    return cfitsio.ffgky(h->file, TDOUBLE, key, &value, NULL, &(int){h->status}) == 0 ? value
                                                                                      : otherwise;
}

const char *fits_handle_text(struct fits_handle *h, const char *key, char text[FLEN_VALUE])
{
    return cfitsio.ffgky(h->file, TSTRING, key, text, NULL, &(int){h->status}) == 0 ? text : "";
}
