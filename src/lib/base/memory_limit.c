/* Asks the kernel for the limits on memory. */
#include "base/memory_limit.h"

#include <limits.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/sizes.h"
#include "base/text.h"

/* A group is bound by those above it too. One without a limit has no file, or no number in it. */
static int64_t limit_of_group(const char *root, char *group, const char *file)
{
    int64_t least = INT64_MAX, bytes;
    for (char *end = strchr(group, '\0'); end; end = strrchr(group, '/')) {
        char path[2 * PATH_MAX], line[32] = "";
        *end = '\0';
        snprintf(path, sizeof path, "%s%s/%s", root, group, file);
        FILE *stream = fopen(path, "re");
        if (!stream)
            continue;
        if (fscanf(stream, "%31s", line) == 1 && text_to_int(line, &bytes))
            least = min64(least, bytes);
        fclose(stream);
    }
    return least;
}

static int64_t limit_of_groups(void)
{
    int64_t least = INT64_MAX;
    char line[PATH_MAX];
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups)
        return least;
    while (fgets(line, sizeof line, groups)) {
        line[strcspn(line, "\n")] = '\0';
        char *group = strchrnul(line, '/');
        if (text_starts_with(line, "0::"))
            least = min64(least, limit_of_group("/sys/fs/cgroup", group, "memory.max"));
        else if (strstr(line, ":memory:"))
            least = min64(least,
                          limit_of_group("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes"));
    }
    fclose(groups);
    return least;
}

int64_t memory_limit(void)
{
    int64_t least = min64(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), limit_of_groups());
    struct rlimit own;
    if (getrlimit(RLIMIT_AS, &own) == 0 && own.rlim_cur < (rlim_t)least)
        least = (int64_t)own.rlim_cur;
    return least;
}
