/* Writing a .nii file: NIfTI-1, unless an axis is too long for that or the source was NIfTI-2. */
#include "base/outfile.h"
#include "base/sizes.h"
#include "base/text.h"
#include "formats/nifti/nifti.h"

tnsr_dtype nifti_stored_dtype(tnsr_dtype dtype)
{
    return dtype == TNSR_BOOL ? TNSR_U8 : dtype_widened(dtype, false);
}

static void begin_header(struct nifti_header *header, const struct tensor_entry *entry)
{
    const struct nifti_type *type = nifti_types;
    bool is_long = attributes_number(&entry->attributes, "nifti_version", 1) == 2;
    for (int i = 0; i < entry->shape.rank; i++)
        is_long |= entry->shape.dims[i] > INT16_MAX;
    *header = (struct nifti_header){.version = is_long ? 2 : 1};
    fixed_set(&header->fixed, 0, TNSR_I32, 0, nifti_header_bytes(header->version) - 4);
    copy_bytes(header->fixed.bytes + (is_long ? 4 : 344), is_long ? "n+2\0\r\n\032\n" : "n+1",
               is_long ? 8 : 4);
    while (type->code && type->dtype != entry->dtype)
        type++;
    nifti_set(header, NIFTI_DATATYPE, 0, type->code);
    nifti_set(header, NIFTI_BITPIX, 0, dtype_bits(entry->dtype));
    nifti_set(header, NIFTI_DIM, 0, entry->shape.rank);
    for (int i = 0; i < 7; i++)
        nifti_set(header, NIFTI_DIM, i + 1,
                  i < entry->shape.rank ? (double)entry->shape.dims[i] : 1);
    nifti_set(header, NIFTI_SLOPE, 0, attributes_number(&entry->attributes, "scale_factor", 1));
    nifti_set(header, NIFTI_INTERCEPT, 0, attributes_number(&entry->attributes, "add_offset", 0));
}

static tnsr_status add_attributes(const struct writer *writer, struct nifti_header *header,
                                  const struct tensor_entry *entry, tnsr_error *error)
{
    for (int i = 0; i < entry->attributes.count; i++) {
        const struct attribute *own = &entry->attributes.items[i];
        const bool is_taken = text_find_word("affine qform pixdim scale_factor add_offset "
                                             "nifti_version",
                                             ' ', own->name) >= 0 &&
                              !own->texts;
        if (!is_taken && !nifti_write_plain(header, own))
            return fixed_refuse_attribute(writer, own->name, error);
    }
    const char *misfit = nifti_write_geometry(header, entry);
    return misfit ? fixed_refuse_attribute(writer, misfit, error) : TNSR_OK;
}

tnsr_status nifti_create_store(struct writer *writer, int index, struct arena *arena,
                               struct store **store, tnsr_error *error)
{
    const struct tensor_entry *entry = writer->entries[index], *origin = entry->request->origin;
    const struct nifti_entry *old = origin ? origin->format_data : &(struct nifti_entry){0};
    const int64_t extensions = old->extensions_end - old->extensions_start;
    struct nifti_header header;
    if (entry->shape.rank < 1 || entry->shape.rank > 7)
        return fail_usage(error, "%s: a NIfTI image has 1 to 7 axes, not the shape %s",
                          writer->file->path, SHAPE_TEXT(&entry->shape));
    begin_header(&header, entry);
    TRY(add_attributes(writer, &header, entry, error));
    const int64_t size = nifti_header_bytes(header.version), start = size + extensions;
    header.fixed.bytes[size - 4] = extensions > 0;
    nifti_set(&header, NIFTI_VOX_OFFSET, 0, (double)start);
    TRY(outfile_reserve(writer->file,
                        start + ELEMENT_COUNT(&entry->shape) * dtype_size(entry->dtype), error));
    TRY(writer->bytes->write(writer->bytes, 0, header.fixed.bytes, size, error));
    if (extensions)
        TRY(bytes_copy(writer->bytes, size, &writer->origin->input->bytes, old->extensions_start,
                       extensions, error));
    return entry_open_flat(entry, writer->bytes, start, arena, store, error);
}
