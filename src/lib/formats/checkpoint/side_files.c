/* Knows a checkpoint's side files by their names, and copies them to a new one. */
#include "formats/checkpoint/side_files.h"

#include <errno.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "base/outfolder.h"
#include "base/sizes.h"
#include "base/text.h"
#include "formats/checkpoint/configuration.h"
#include "formats/checkpoint/folder_writer.h"

enum { LARGEST_FILE = 100 << 20, DEEPEST_FOLDER = 3 };

bool side_files_include(const char *name)
{
    static const char *const patterns[] = {
        "*config*.json",   "params.json", "modules.json",  "model_index.json", "preprocessor*.json",
        "processor*.json", "*tokenizer*", "*tokens*.json", "*vocab*",          "merges.txt",
        "*.model",         "*.spm",       "*.tiktoken",    "bpe.codes",        "dict.txt",
        "normalizer.json", "tekken.json", "*.jinja",       "chat_template*",   "LICEN[CS]E*",
        "*LICEN[CS]E",     "COPYING*",    "NOTICE*",       "USE_POLICY*",      "README*",
        "MODEL_CARD*",     "*.py"};
    for (int i = 0; *name != '.' && i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

/* The float dtype that most of the weights have, as PyTorch spells it; NULL for a narrower one. */
static const char *dtype_of_weights(const struct writer *writer)
{
    double counts[DTYPE_COUNT] = {0};
    tnsr_dtype most = TNSR_BOOL;
    for (int i = 0; i < writer->count; i++) {
        const tnsr_dtype dtype = writer->entries[i]->dtype;
        if (!dtype_is_float(dtype))
            continue;
        counts[dtype] += (double)ELEMENT_COUNT(&writer->entries[i]->shape);
        if (counts[dtype] > counts[most])
            most = dtype;
    }
    return dtype_bits(most) >= 16 ? dtype_table[most].long_name : NULL;
}

/* `*text` is NULL where config.json is copied as it is, or there is none. */
static tnsr_status edit_configuration(const struct writer *writer, const char **text,
                                      tnsr_error *error)
{
    const struct checkpoint *given = writer->folder->source;
    struct checkpoint source =
        given && !given->is_split_file
            ? *given
            : (struct checkpoint){.configuration = &(struct configuration){0}};
    source.changes.settings = writer->folder->settings;
    source.changes.dtype = dtype_of_weights(writer);
    *text = NULL;
    TRY(configuration_of_checkpoint(&source, writer->arena, error));
    if (!source.configuration->text && source.changes.settings.count == 0)
        return TNSR_OK;
    return source.configuration->json || configuration_is_changed(&source.changes)
               ? configuration_edit(source.configuration, &source.changes, writer->arena, text,
                                    error)
               : TNSR_OK;
}

tnsr_status side_files_check(const struct writer *writer, tnsr_error *error)
{
    return edit_configuration(writer, &(const char *){0}, error);
}

struct copying {
    const struct checkpoint *source;
    const struct writer *writer;
    const char *configuration; /* the new text, until it is written */
    tnsr_error *error;
};

static tnsr_status copy_file(struct copying *c, const char *name, const char *path,
                             struct arena *scratch)
{
    const char *text = strcmp(name, CONFIGURATION) == 0 ? c->configuration : NULL;
    struct input *input;
    struct outfile copy;
    struct stat status;
    if (c->source->changes.drops_quantisation && strcmp(name, QUANTISATION_FILE) == 0)
        return TNSR_OK;
    TRY(input_open(&input, scratch, path, c->writer->notifier, c->error));
    TRY(outfolder_add(c->writer->folder->files, name, &copy, c->error));
    /* Some file systems have no modes, and then the source has none to keep either. */
    if (fstat(input->bytes.fd, &status) == 0 && fchmod(copy.bytes.fd, status.st_mode & 0777) != 0 &&
        errno != EPERM && errno != ENOTSUP)
        return fail_errno(c->error, copy.path);
    if (!text)
        return bytes_copy(&copy.bytes, 0, &input->bytes, 0, input->size, c->error);
    c->configuration = NULL;
    return copy.bytes.write(&copy.bytes, 0, text, (int64_t)strlen(text), c->error);
}

/* Where a server lists nothing, the files that most checkpoints have are tried. */
static tnsr_status list_folder(const char *folder, struct arena *arena, struct names *names,
                               tnsr_error *error)
{
    static const char *const usual[] = {CONFIGURATION,
                                        "generation_config.json",
                                        "preprocessor_config.json",
                                        "tokenizer.json",
                                        "tokenizer_config.json",
                                        "tokenizer.model",
                                        "special_tokens_map.json",
                                        "added_tokens.json",
                                        "vocab.json",
                                        "vocab.txt",
                                        "merges.txt",
                                        "chat_template.jinja"};
    const tnsr_status status = location_of(folder)->list(folder, arena, names, error);
    if (status == TNSR_OK || !location_is_remote(folder))
        return status;
    *names = (struct names){0};
    for (int i = 0; i < COUNT_OF(usual); i++) {
        TRY_ALLOC(names_add(names, arena, usual[i]), error);
        location_prefetch(location_child(arena, folder, usual[i]), 0);
    }
    return error->status = TNSR_OK;
}

/* A trainer's earlier checkpoints are models of their own. The numbered folders of
 * sentence-transformers are modules of this one, and have weights that go with it. */
static bool is_of_module(const char *within, const char *name)
{
    return fnmatch("[0-9]*_*", within, 0) == 0 &&
           (strcmp(name, "model.safetensors") == 0 || strcmp(name, "pytorch_model.bin") == 0);
}

static tnsr_status copy_folder(struct copying *c, const char *within, int depth);

/* Copies one name of a checkpoint's folder if it is a side file, and goes into it if it is a
 * folder. A trainer's own folders are passed over. */
static tnsr_status copy_item(struct copying *c, const char *within, const char *own, int depth,
                             struct arena *scratch)
{
    const char *name = arena_printf(scratch, "%s%s%s", within, *within ? "/" : "", own),
               *path = name ? location_child(scratch, c->source->folder, name) : NULL;
    const bool is_weights = is_of_module(within, own);
    const bool is_wanted = is_weights || side_files_include(own);
    struct location_status status;
    TRY_ALLOC(path, c->error);
    if (*own == '.' || text_starts_with(own, "checkpoint-") || strcmp(own, "wandb") == 0 ||
        strcmp(own, "__pycache__") == 0)
        return TNSR_OK;
    if (!location_look(path, &status))
        return is_wanted && !location_is_absent(path) ? fail_errno(c->error, path) : TNSR_OK;
    if (status.kind == LOCATION_FOLDER)
        return depth < DEEPEST_FOLDER ? copy_folder(c, name, depth + 1) : TNSR_OK;
    if (!is_wanted || status.kind != LOCATION_FILE || status.is_refused ||
        (status.size >= LARGEST_FILE && !is_weights))
        return TNSR_OK;
    return copy_file(c, name, path, scratch);
}

static tnsr_status copy_folder(struct copying *c, const char *within, int depth)
{
    const char *folder =
        *within ? location_child(c->writer->arena, c->source->folder, within) : c->source->folder;
    struct names names;
    TRY_ALLOC(folder, c->error);
    TRY(list_folder(folder, c->writer->arena, &names, c->error));
    for (int i = 0; i < names.count; i++) {
        struct arena scratch = {0};
        const bool is_part =
            depth == 0 && (names_find(c->source->files, names.items[i]) >= 0 ||
                           text_ends_with(names.items[i], CHECKPOINT_INDEX_ENDING));
        const tnsr_status status =
            is_part ? TNSR_OK : copy_item(c, within, names.items[i], depth, &scratch);
        arena_free(&scratch);
        TRY(status);
    }
    return TNSR_OK;
}

tnsr_status side_files_copy(const struct writer *writer, tnsr_error *error)
{
    struct copying c = {writer->folder->source, writer, .error = error};
    struct outfile file;
    TRY(edit_configuration(writer, &c.configuration, error));
    if (c.source && !c.source->is_split_file)
        TRY(copy_folder(&c, "", 0));
    if (!c.configuration)
        return TNSR_OK;
    TRY(outfolder_add(writer->folder->files, CONFIGURATION, &file, error));
    return file.bytes.write(&file.bytes, 0, c.configuration, (int64_t)strlen(c.configuration),
                            error);
}

/* Sets `*other` to a name that a new checkpoint could not have got from an old one. */
static tnsr_status find_other(const struct checkpoint *checkpoint, const char *within, int depth,
                              struct arena *arena, const char **other, tnsr_error *error)
{
    const char *folder = location_child(arena, checkpoint->folder, within);
    struct names names;
    TRY_ALLOC(folder, error);
    TRY(location_of(folder)->list(folder, arena, &names, error));
    for (const char **own = names.items; own < names.items + names.count && !*other; own++) {
        const char *name = *within ? location_child(arena, within, *own) : *own,
                   *path = location_child(arena, folder, *own);
        struct stat status;
        TRY_ALLOC(name && path, error);
        if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && depth < DEEPEST_FOLDER &&
            **own != '.')
            TRY(find_other(checkpoint, name, depth + 1, arena, other, error));
        else if (lstat(path, &status) != 0 || S_ISDIR(status.st_mode) ||
                 !(side_files_include(*own) || is_of_module(within, *own) ||
                   names_contain_naturally(checkpoint->files, name) ||
                   (depth == 0 && text_ends_with(name, CHECKPOINT_INDEX_ENDING))))
            *other = name;
    }
    return TNSR_OK;
}

tnsr_status side_files_are_all(const char *folder, struct arena *arena, tnsr_error *error)
{
    struct checkpoint checkpoint = {0};
    struct names names;
    const char *other = NULL;
    TRY(location_of(folder)->list(folder, arena, &names, error));
    if (names.count == 0)
        return TNSR_OK;
    TRY(checkpoint_find(&checkpoint, arena, folder, names, error));
    if (!checkpoint.folder)
        return with_hint(fail_data(error, "%s: it is not empty, and no checkpoint", folder), error,
                         "remove it, or name another");
    TRY(find_other(&checkpoint, "", 0, arena, &other, error));
    return other
               ? with_hint(fail_data(error,
                                     "%s: it is not empty, and --force would destroy %s, which is "
                                     "neither weights nor a side file",
                                     folder, other),
                           error, "move that away, or name another folder")
               : TNSR_OK;
}
