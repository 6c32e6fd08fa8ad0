/* Recognises a checkpoint by the names in its folder, and reads its index. */
#include "formats/checkpoint/checkpoint.h"

#include <fnmatch.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/sizes.h"
#include "base/text.h"
#include "container/format.h"
#include "formats/checkpoint/side_files.h"

static tnsr_status take_map(struct checkpoint *c, struct arena *arena, const cJSON *map,
                            tnsr_error *error)
{
    struct table files = {0};
    if (!cJSON_IsObject(map))
        return fail_data(
            error, "%s: not a checkpoint's index: it is not JSON with a \"weight_map\"", c->index);
    for (const cJSON *item = map->child; item; item = item->next) {
        const char *file = cJSON_GetStringValue(item);
        if (!file || path_leaves_folder(file))
            return fail_data(error, "%s: it puts '%s' in '%s', which is no file within its folder",
                             c->index, item->string, file ? file : "");
        void **known = table_place(&files, arena, file, strlen(file)),
             **place = table_place(&c->file_of, arena, item->string, strlen(item->string));
        TRY_ALLOC(known && place, error);
        if (*place)
            return fail_data(error, "%s: it lists '%s' twice", c->index, item->string);
        if (!*known) {
            TRY_ALLOC(names_add(&c->files, arena, file), error);
            *known = (void *)c->files.items[c->files.count - 1];
        }
        *place = *known;
        TRY_ALLOC(names_add(&c->tensors, arena, item->string), error);
    }
    names_sort_naturally(c->files);
    return TNSR_OK;
}

static tnsr_status read_index(struct checkpoint *c, struct arena *arena, struct input *input,
                              tnsr_error *error)
{
    if (input->status.kind != LOCATION_FILE || input->size > CHECKPOINT_MAX_INDEX_BYTES)
        return fail_data(error, "%s: an index must be a file, within the limit of %d bytes",
                         c->index, CHECKPOINT_MAX_INDEX_BYTES);
    char *text = arena_alloc(input->arena, input->size + 1, 1);
    cJSON *root;
    TRY_ALLOC(text, error);
    TRY(input->bytes.read(&input->bytes, 0, text, input->size, error));
    TRY(json_parse(text, input->size, c->index, input->arena, &root, error));
    const tnsr_status status = take_map(c, arena, json_member(root, "weight_map"), error);
    cJSON_Delete(root);
    return status;
}

static tnsr_status set_base(struct checkpoint *c, struct arena *arena, const char *name,
                            tnsr_error *error)
{
    char *base = arena_text(arena, name,
                            (int64_t)(strlen(name) - (text_ends_with(name, CHECKPOINT_INDEX_ENDING)
                                                          ? strlen(CHECKPOINT_INDEX_ENDING)
                                                          : 0)));
    TRY_ALLOC(base, error);
    if (text_ends_with(base, ".safetensors") || text_ends_with(base, ".bin"))
        *strrchr(base, '.') = '\0';
    c->base = !*base || strcmp(base, "pytorch_model") == 0 ? "model" : base;
    return TNSR_OK;
}

static tnsr_status open_index(struct checkpoint *c, struct arena *arena, const char *path,
                              bool may_be_list, struct arena *scratch, tnsr_error *error)
{
    struct input *input;
    char *copy = arena_printf(arena, "%s", path);
    TRY_ALLOC(copy, error);
    TRY(input_open(&input, scratch, path, &(struct notifier){0}, error));
    if (may_be_list && !memchr(input->head, '{', (size_t)input->head_size))
        return TNSR_OK;
    c->index = path;
    c->folder = dirname(copy);
    TRY(set_base(c, arena, strrchr(path, '/') ? strrchr(path, '/') + 1 : path, error));
    return read_index(c, arena, input, error);
}

static tnsr_status take_index(struct checkpoint *c, struct arena *arena, const char *path,
                              bool may_be_list, tnsr_error *error)
{
    struct arena scratch = {0};
    const tnsr_status status = open_index(c, arena, path, may_be_list, &scratch, error);
    arena_free(&scratch);
    return status;
}

#define SPLIT_ENDING "-00001-of-00003.gguf"

int checkpoint_count_splits(const char *path)
{
    if (fnmatch("*-[0-9][0-9][0-9][0-9][0-9]-of-[0-9][0-9][0-9][0-9][0-9].gguf", path, 0) != 0)
        return 0;
    return (int)strtol(path + strlen(path) - strlen("00003.gguf"), NULL, 10);
}

