/* Opening a PyTorch file in either form, and reading its storages. */
#include "base/sizes.h"
#include "base/spool.h"
#include "base/text.h"
#include "formats/torch/torch.h"

#define PICKLE_MEMBER "/data.pkl"

enum { MAX_PICKLE_BYTES = 256 << 20, MAX_CODE_BYTES = 64 << 20 };

extern const struct format format_torch_tensor;

static tnsr_status collect_storages(struct torch_file *file, struct arena *arena, tnsr_error *error)
{
    for (int i = 0; i < file->pickle.stored_count; i++) {
        struct torch_stored stored;
        if (!torch_read_stored(file->pickle.stored[i], &stored) || strlen(stored.key) > 256)
            continue;
        void **place = table_place(&file->storages, arena, stored.key, strlen(stored.key));
        TRY_ALLOC(place, error);
        if (!*place)
            *place =
                ARENA_COPY(arena, (struct torch_storage){dtype_size(stored.dtype), .place = -1});
        TRY_ALLOC(*place, error);
    }
    return TNSR_OK;
}

/* Three pickles say what the file is. The fourth is its contents, and the fifth lists the storages,
 * which follow with a count of elements before each. */
static tnsr_status open_sequence(struct container *container, struct torch_file *file,
                                 tnsr_error *error)
{
    struct input *input = container->input;
    struct cursor c = {file->pickle_bytes = &input->bytes, 0, input->size, "the pickle", error};
    struct pickle keys;
    for (int i = 0; i < 4; i++)
        TRY(pickle_read(&file->pickle, &c, input->arena));
    TRY(collect_storages(file, input->arena, error));
    TRY(pickle_read(&keys, &c, input->arena));
    c.what = "a storage";
    for (int i = 0; keys.root->kind == PICKLE_LIST && i < keys.root->count; i++) {
        const struct pickled *key = pickled_item(keys.root, i, PICKLE_TEXT);
        struct torch_storage *storage = key ? torch_find_storage(file, key->text) : NULL;
        const int64_t count = cursor_integer(&c, 8);
        if (!storage)
            return cursor_fail(&c, "no tensor has it");
        TRY(cursor_need(&c, count, storage->element_bytes));
        storage->place = c.position;
        TRY(cursor_skip(&c, storage->bytes = count * storage->element_bytes));
    }
    return TNSR_OK;
}

/* PyTorch stores its members as they are, so threads can read them without libzip. Those that
 * another program has compressed are spooled. */
static tnsr_status open_member(const struct container *container, int64_t index,
                               struct arena *arena, struct flat_layout *layout, int64_t *size,
                               tnsr_error *error)
{
    struct zip_member *member;
    struct spool *spool;
    TRY(zip_member_open(&member, ((const struct torch_file *)container->state)->archive, index,
                        arena, error));
    TRY(zip_member_locate(member, &layout->offset, error));
    *size = (int64_t)member->stat.size;
    layout->bytes = &container->input->bytes;
    if (layout->offset >= 0)
        return TNSR_OK;
    TRY(spool_create(&spool, arena, container->options->spool_memory, error));
    TRY(spool_reserve(spool, *size, error));
    *layout = (struct flat_layout){&spool->bytes};
    return bytes_copy(&spool->bytes, 0, &member->bytes, 0, *size, error);
}

static bool is_pickle_member(const char *name)
{
    return text_ends_with(name, PICKLE_MEMBER) && strchr(name, '/') == strrchr(name, '/');
}

/* code/__torch__/a/b.py has the classes of __torch__.a.b. */
static tnsr_status read_code(struct container *container, int64_t index, const char *name,
                             struct arena *scratch, tnsr_error *error)
{
    struct torch_file *file = container->state;
    struct zip_member *member;
    TRY(zip_member_open(&member, file->archive, index, scratch, error));
    if (member->stat.size > (uint64_t)(MAX_CODE_BYTES - file->code_bytes))
        return fail_data(error, "%s: its code has more bytes than the limit of %d",
                         container->input->path, MAX_CODE_BYTES);
    const int64_t size = (int64_t)member->stat.size;
    char *code = arena_alloc(scratch, size + 1, 1),
         *module = arena_text(scratch, name + strlen("code/"),
                              (int64_t)(strlen(name) - strlen("code/.py")));
    TRY_ALLOC(code && module, error);
    file->code_bytes += size;
    for (char *slash = module; (slash = strchr(slash, '/'));)
        *slash = '.';
    TRY(member->bytes.read(&member->bytes, 0, code, size, error));
    return torch_read_classes(file, module, code, container->input->arena, error);
}

