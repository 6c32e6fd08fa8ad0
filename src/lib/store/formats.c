/* The table of formats, and how an input's format is found. */
#include <strings.h>

#include "base/sizes.h"
#include "base/text.h"
#include "store/format.h"
#include "store/zarr/zarr.h"

extern const struct format format_npy, format_npz, format_safetensors, format_png, format_hdf5,
    format_raw, format_csv, format_tsv, format_txt, format_json, format_zarr, format_zarr2,
    format_torch, format_gguf, format_onnx, format_tiff, format_jpeg, format_netcdf;

/* They are probed in this order. Any zip archive passes for .npz. HDF5's signature may lie inside
 * another format's file, and its user block may begin as a picture does. */
static const struct format *const formats[] = {
    &format_npy,    &format_torch, &format_zarr, &format_zarr2, &format_npz,  &format_safetensors,
    &format_png,    &format_hdf5,  &format_gguf, &format_onnx,  &format_tiff, &format_jpeg,
    &format_netcdf, &format_raw,   &format_csv,  &format_tsv,   &format_txt,  &format_json};

const struct format *const format_of_pipes = &format_npy,
                           *const format_of_checkpoints = &format_safetensors,
                           *const format_of_members = &format_zarr;

#define SIGNATURE(text) text, sizeof(text) - 1

static const struct {
    const char *bytes;
    int64_t length;
    const char *what, *way_out;
} foreign_signatures[] = {
    {SIGNATURE("MATLAB 5.0"), "MATLAB v5", "save it from MATLAB with -v7.3"},
    {SIGNATURE("version https://git-lfs"), "a Git LFS pointer",
     "git lfs pull fetches the real file"},
    {SIGNATURE("\x80\x02"), "a Python pickle", "save it as safetensors or .npy"},
    {SIGNATURE("\x80\x03"), "a Python pickle", "save it as safetensors or .npy"},
    {SIGNATURE("\x80\x04"), "a Python pickle", "save it as safetensors or .npy"},
    {SIGNATURE("\x80\x05"), "a Python pickle", "save it as safetensors or .npy"},
    {SIGNATURE("\x0e\x03\x13\x01"), "HDF4", "h4toh5 turns it into HDF5"},
    {SIGNATURE("\x1f\x8b"), "compressed by gzip", "pipe it through zcat"},
    {SIGNATURE("\x28\xb5\x2f\xfd"), "compressed by zstd", "pipe it through zstdcat"},
};

tnsr_status format_parse(const char *what, const char *name, const struct format **format,
                         tnsr_error *error)
{
    const char *names[COUNT_OF(formats) + 1] = {0};
    int index;
    for (int i = 0; i < COUNT_OF(formats); i++) {
        names[i] = formats[i]->name;
        name = formats[i]->alias && strcmp(name, formats[i]->alias) == 0 ? names[i] : name;
    }
    TRY(text_choose(what, name, names, &index, error));
    *format = formats[index];
    return TNSR_OK;
}

const struct format *format_of_extension(const char *path, size_t length)
{
    for (int i = 0; i < COUNT_OF(formats); i++) {
        for (const char *extension = formats[i]->extensions; *extension;
             extension += strspn(extension, " ")) {
            const size_t size = strcspn(extension, " ");
            if (length >= size && strncasecmp(path + length - size, extension, size) == 0)
                return formats[i];
            extension += size;
        }
    }
    return NULL;
}

struct format_list formats_written(bool only_containers)
{
    struct format_list list = {""};
    const char *extensions[COUNT_OF(formats)];
    int count = 0;
    for (int i = 0; i < COUNT_OF(formats); i++)
        if (formats[i]->create_store && *formats[i]->extensions &&
            (formats[i]->is_container || !only_containers))
            extensions[count++] = formats[i]->extensions;
    for (int i = 0; i < count; i++)
        text_append(list.text, sizeof list.text, "%s%.*s",
                    i == 0          ? ""
                    : i < count - 1 ? ", "
                                    : " or ",
                    (int)strcspn(extensions[i], " "), extensions[i]);
    return list;
}

bool format_is_same(const struct format *a, const struct format *b)
{
    return a && b && strcmp(a->name, b->name) == 0;
}

const struct format *format_of_folder(const char *path)
{
    return zarr_is_folder(path) ? &format_zarr : NULL;
}

tnsr_status format_of_signature(struct input *input, bool may_be_raw, const struct format **format,
                                tnsr_error *error)
{
    *format = NULL;
    /* It is several PyTorch files end to end, of which only one would be seen. */
    if (!may_be_raw && text_ends_with(input->path, ".distcp"))
        return with_hint(
            fail_data(
                error,
                "%s: it is a part of a torch.distributed checkpoint, which tnsr does not read",
                input->path),
            error,
            "python -m torch.distributed.checkpoint.format_utils dcp_to_torch FOLDER FILE.pt makes "
            "one file of it");
    for (int i = 0; i < COUNT_OF(formats) && !*format; i++) {
        bool matches = false;
        if (formats[i]->probe && !(may_be_raw && formats[i]->gives_way))
            TRY(formats[i]->probe(input, &matches, error));
        *format = matches ? formats[i] : NULL;
    }
    return TNSR_OK;
}

static tnsr_status refuse_foreign(const struct input *input, tnsr_error *error)
{
    for (int i = 0; i < COUNT_OF(foreign_signatures); i++)
        if (input_starts_with(input, foreign_signatures[i].bytes, foreign_signatures[i].length))
            return with_hint(fail_data(error, "%s: it is %s, which tnsr does not read", input->path,
                                       foreign_signatures[i].what),
                             error, "%s", foreign_signatures[i].way_out);
    return TNSR_OK;
}

tnsr_status format_detect(struct input *input, const struct format *from, const struct spec *spec,
                          const struct format **format, tnsr_error *error)
{
    const bool may_be_raw =
        from == &format_raw || ((spec->has_shape || spec->has_dtype) && !spec->follows_name);
    if (input->status.kind == LOCATION_FOLDER)
        return (*format = format_of_folder(input->path))
                   ? TNSR_OK
                   : fail_data(error, "%s: is a directory", input->path);
    *format = &format_raw;
    if (from == &format_raw && spec->has_shape)
        return TNSR_OK;
    TRY(format_of_signature(input, may_be_raw, format, error));
    if (*format)
        return TNSR_OK;
    const struct format *named =
        from ? from : format_of_extension(input->path, strlen(input->path));
    named = !from && named && named->gives_way && may_be_raw ? NULL : named;
    if (named == &format_raw || (!named && (spec->has_shape || spec->has_dtype))) {
        *format = &format_raw;
        return TNSR_OK;
    }
    TRY(refuse_foreign(input, error));
    TRY(input_make_seekable(input, error));
    TRY(format_of_signature(input, may_be_raw && !from, format, error));
    if (*format)
        return TNSR_OK;
    if (input->size == 0)
        return fail_data(error, "%s: it is empty", input->path);
    if (!named)
        return with_hint(
            fail_data(error, "%s: not a format that tnsr knows", input->path), error,
            "name it with --from FORMAT, or give raw bytes a shape and dtype: FILE@2x3xf32");
    if (named->probe)
        return fail_data(error, "%s: not %s: its signature is missing or truncated", input->path,
                         named->title);
    *format = named;
    return TNSR_OK;
}
