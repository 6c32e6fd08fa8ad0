/* Copies a checkpoint's side files to a new one, and reads and edits its config.json. */
#include "formats/checkpoint/side_files.h"

#include <errno.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "base/outfolder.h"
#include "base/sizes.h"
#include "base/text.h"

enum { LARGEST_FILE = 100 << 20, LARGEST_CONFIGURATION = 16 << 20, DEEPEST_FOLDER = 3 };
#define CONFIGURATION "config.json"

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

static tnsr_status read_text(struct input *input, char **text, tnsr_error *error)
{
    *text = arena_alloc(input->arena, input->size + 1, 1);
    TRY_ALLOC(*text, error);
    return input->bytes.read(&input->bytes, 0, *text, input->size, error);
}

static bool is_quantised(const char *configuration)
{
    const char *at = strstr(configuration, "\"quantization_config\"");
    return at && text_accept(&at, "\"quantization_config\"") && text_accept(&at, ":") &&
           text_accept(&at, "{");
}

static tnsr_status find_in(struct checkpoint *checkpoint, struct arena *scratch, tnsr_error *error)
{
    const char *path = location_child(scratch, checkpoint->folder, CONFIGURATION);
    struct location_status status;
    struct input *input;
    char *text;
    TRY_ALLOC(path, error);
    if (checkpoint->is_split_file || !location_look(path, &status) ||
        status.kind != LOCATION_FILE || status.is_refused || status.size > LARGEST_CONFIGURATION)
        return TNSR_OK;
    TRY(input_open(&input, scratch, path, &(struct notifier){0}, error));
    TRY(read_text(input, &text, error));
    checkpoint->is_quantised = is_quantised(text);
    return TNSR_OK;
}

tnsr_status side_files_find_quantisation(struct checkpoint *checkpoint, tnsr_error *error)
{
    struct arena scratch = {0};
    const tnsr_status status = find_in(checkpoint, &scratch, error);
    arena_free(&scratch);
    return status;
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

/* The text is edited, not parsed and printed, so that all else stays byte for byte. */
static tnsr_status write_configuration(const char *text, const char *dtype, struct bytes *to,
                                       tnsr_error *error)
{
    int64_t offset = 0;
    for (const char *at = text; (at = strstr(at, "dtype\""));) {
        const bool is_key = (at - text >= 1 && at[-1] == '"') ||
                            (at - text >= 7 && strncmp(at - 7, "\"torch_", 7) == 0);
        at += strlen("dtype\"");
        if (!is_key || !text_accept(&at, ":") || !text_accept(&at, "\"") ||
            !(text_starts_with(at, "float") || text_starts_with(at, "bfloat")))
            continue;
        TRY(to->write(to, offset, text, at - text, error));
        TRY(to->write(to, offset += at - text, dtype, (int64_t)strlen(dtype), error));
        offset += (int64_t)strlen(dtype);
        text = at = strchrnul(at, '"');
    }
    return to->write(to, offset, text, (int64_t)strlen(text), error);
}

struct copying {
    const struct checkpoint *source;
    const struct writer *writer;
    struct outfolder *to;
    tnsr_error *error;
};

static tnsr_status copy_file(const struct copying *c, const char *name, const char *path,
                             struct arena *scratch)
{
    const char *dtype = strcmp(name, CONFIGURATION) == 0 && !c->source->is_quantised
                            ? dtype_of_weights(c->writer)
                            : NULL;
    struct input *input;
    struct outfile copy;
    struct stat status;
    char *text;
    TRY(input_open(&input, scratch, path, c->writer->notifier, c->error));
    TRY(outfolder_add(c->to, name, &copy, c->error));
    /* Some file systems have no modes, and then the source has none to keep either. */
    if (fstat(input->bytes.fd, &status) == 0 && fchmod(copy.bytes.fd, status.st_mode & 0777) != 0 &&
        errno != EPERM && errno != ENOTSUP)
        return fail_errno(c->error, copy.path);
    if (!dtype || input->size > LARGEST_CONFIGURATION)
        return bytes_copy(&copy.bytes, 0, &input->bytes, 0, input->size, c->error);
    TRY(read_text(input, &text, c->error));
    return write_configuration(text, dtype, &copy.bytes, c->error);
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
static bool is_module(const char *within)
{
    return fnmatch("[0-9]*_*", within, 0) == 0;
}

static tnsr_status copy_folder(const struct copying *c, const char *within, int depth);

/* Copies one name of a checkpoint's folder if it is a side file, and goes into it if it is a
 * folder. A trainer's own folders are passed over. */
static tnsr_status copy_item(const struct copying *c, const char *within, const char *own,
                             int depth, struct arena *scratch)
{
    const char *name = arena_printf(scratch, "%s%s%s", within, *within ? "/" : "", own),
               *path = name ? location_child(scratch, c->source->folder, name) : NULL;
    const bool is_weights = is_module(within) && (strcmp(own, "model.safetensors") == 0 ||
                                                  strcmp(own, "pytorch_model.bin") == 0);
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

static tnsr_status copy_folder(const struct copying *c, const char *within, int depth)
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

tnsr_status side_files_copy(const struct checkpoint *source, const struct writer *writer,
                            struct outfolder *to, tnsr_error *error)
{
    return source->is_split_file ? TNSR_OK
                                 : copy_folder(&(struct copying){source, writer, to, error}, "", 0);
}