static tnsr_status note_member(struct container *container, int64_t index, const char *name,
                               struct arena *scratch, tnsr_error *error)
{
    struct torch_file *file = container->state;
    if (text_starts_with(name, "code/") && text_ends_with(name, ".py"))
        return read_code(container, index, name, scratch, error);
    struct torch_storage *storage =
        text_starts_with(name, "data/") ? torch_find_storage(file, name + strlen("data/")) : NULL;
    struct zip_member *member;
    char order[4] = "";
    if (!storage && strcmp(name, "byteorder") != 0)
        return TNSR_OK;
    TRY(zip_member_open(&member, file->archive, index, scratch, error));
    if (storage) {
        storage->place = index;
        storage->bytes = (int64_t)member->stat.size;
        return TNSR_OK;
    }
    TRY(member->bytes.read(&member->bytes, 0, order, 2, error));
    file->big_endian = strcmp(order, "bi") == 0;
    return TNSR_OK;
}

static tnsr_status open_archive(struct container *container, struct torch_file *file,
                                tnsr_error *error)
{
    struct input *input = container->input;
    struct zip_member *member;
    struct flat_layout layout;
    int64_t index = 0, size;
    TRY(zip_archive_of_input(&file->archive, input, input->arena, error));
    while (index < file->archive->count &&
           !is_pickle_member(zip_archive_name(file->archive, index)))
        index++;
    TRY(zip_member_open(&member, file->archive, index, input->arena, error));
    if (member->stat.size > MAX_PICKLE_BYTES)
        return fail_data(error, "%s: its pickle has more bytes than the limit of %d", input->path,
                         MAX_PICKLE_BYTES);
    TRY(open_member(container, index, input->arena, &layout, &size, error));
    struct cursor c = {file->pickle_bytes = layout.bytes, layout.offset, layout.offset + size,
                       "the pickle", error};
    TRY(pickle_read(&file->pickle, &c, input->arena));
    TRY(collect_storages(file, input->arena, error));
    const size_t folder = strcspn(member->stat.name, "/") + 1;
    for (int64_t i = 0; i < file->archive->count; i++) {
        const char *name = zip_archive_name(file->archive, i);
        struct arena scratch = {0};
        const tnsr_status status = strncmp(name, member->stat.name, folder) == 0
                                       ? note_member(container, i, name + folder, &scratch, error)
                                       : TNSR_OK;
        arena_free(&scratch);
        TRY(status);
    }
    return TNSR_OK;
}

static tnsr_status torch_open(struct container *container, tnsr_error *error)
{
    struct torch_file *file = container->state =
        ARENA_NEW(container->input->arena, struct torch_file, 1);
    TRY_ALLOC(file, error);
    TRY(input_make_seekable(container->input, error));
    TRY((zip_has_signature(container->input) ? open_archive : open_sequence)(container, file,
                                                                             error));
    TRY(torch_list(container, error));
    if (container->count != 1 || container->entries[0]->name)
        return container_check_names(container, error);
    container->format = &format_torch_tensor;
    return TNSR_OK;
}

static tnsr_status open_storage(const struct container *container, const char *key,
                                struct arena *arena, struct flat_layout *layout, int64_t *size,
                                tnsr_error *error)
{
    const struct torch_file *file = container->state;
    const struct torch_storage *storage = torch_find_storage(file, key);
    if (!storage || storage->place < 0)
        return fail_data(error, "%s: damaged: the storage '%s' is missing", container->input->path,
                         key);
    *layout = (struct flat_layout){&container->input->bytes, storage->place};
    *size = storage->bytes;
    return file->archive ? open_member(container, storage->place, arena, layout, size, error)
                         : TNSR_OK;
}

