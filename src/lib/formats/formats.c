/* The table of formats, and how an input's format is found. */
#include "formats/formats.h"

#include <strings.h>

#include "base/sizes.h"
#include "base/text.h"
#include "container/format.h"
#include "formats/zarr/zarr.h"

extern const struct format format_npy, format_npz, format_safetensors, format_png, format_hdf5,
    format_raw, format_csv, format_tsv, format_txt, format_json, format_zarr, format_zarr2,
    format_torch, format_gguf, format_onnx, format_tiff, format_jpeg, format_netcdf, format_nifti,
    format_fits, format_mrc, format_mat, format_wav, format_flac, format_parquet, format_jsonl;

/* They are probed in this order. Any zip archive passes for .npz. HDF5's signature may lie inside
 * another format's file, and its user block may begin as a picture does. */
static const struct format *const formats[] = {
    &format_npy,     &format_torch,  &format_zarr, &format_zarr2, &format_npz,  &format_safetensors,
    &format_parquet, &format_fits,   &format_mat,  &format_wav,   &format_flac, &format_png,
    &format_hdf5,    &format_nifti,  &format_mrc,  &format_gguf,  &format_onnx, &format_tiff,
    &format_jpeg,    &format_netcdf, &format_raw,  &format_csv,   &format_tsv,  &format_txt,
    &format_json,    &format_jsonl};

const struct format *const format_of_pipes = &format_npy,
                           *const format_of_checkpoints = &format_safetensors,
                           *const format_of_members = &format_zarr;

#define SIGNATURE(text) text, sizeof(text) - 1
#define ARROW_HINT "save it as Parquet, as pyarrow.parquet.write_table does"