bool checkpoint_is_split_key(const char *name)
{
    return text_starts_with(name, "split.");
}

static tnsr_status take_splits(struct checkpoint *c, struct arena *arena, const char *path,
                               tnsr_error *error)
{
    const char *name = path + name_group_length(path);
    const int count = checkpoint_count_splits(path),
              stem = (int)(strlen(name) - strlen(SPLIT_ENDING));
    char *copy = arena_printf(arena, "%s", path);
    TRY_ALLOC(copy, error);
    *c = (struct checkpoint){.folder = dirname(copy), .base = "model", .is_split_file = true};
    for (int i = 1; i <= count; i++) {
        const char *own = arena_printf(arena, "%.*s-%05d-of-%05d.gguf", stem, name, i, count),
                   *part = own ? location_child(arena, c->folder, own) : NULL;
        TRY_ALLOC(part && names_add(&c->files, arena, own), error);
        if (!location_look(part, &(struct location_status){0}))
            return with_hint(fail_data(error,
                                       "%s: it is one of %d parts of a model, and %s is missing",
                                       path, count, own),
                             error, "put all the parts in one folder");
    }
    return TNSR_OK;
}

tnsr_status checkpoint_of_file(struct checkpoint *checkpoint, struct arena *arena, const char *path,
                               tnsr_error *error)
{
    if (checkpoint_count_splits(path) > 1)
        return take_splits(checkpoint, arena, path, error);
    return text_ends_with(path, CHECKPOINT_INDEX_ENDING)
               ? take_index(checkpoint, arena, path, true, error)
               : TNSR_OK;
}

static int count_matches(struct names names, const char *pattern, const char **last)
{
    int count = 0;
    for (int i = 0; i < names.count; i++) {
        if (fnmatch(pattern, names.items[i], FNM_PERIOD) == 0) {
            *last = names.items[i];
            count++;
        }
    }
    return count;
}

/* transformers would take the file, and the user may mean either. */
static tnsr_status refuse_rival(const struct checkpoint *c, const char *folder, struct names names,
                                tnsr_error *error)
{
    static const char single[] = "model.safetensors";
    if (!text_ends_with(c->index, "/model.safetensors" CHECKPOINT_INDEX_ENDING) ||
        names_find(names, single) < 0 || names_find(c->files, single) >= 0)
        return TNSR_OK;
    return with_hint(
        fail_data(error, "%s: it has both %s and an index that leaves that out", folder, single),
        error, "name the file or the index, or move one of them away");
}

tnsr_status checkpoint_find(struct checkpoint *checkpoint, struct arena *arena, const char *folder,
                            struct names names, tnsr_error *error)
{
    static const struct {
        const char *only, *beside;
    } signs[] = {{"model.safetensors.index.json"}, {"model.safetensors"},
                 {"*.safetensors.index.json"},     {"*.safetensors", "*config.json"},
                 {"pytorch_model.bin.index.json"}, {"pytorch_model.bin"}};
    for (int i = 0; i < COUNT_OF(signs); i++) {
        const char *name, *other;
        if (count_matches(names, signs[i].only, &name) != 1 ||
            (signs[i].beside && count_matches(names, signs[i].beside, &other) == 0))
            continue;
        if (text_ends_with(name, CHECKPOINT_INDEX_ENDING)) {
            name = location_child(arena, folder, name);
            TRY_ALLOC(name, error);
            TRY(take_index(checkpoint, arena, name, false, error));
            return refuse_rival(checkpoint, folder, names, error);
        }
        checkpoint->folder = folder;
        TRY_ALLOC(names_add(&checkpoint->files, arena, name), error);
        return set_base(checkpoint, arena, name, error);
    }
    return TNSR_OK;
}

bool checkpoint_is_other_file(const struct checkpoint *checkpoint, const char *name)
{
    /* A trainer's training_args.bin is not weights. */
    static const char *const weights[] = {
        "*.index.json", "*.safetensors", "*model*.bin", "*.pt",      "*.pth", "*.ckpt", "*.gguf",
        "*.onnx",       "*.onnx_data",   "*.h5",        "*.msgpack", "*.ot",  ".*"};
    for (int i = 0; i < COUNT_OF(weights); i++)
        if (fnmatch(weights[i], name, 0) == 0)
            return false;
    return !side_files_include(name) && !names_contain_naturally(checkpoint->files, name);
}
