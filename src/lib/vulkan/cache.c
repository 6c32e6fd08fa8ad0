/* What is kept from run to run for each device and driver: compiled pipelines, and the verdict of
 * the self-test. Drivers trust what they are given, so each file begins with a checksum. Any
 * trouble with one only costs the time to make it again. */
#include <fcntl.h>
#include <libdeflate.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/outfile.h"
#include "base/sizes.h"
#include "vulkan/gpu.h"

/* A cache that has grown past this starts afresh. */
enum { LARGEST_CACHE = 16 << 20 };

/* NULL where the user has no folder for it. */
static char *cache_path(struct arena *arena, const char *kind, const struct card *card,
                        uint32_t key)
{
    const char *base = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    const bool has_base = base && *base == '/';
    if (!has_base && !(home && *home == '/'))
        return NULL;
    return arena_printf(arena, "%s%s/tnsr/%s-%04x-%04x-%08x", has_base ? base : home,
                        has_base ? "" : "/.cache", kind, card->vendor, card->model, key);
}

/* NULL unless the file is whole. */
static const void *read_checked(const char *path, struct arena *arena, size_t *bytes)
{
    const int fd = path ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    struct stat status;
    uint32_t *file = NULL;
    *bytes = 0;
    if (fd < 0)
        return NULL;
    const bool fits = fstat(fd, &status) == 0 && status.st_size > (int64_t)sizeof *file &&
                      status.st_size <= LARGEST_CACHE;
    file = fits ? arena_alloc(arena, status.st_size, 1) : NULL;
    if (file && fd_read_fully(fd, file, status.st_size) == status.st_size &&
        *file == libdeflate_crc32(1, file + 1, (size_t)status.st_size - sizeof *file))
        *bytes = (size_t)status.st_size - sizeof *file;
    close(fd);
    return *bytes ? file + 1 : NULL;
}

static void make_folders(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
}

static void write_checked(char *path, struct arena *arena, const void *data, size_t bytes)
{
    const uint32_t sum = libdeflate_crc32(1, data, bytes);
    struct outfile *out;
    struct stat old;
    tnsr_error ignored;
    if (!path || (lstat(path, &old) == 0 && !S_ISREG(old.st_mode)))
        return;
    make_folders(path);
    if (outfile_open(&out, arena, path, NULL, &ignored) == TNSR_OK &&
        out->bytes.write(&out->bytes, 0, &sum, sizeof sum, &ignored) == TNSR_OK &&
        out->bytes.write(&out->bytes, sizeof sum, data, (int64_t)bytes, &ignored) == TNSR_OK)
        outfile_publish(out, false, NULL, &ignored);
}

struct pipelines {
    const struct gpu *gpu;
    char *path;
    size_t loaded_bytes;
};

static void close_pipelines(void *object)
{
    const struct pipelines *kept = object;
    const struct gpu *gpu = kept->gpu;
    struct arena arena = {0};
    size_t bytes;
    void *data;
    if (gpu->instance.is_abandoned)
        return;
    const bool has_changed =
        vk.vkGetPipelineCacheData(gpu->device, gpu->cache, &bytes, NULL) == VK_SUCCESS &&
        bytes != kept->loaded_bytes;
    data = has_changed ? arena_alloc(&arena, 1, bytes) : NULL;
    if (data && vk.vkGetPipelineCacheData(gpu->device, gpu->cache, &bytes, data) == VK_SUCCESS)
        write_checked(kept->path, &arena, data, bytes);
    arena_free(&arena);
    vk.vkDestroyPipelineCache(gpu->device, gpu->cache, NULL);
}

tnsr_status gpu_open_cache(struct gpu *gpu, struct arena *arena, tnsr_error *error)
{
    const VkPhysicalDeviceProperties *own = &gpu->can.properties;
    const uint32_t key = libdeflate_crc32(own->driverVersion, own->pipelineCacheUUID, VK_UUID_SIZE);
    struct pipelines *kept = ARENA_NEW(arena, struct pipelines, 1);
    VkPipelineCacheCreateInfo info = {VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO};
    struct arena file = {0};
    TRY_ALLOC(kept, error);
    *kept = (struct pipelines){gpu, cache_path(arena, "pipelines", &gpu->card, key)};
    info.pInitialData = read_checked(kept->path, &file, &kept->loaded_bytes);
    info.initialDataSize = kept->loaded_bytes;
    const VkResult result = vk.vkCreatePipelineCache(gpu->device, &info, NULL, &gpu->cache);
    arena_free(&file);
    if (result == VK_SUCCESS)
        return arena_defer(arena, close_pipelines, kept, error);
    gpu->cache = VK_NULL_HANDLE;
    return TNSR_OK;
}

void verdict_load(struct verdict *verdict, const struct card *card)
{
    struct arena arena = {0};
    size_t bytes;
    const void *data = read_checked(cache_path(&arena, "verdict", card, card->key), &arena, &bytes);
    zero_bytes(verdict, sizeof *verdict);
    if (bytes == sizeof *verdict)
        copy_bytes(verdict, data, sizeof *verdict);
    verdict->card = *card;
    for (int i = 0; i < FEATURE_COUNT; i++)
        verdict->reasons[i][sizeof verdict->reasons[i] - 1] = '\0';
    arena_free(&arena);
}

void verdict_save(const struct verdict *verdict)
{
    struct arena arena = {0};
    write_checked(cache_path(&arena, "verdict", &verdict->card, verdict->card.key), &arena, verdict,
                  sizeof *verdict);
    arena_free(&arena);
}

static void close_lock(void *fd)
{
    close((int)(intptr_t)fd);
}

void verdict_lock(const struct card *card, struct arena *arena)
{
    char *path = cache_path(arena, "lock", card, card->key);
    if (!path)
        return;
    make_folders(path);
    const int fd = open(path, O_RDWR | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0600);
    if (fd >= 0 && arena_defer(arena, close_lock, (void *)(intptr_t)fd, NULL) == TNSR_OK)
        flock(fd, LOCK_EX);
}
