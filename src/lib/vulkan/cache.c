/* Compiled pipelines, kept from run to run in a file for each device and driver. Drivers trust what
 * they are given, so the file begins with a checksum. Any trouble with it only costs the time to
 * compile. */
#include <fcntl.h>
#include <libdeflate.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/outfile.h"
#include "base/sizes.h"
#include "vulkan/gpu.h"

/* A cache that has grown past this starts afresh. */
enum { LARGEST_CACHE = 16 << 20 };

struct cache {
    const struct gpu *gpu;
    char *path; /* NULL where the user has no folder for it */
    size_t loaded_bytes;
};

static char *cache_path(const struct gpu *gpu, struct arena *arena)
{
    const char *base = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    const VkPhysicalDeviceProperties *own = &gpu->can.properties;
    const bool has_base = base && *base == '/';
    if (!has_base && !(home && *home == '/'))
        return NULL;
    return arena_printf(arena, "%s%s/tnsr/pipelines-%04x-%04x-%08x", has_base ? base : home,
                        has_base ? "" : "/.cache", own->vendorID, own->deviceID,
                        libdeflate_crc32(own->driverVersion, own->pipelineCacheUUID, VK_UUID_SIZE));
}

/* Leaves `info` empty unless the file is whole. */
static void load(const char *path, struct arena *arena, VkPipelineCacheCreateInfo *info)
{
    const int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    uint32_t *file;
    if (fd < 0)
        return;
    if (fstat(fd, &status) == 0 && status.st_size > (int64_t)sizeof *file &&
        status.st_size <= LARGEST_CACHE && (file = arena_alloc(arena, status.st_size, 1)) &&
        fd_read_fully(fd, file, status.st_size) == status.st_size &&
        *file == libdeflate_crc32(1, file + 1, (size_t)status.st_size - sizeof *file)) {
        info->pInitialData = file + 1;
        info->initialDataSize = (size_t)status.st_size - sizeof *file;
    }
    close(fd);
}

static void save(const struct cache *cache, struct arena *arena)
{
    const struct gpu *gpu = cache->gpu;
    struct outfile *out;
    struct stat old;
    uint32_t *file;
    size_t bytes;
    if (vk.vkGetPipelineCacheData(gpu->device, gpu->cache, &bytes, NULL) != VK_SUCCESS ||
        bytes == cache->loaded_bytes || !(file = arena_alloc(arena, 1, sizeof *file + bytes)) ||
        vk.vkGetPipelineCacheData(gpu->device, gpu->cache, &bytes, file + 1) != VK_SUCCESS ||
        (lstat(cache->path, &old) == 0 && !S_ISREG(old.st_mode)))
        return;
    *file = libdeflate_crc32(1, file + 1, bytes);
    for (char *slash = cache->path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(cache->path, 0700);
    }
    tnsr_error ignored;
    if (outfile_open(&out, arena, cache->path, NULL, &ignored) == TNSR_OK &&
        out->bytes.write(&out->bytes, 0, file, (int64_t)(sizeof *file + bytes), &ignored) ==
            TNSR_OK)
        outfile_publish(out, false, NULL, &ignored);
}

static void close_cache(void *object)
{
    const struct cache *cache = object;
    struct arena arena = {0};
    if (cache->path)
        save(cache, &arena);
    arena_free(&arena);
    vk.vkDestroyPipelineCache(cache->gpu->device, cache->gpu->cache, NULL);
}

tnsr_status gpu_open_cache(struct gpu *gpu, struct arena *arena, tnsr_error *error)
{
    struct cache *cache = ARENA_NEW(arena, struct cache, 1);
    VkPipelineCacheCreateInfo info = {VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO};
    struct arena file = {0};
    TRY_ALLOC(cache, error);
    *cache = (struct cache){gpu, cache_path(gpu, arena)};
    if (cache->path)
        load(cache->path, &file, &info);
    cache->loaded_bytes = info.initialDataSize;
    const VkResult result = vk.vkCreatePipelineCache(gpu->device, &info, NULL, &gpu->cache);
    arena_free(&file);
    if (result == VK_SUCCESS)
        return arena_defer(arena, close_cache, cache, error);
    gpu->cache = VK_NULL_HANDLE;
    return TNSR_OK;
}
