/* Deals an output's tensors out to files, each of which another format writes, and adds a
 * checkpoint's index. */
#include "formats/checkpoint/folder_writer.h"

#include <limits.h>
#include <string.h>

#include "base/json.h"
#include "base/sizes.h"
#include "base/text.h"
#include "formats/checkpoint/side_files.h"
#include "formats/formats.h"

/* Entries that follow each other, and go into one file. */
struct output_file {
    const char *name;
    int first, count;
};

struct folder_writer {
    struct output_file *outputs;
    int output_count;
    const struct output_file *present;
    struct arena *arena; /* of the present part */
    struct outfile file;
    struct writer inner;
    struct group metadata;
};

static bool is_checkpoint(const struct writer *writer)
{
    return writer->folder->format == format_of_checkpoints;
}

static tnsr_status add_output(struct writer *writer, int first, tnsr_error *error)
{
    struct folder_writer *w = writer->state;
    TRY_ALLOC(ARENA_GROW(writer->arena, w->outputs, w->output_count), error);
    w->outputs[w->output_count++] = (struct output_file){.first = first, .count = 1};
    return TNSR_OK;
}

static const char *file_name(const struct writer *writer, struct arena *arena, const char *name)
{
    const char *extensions = writer->folder->format->extensions;
    return arena_printf(arena, "%s%.*s", name, (int)strcspn(extensions, " "), extensions);
}

static tnsr_status check_path(const struct writer *writer, const char *name, tnsr_error *error)
{
    for (const char *at = name, *end; at; at = *end ? end + 1 : NULL) {
        end = strchrnul(at, '/');
        if ((end - at <= 2 && at + strspn(at, ".") >= end) || end - at > NAME_MAX - 6)
            return with_hint(fail_data(error, "%s: the name '%s' is no path within the folder",
                                       writer->file->path, name),
                             error, "change it with --rename");
    }
    return TNSR_OK;
}

static tnsr_status plan_files(struct writer *writer, tnsr_error *error)
{
    struct folder_writer *w = writer->state;
    for (int i = 0; i < writer->names.count; i++)
        TRY(check_path(writer, writer->names.items[i], error));
    for (int i = 0; i < writer->count; i++) {
        TRY(add_output(writer, i, error));
        w->outputs[i].name = file_name(writer, writer->arena, writer->entries[i]->name);
        TRY_ALLOC(w->outputs[i].name, error);
    }
    return TNSR_OK;
}

static int64_t data_bytes(const struct tensor_entry *entry)
{
    return (1 + entry->alias_count) *
           dtype_packed_bytes(entry->dtype, ELEMENT_COUNT(&entry->shape));
}

/* At least what it adds to a header, unless its names have characters to escape. */
static int64_t header_bytes(const struct tensor_entry *entry)
{
    enum { FIXED_TEXT = 90 };
    int64_t bytes = 0;
    for (int i = 0; i <= entry->alias_count; i++)
        bytes += FIXED_TEXT +
                 (int64_t)(strlen(entry_name(entry, i)) + strlen(SHAPE_TEXT(&entry->shape)));
    return bytes;
}

static tnsr_status collect_metadata(struct writer *writer, int64_t *bytes, tnsr_error *error)
{
    static const char *const pytorch[] = {"pt"};
    struct attributes *own = &((struct folder_writer *)writer->state)->metadata.attributes;
    for (const struct group *group = writer->groups; group < writer->groups + writer->group_count;
         group++)
        for (int i = 0; !*name_without_slash(group->name) && i < group->attributes.count; i++)
            if (attributes_text(&group->attributes, group->attributes.items[i].name))
                TRY_ALLOC(attributes_add(own, writer->arena, &group->attributes.items[i]), error);
    if (!attributes_find(own, "format") && names_find(writer->unset, "format") < 0)
        TRY_ALLOC(attributes_add(own, writer->arena,
                                 &(struct attribute){"format", .texts = (const char **)pytorch}),
                  error);
    *bytes = 40;
    for (int i = 0; i < own->count; i++)
        *bytes += 6 + (int64_t)(strlen(own->items[i].name) + strlen(own->items[i].texts[0]));
    return TNSR_OK;
}