static const struct {
    const char *bytes;
    int64_t length;
    const char *what, *hint;
    const char *extensions; /* by which a short signature beats a SPEC */
    int64_t offset;
} foreign_signatures[] = {
    {SIGNATURE("GRIB"), "GRIB", "cdo -f nc4 copy FILE OUT.nc turns it into netCDF",
     ".grib .grb .grib2 .grb2"},
    {SIGNATURE("DICM"), "DICOM", "dcm2niix turns a series into NIfTI", ".dcm", 128},
    {SIGNATURE("\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"), "an Excel or other Office file",
     "save the spreadsheet as CSV", ""},
    {SIGNATURE("ARROW1"), "an Arrow or Feather file", ARROW_HINT, ""},
    {SIGNATURE("FEA1"), "a Feather file", ARROW_HINT, ".feather"},
    {SIGNATURE("\xff\xff\xff\xff"), "an Arrow stream", ARROW_HINT, ".arrow .arrows"},
    {SIGNATURE("ustar"), "a tar archive", "unpack it with tar -xf", ".tar .tgz", 257},
    {SIGNATURE("version https://git-lfs"), "a Git LFS pointer",
     "git lfs pull fetches the real file", ""},
    {SIGNATURE("\x80\x02"), "a Python pickle", "save it as safetensors or .npy", ".pkl .pickle"},
    {SIGNATURE("\x80\x03"), "a Python pickle", "save it as safetensors or .npy", ".pkl .pickle"},
    {SIGNATURE("\x80\x04"), "a Python pickle", "save it as safetensors or .npy", ".pkl .pickle"},
    {SIGNATURE("\x80\x05"), "a Python pickle", "save it as safetensors or .npy", ".pkl .pickle"},
    {SIGNATURE("\x0e\x03\x13\x01"), "HDF4", "h4toh5 turns it into HDF5", ".hdf .h4"},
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

static bool has_extension(const char *path, size_t length, const char *extensions)
{
    length = stream_codec_strip(path, length);
    for (const char *extension = extensions; *extension; extension += strspn(extension, " ")) {
        const size_t size = strcspn(extension, " ");
        if (length >= size && strncasecmp(path + length - size, extension, size) == 0)
            return true;
        extension += size;
    }
    return false;
}

const struct format *format_of_extension(const char *path, size_t length)
{
    for (int i = 0; i < COUNT_OF(formats); i++)
        if (has_extension(path, length, formats[i]->extensions))
            return formats[i];
    return NULL;
}

bool format_extension_is_known(const char *path, size_t length)
{
    return format_of_extension(path, length) != NULL;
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
    for (int i = 0; i < count; i++) {
        const char *separator = i < count - 1 ? ", " : " or ";
        text_append(list.text, sizeof list.text, "%s%.*s", i == 0 ? "" : separator,
                    (int)strcspn(extensions[i], " "), extensions[i]);
    }
    return list;
}

const struct format *format_of_folder(const char *path)
{
    /* The versions of one format share their hook, and the one with an extension stands for all. */
    for (int i = 0; i < COUNT_OF(formats); i++)
        if (formats[i]->probe_folder && *formats[i]->extensions && formats[i]->probe_folder(path))
            return formats[i];
    return NULL;
}

tnsr_status format_of_signature(struct input *input, struct format_match *match, tnsr_error *error)
{
    *match = (struct format_match){0};
    /* It is several PyTorch files end to end, of which only one would be seen. */
    if (text_ends_with(input->path, ".distcp"))
        return with_hint(
            fail_data(
                error,
                "%s: it is a part of a torch.distributed checkpoint, which tnsr does not read",
                input->path),
            error,
            "python -m torch.distributed.checkpoint.format_utils dcp_to_torch FOLDER FILE.pt makes "
            "one file of it");
    for (int i = 0; i < COUNT_OF(formats) && !match->format; i++) {
        if (formats[i]->probe)
            TRY(formats[i]->probe(input, &match->signature, error));
        if (match->signature != SIGNATURE_NONE)
            match->format = formats[i];
    }
    return TNSR_OK;
}

/* Raw data may begin with any few bytes, so against a SPEC a short signature needs the extension.
 */
static bool beats_spec(const struct input *input, bool is_long, const char *extensions)
{
    return is_long || has_extension(input->path, strlen(input->path), extensions);
}

static tnsr_status find_by_signature(struct input *input, bool has_spec,
                                     const struct format **format, tnsr_error *error)
{
    struct format_match match;
    TRY(format_of_signature(input, &match, error));
    const bool yields =
        match.format && has_spec &&
        !beats_spec(input, match.signature == SIGNATURE_LONG, match.format->extensions);
    *format = yields ? NULL : match.format;
    return TNSR_OK;
}

/* Text may have a few letters anywhere, so against its extension a short signature needs one too.
 */
static tnsr_status refuse_foreign(const struct input *input, bool has_spec, tnsr_error *error)
{
    enum { LONG_SIGNATURE_BYTES = 6 };
    if (input->decompressor && stream_codec_of_signature(input->head, input->head_size) &&
        !has_spec)
        return with_hint(fail_data(error, "%s: it is compressed twice", input->path), error,
                         "decompress it once first");
    for (int i = 0; i < COUNT_OF(foreign_signatures); i++) {
        const int64_t length = foreign_signatures[i].length;
        const int64_t offset = foreign_signatures[i].offset;
        if (input->head_size < offset + length ||
            memcmp(input->head + offset, foreign_signatures[i].bytes, (size_t)length) != 0 ||
            (has_spec &&
             !beats_spec(input, length >= LONG_SIGNATURE_BYTES, foreign_signatures[i].extensions)))
            continue;
        return with_hint(fail_data(error, "%s: it is %s, which tnsr does not read", input->path,
                                   foreign_signatures[i].what),
                         error, "%s", foreign_signatures[i].hint);
    }
    return TNSR_OK;
}

tnsr_status format_decompress(struct input **input, bool has_spec, tnsr_error *error)
{
    struct input *outer = *input;
    const struct stream_codec *codec = stream_codec_of_signature(outer->head, outer->head_size);
    enum signature_match signature = SIGNATURE_NONE;
    if (!codec || (has_spec && !codec->has_long_signature &&
                   codec != stream_codec_of_extension(outer->path, strlen(outer->path))))
        return TNSR_OK;
    /* The length that begins a safetensors file may spell gzip's signature. */
    TRY(format_safetensors.probe(outer, &signature, error));
    return signature
               ? TNSR_OK
               : input_open_compressed(input, outer->arena, outer, codec, 0, INT64_MAX, error);
}

tnsr_status format_detect(struct input **opened, const struct format *from, const struct spec *spec,
                          const struct format **format, tnsr_error *error)
{
    const struct input *outer = *opened;
    const bool has_spec = spec->has_shape || spec->has_dtype;
    /* After a NAME, or beside --from, a SPEC cannot be asking for raw bytes. */
    const bool may_be_raw = has_spec && !spec->follows_name && !from;
    if (outer->status.kind == LOCATION_FOLDER) {
        *format = format_of_folder(outer->path);
        return *format ? TNSR_OK : fail_data(error, "%s: is a directory", outer->path);
    }
    *format = &format_raw;
    if (from == &format_raw)
        return TNSR_OK;
    TRY(format_decompress(opened, may_be_raw, error));
    struct input *input = *opened;
    TRY(find_by_signature(input, may_be_raw, format, error));
    if (*format)
        return TNSR_OK;
    const struct format *named =
        from ? from : format_of_extension(input->path, strlen(input->path));
    const bool is_raw = named == &format_raw || (!named && has_spec);
    TRY(refuse_foreign(input, is_raw || (named && named->is_read_at_listing), error));
    if (is_raw && input == outer && stream_codec_of_extension(input->path, strlen(input->path)))
        return with_hint(fail_data(error, "%s: it is not compressed as its name says", input->path),
                         error, "--from raw reads a file's bytes as they are");
    if (is_raw) {
        *format = &format_raw;
        return TNSR_OK;
    }
    /* A signature may lie beyond the head of a stream, as HDF5's does after a user block. */
    TRY(input_make_seekable(input, error));
    TRY(find_by_signature(input, may_be_raw, format, error));
    if (*format)
        return TNSR_OK;
    if (input->size == 0)
        return fail_data(error, "%s: it is empty", input->path);
    if (!named)
        return with_hint(
            fail_data(error, "%s: not a format that tnsr knows", input->path), error,
            "name it with --from FORMAT, or give raw bytes a shape and dtype: FILE@2x3xf32");
    if (named->probe) {
        error_set(error, TNSR_ERROR_DATA, "%s: not %s: its signature is missing or truncated",
                  input->path, named->title);
        if (may_be_raw)
            error_hint(error, "--from raw reads a file's bytes as they are");
        return TNSR_ERROR_DATA;
    }
    *format = named;
    return TNSR_OK;
}