static tnsr_status torch_open_store(struct container *container, const struct tensor_entry *entry,
                                    struct arena *arena, struct store **store, tnsr_error *error)
{
    struct flat_layout layout;
    const struct torch_entry *own = entry->format_data;
    TRY(open_storage(container, own->key, arena, &layout, &(int64_t){0}, error));
    return entry_open_flat(entry, layout.bytes, layout.offset + own->offset, arena, store, error);
}

/* An object is compared by what its pickle says, and by the bytes of the storages that it has. */
struct flattening {
    struct container *container;
    struct decomposition *d;
    struct table seen; /* each value's number, so that a shared one is written once */
    tnsr_error *error;
};

static tnsr_status emit_storage(struct flattening *f, const struct torch_stored *stored)
{
    struct arena scratch = {0};
    struct flat_layout layout;
    int64_t size;
    TRY(decomposition_emit(f->d, stored->type, (int64_t)strlen(stored->type) + 1, f->error));
    TRY(decomposition_emit(f->d, &stored->start, sizeof stored->start, f->error));
    tnsr_status status =
        open_storage(f->container, stored->key, &scratch, &layout, &size, f->error);
    if (status == TNSR_OK)
        status = decomposition_emit_range(f->d, layout.bytes, layout.offset, size, f->error);
    arena_free(&scratch);
    return status;
}

static tnsr_status emit_value(struct flattening *f, const struct pickled *value, int depth)
{
    const struct torch_file *file = f->container->state;
    struct torch_stored stored;
    void **number = value->kind >= PICKLE_BYTES
                        ? table_place(&f->seen, f->d->arena, (const void *)&value, sizeof(void *))
                        : &(void *){NULL};
    TRY_ALLOC(number, f->error);
    TRY(decomposition_emit(f->d, (int64_t[]){value->kind, value->count, (intptr_t)*number},
                           3 * sizeof(int64_t), f->error));
    if (*number)
        return TNSR_OK;
    *number = (void *)(intptr_t)f->seen.count;
    if (depth > 10 * TORCH_MAX_DEPTH)
        return fail_data(f->error, "%s: it nests too deeply to be compared", f->d->label);
    if (value->kind < PICKLE_TEXT)
        return decomposition_emit(f->d, &value->integer, sizeof value->integer, f->error);
    if (value->kind < PICKLE_BYTES)
        return decomposition_emit(f->d, value->text, (int64_t)strlen(value->text) + 1, f->error);
    if (value->kind == PICKLE_BYTES)
        return decomposition_emit_range(f->d, file->pickle_bytes, value->offset, value->count,
                                        f->error);
    if (torch_read_stored(value, &stored))
        return emit_storage(f, &stored);
    for (int i = 0; i < value->count; i++)
        TRY(emit_value(f, value->items[i], depth + 1));
    return TNSR_OK;
}

static tnsr_status torch_decompose(struct container *container, const struct tensor_entry *entry,
                                   struct decomposition *d, tnsr_error *error)
{
    const struct torch_file *file = container->state;
    TRY(emit_value(&(struct flattening){container, d, .error = error},
                   file->listed[entry->location], 0));
    return decomposition_end_stored(d, error);
}

/* The older form begins with a pickled number, in binary or in decimal. */
static tnsr_status torch_probe(struct input *input, enum signature_match *signature,
                               tnsr_error *error)
{
    static const char magic[] = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
    const bool is_old_style =
        (input->head[0] == 0x80 && memmem(input->head, 24, magic, sizeof magic - 1)) ||
        input_starts_with(input, "L119547037146038801333356L", 26);
    *signature = SIGNATURE_LONG;
    return is_old_style ? TNSR_OK : zip_probe(input, is_pickle_member, signature, error);
}

#define TORCH_FORMAT                                                                           \
    .name = "torch", .extensions = ".pt .pth .ckpt", .probe = torch_probe, .open = torch_open, \
    .open_store = torch_open_store, .decompose = torch_decompose

const struct format format_torch = {.title = "a PyTorch file",
                                    .is_container = true,
                                    .is_model = true,
                                    .can.keeps_order = true,
                                    TORCH_FORMAT};
const struct format format_torch_tensor = {.title = "a PyTorch file of one object", TORCH_FORMAT};