static const char *base_name(const struct writer *writer)
{
    return writer->folder->source ? writer->folder->source->base : "model";
}

static tnsr_status plan_checkpoint_files(struct writer *writer, tnsr_error *error)
{
    enum { LARGEST_HEADER = 64 << 20 };
    struct folder_writer *w = writer->state;
    int64_t empty;
    TRY(collect_metadata(writer, &empty, error));
    TRY(side_files_check(writer, error));
    for (int64_t i = 0, header = empty, data = 0; i < writer->count; i++) {
        const struct tensor_entry *entry = writer->entries[i];
        header += header_bytes(entry);
        data += data_bytes(entry);
        if (i > 0 && header + data <= writer->folder->max_file_size && header <= LARGEST_HEADER) {
            w->outputs[w->output_count - 1].count++;
            continue;
        }
        TRY(add_output(writer, (int)i, error));
        header = empty + header_bytes(entry);
        data = data_bytes(entry);
    }
    for (int i = 0; i < w->output_count; i++) {
        w->outputs[i].name = w->output_count == 1
                                 ? file_name(writer, writer->arena, base_name(writer))
                                 : arena_printf(writer->arena, "%s-%05d-of-%05d.safetensors",
                                                base_name(writer), i + 1, w->output_count);
        TRY_ALLOC(w->outputs[i].name, error);
    }
    return TNSR_OK;
}

static tnsr_status folder_begin(struct writer *writer, tnsr_error *error)
{
    struct folder_writer *w = writer->state = ARENA_NEW(writer->arena, struct folder_writer, 1);
    TRY_ALLOC(w, error);
    TRY(writer_check_count(writer, writer->names.count, error));
    TRY(arena_child(&w->arena, writer->arena, error));
    w->metadata.name = "/";
    return (is_checkpoint(writer) ? plan_checkpoint_files : plan_files)(writer, error);
}

static tnsr_status open_output(struct writer *writer, tnsr_error *error)
{
    struct folder_writer *w = writer->state;
    const struct output_file *output = w->present = w->present ? w->present + 1 : w->outputs;
    struct tensor_entry **entries = writer->entries + output->first;
    arena_free(w->arena);
    if (writer->file->is_dry_run)
        w->file = (struct outfile){
            .bytes = *writer->bytes, .path = writer->file->path, .old_fd = -1, .is_dry_run = true};
    else
        TRY(outfolder_add(writer->folder->files, output->name, &w->file, error));
    w->inner = (struct writer){.format = writer->folder->format,
                               .arena = w->arena,
                               .file = &w->file,
                               .bytes = &w->file.bytes,
                               .entries = entries,
                               .count = output->count,
                               .groups = &w->metadata,
                               .group_count = is_checkpoint(writer),
                               .notifier = writer->notifier};
    if (!is_checkpoint(writer)) {
        struct tensor_entry *own = arena_copy(w->arena, entries[0], 1, sizeof *own);
        TRY_ALLOC(own, error);
        w->inner.entries =
            arena_copy(w->arena, (const void *)&own, 1, sizeof(struct tensor_entry *));
        TRY_ALLOC(w->inner.entries, error);
        own->name = strrchr(own->name, '/') ? strrchr(own->name, '/') + 1 : own->name;
        own->alias_count = 0;
    }
    return w->inner.format->begin ? w->inner.format->begin(&w->inner, error) : TNSR_OK;
}

static tnsr_status folder_create_store(struct writer *writer, int index, struct arena *arena,
                                       struct store **store, tnsr_error *error)
{
    struct folder_writer *w = writer->state;
    if (!w->present || index == w->present->first + w->present->count)
        TRY(open_output(writer, error));
    return w->inner.format->create_store(&w->inner, index - w->present->first, arena, store, error);
}

static tnsr_status add_copy(const struct writer *writer, const char *name, struct bytes *from,
                            int64_t size, struct outfile *copy, tnsr_error *error)
{
    TRY_ALLOC(name, error);
    TRY(outfolder_add(writer->folder->files, name, copy, error));
    return bytes_copy(&copy->bytes, 0, from, 0, size, error);
}

static tnsr_status folder_finish_store(struct writer *writer, int index, tnsr_error *error)
{
    struct folder_writer *w = writer->state;
    const struct format *format = w->inner.format;
    const struct tensor_entry *entry = writer->entries[index];
    if (format->finish_store)
        TRY(format->finish_store(&w->inner, index - w->present->first, error));
    if (format->end && index == w->present->first + w->present->count - 1)
        TRY(format->end(&w->inner, error));
    for (int i = 0; !is_checkpoint(writer) && i < entry->alias_count; i++) {
        struct bytes last = w->file.bytes;
        struct stat status;
        if (fstat(last.fd, &status) != 0)
            return fail_errno(error, last.label);
        TRY(add_copy(writer, file_name(writer, w->arena, entry->aliases[i]), &last, status.st_size,
                     &w->file, error));
    }
    return TNSR_OK;
}

static cJSON *make_index(const struct writer *writer)
{
    const struct folder_writer *w = writer->state;
    cJSON *index = cJSON_CreateObject(), *metadata = cJSON_AddObjectToObject(index, "metadata"),
          *map = cJSON_AddObjectToObject(index, "weight_map");
    bool is_whole = metadata && map;
    int64_t total = 0;
    for (const struct output_file *output = w->outputs; output < w->outputs + w->output_count;
         output++) {
        for (int i = output->first; i < output->first + output->count; i++) {
            total += data_bytes(writer->entries[i]);
            for (int k = 0; is_whole && k <= writer->entries[i]->alias_count; k++)
                is_whole = cJSON_AddItemToObjectCS(map, entry_name(writer->entries[i], k),
                                                   cJSON_CreateStringReference(output->name));
        }
    }
    if (is_whole && cJSON_AddNumberToObject(metadata, "total_size", (double)total))
        return index;
    cJSON_Delete(index);
    return NULL;
}

static tnsr_status write_index(const struct writer *writer, struct arena *arena, tnsr_error *error)
{
    const char *name =
        arena_printf(arena, "%s.safetensors" CHECKPOINT_INDEX_ENDING, base_name(writer));
    cJSON *index = make_index(writer);
    char *text = index ? json_format(index, JSON_INDENTED, arena) : NULL;
    struct outfile file;
    cJSON_Delete(index);
    TRY_ALLOC(text, error);

    TRY_ALLOC(name, error);
    TRY(json_check_limits(text, writer->file->path, error));
    const int64_t length = (int64_t)strlen(text) + 1;
    text[length - 1] = '\n';
    if (length > CHECKPOINT_MAX_INDEX_BYTES)
        return fail_data(error, "%s: its index would pass the limit of %d bytes",
                         writer->file->path, CHECKPOINT_MAX_INDEX_BYTES);
    TRY(outfolder_add(writer->folder->files, name, &file, error));
    return file.bytes.write(&file.bytes, 0, text, length, error);
}

static tnsr_status folder_end(struct writer *writer, tnsr_error *error)
{
    const struct folder_writer *w = writer->state;
    if (is_checkpoint(writer) && w->output_count > 1)
        TRY(write_index(writer, w->arena, error));
    return is_checkpoint(writer) ? side_files_copy(writer, error) : TNSR_OK;
}

const struct format format_of_folders = {.name = "folder",
                                         .title = "a folder",
                                         .is_container = true,
                                         .seeks = true,
                                         .begin = folder_begin,
                                         .create_store = folder_create_store,
                                         .finish_store = folder_finish_store,
                                         .end = folder_end};
