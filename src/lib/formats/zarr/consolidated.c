/* Keeping consolidated metadata true. It cannot change in one step with the arrays, so it is
 * withdrawn meanwhile, and a mark tells the next writer to finish what a killed one could not. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"
#include "formats/zarr/zarr.h"

/* Adds the metadata of all that is below a node. Version 2 has a key for each file, the root's too.
 */
static tnsr_status consolidate(const struct zarr_store *store, const char *path, int depth,
                               cJSON *all, struct arena *arena, tnsr_error *error)
{
    struct zarr_node node;
    struct names children = {0};
    TRY_ALLOC(path, error);
    TRY(zarr_read_node(store, path, arena, &node, error));
    const char *attributes = zarr_key(arena, path, ZARR_V2_ATTRIBUTES);
    if (node.version == 3 && node.kind == ZARR_GROUP)
        TRY_ALLOC(
            json_set(node.metadata, ZARR_CONSOLIDATED,
                     cJSON_CreateRaw(
                         "{\"kind\": \"inline\", \"must_understand\": false, \"metadata\": {}}")),
            error);
    if (node.version == 2 || (node.version == 3 && *path))
        TRY_ALLOC(attributes &&
                      cJSON_AddItemReferenceToObject(all, node.version == 2 ? node.key : path,
                                                     node.metadata) &&
                      (node.version == 3 || !node.attributes ||
                       cJSON_AddItemReferenceToObject(all, attributes, node.attributes)),
                  error);
    if (node.kind == ZARR_GROUP && depth < ZARR_MAX_DEPTH)
        TRY(zarr_children(store, path, arena, &children, error));
    for (int i = 0; i < children.count; i++)
        TRY(consolidate(store, zarr_key(arena, path, children.items[i]), depth + 1, all, arena,
                        error));
    return TNSR_OK;
}

struct group_files {
    const struct writer *writer;
    struct zarr_store store;
    struct zarr_node node;
    const char *stale, *of_version_2;
    struct arena *arena;
};

static bool is_consolidated(const struct group_files *g)
{
    return g->node.version == 2 ? access(g->of_version_2, F_OK) == 0
                                : cJSON_IsObject(json_member(g->node.metadata, ZARR_CONSOLIDATED));
}

static tnsr_status withdraw(const struct group_files *g, tnsr_error *error)
{
    if (!is_consolidated(g))
        return TNSR_OK;
    if (g->node.version == 2)
        return rename(g->of_version_2, g->stale) == 0 ? TNSR_OK
                                                      : fail_errno(error, g->of_version_2);
    const int fd = open(g->stale, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (fd < 0 || close(fd) != 0)
        return fail_errno(error, g->store.path);
    cJSON_DeleteItemFromObjectCaseSensitive(g->node.metadata, ZARR_CONSOLIDATED);
    return zarr_replace_json(&g->store, ZARR_V3, g->node.metadata, g->writer->sync, g->arena,
                             error);
}

static tnsr_status write_anew(const struct group_files *g, tnsr_error *error)
{
    const bool is_2 = g->node.version == 2;
    cJSON *holder = cJSON_Parse(is_2 ? "{\"zarr_consolidated_format\": 1}"
                                     : "{\"kind\": \"inline\", \"must_understand\": false}");
    if (is_2)
        TRY(json_own(g->arena, holder, error));
    else
        TRY_ALLOC(json_set(g->node.metadata, ZARR_CONSOLIDATED, holder), error);
    TRY_ALLOC(json_set(holder, "metadata", cJSON_CreateObject()), error);
    TRY(consolidate(&g->store, "", 0, json_member(holder, "metadata"), g->arena, error));
    return zarr_replace_json(&g->store, is_2 ? ZARR_V2_CONSOLIDATED : ZARR_V3,
                             is_2 ? holder : g->node.metadata, g->writer->sync, g->arena, error);
}

static tnsr_status renew(const struct group_files *g, tnsr_error *error)
{
    tnsr_error cause = {0};
    if (!is_consolidated(g) && access(g->stale, F_OK) != 0)
        return TNSR_OK;
    /* In version 2 the mark has the old text, whose room may be needed. */
    if (truncate(g->stale, 0) != 0 && errno != ENOENT)
        (void)fail_errno(&cause, g->stale);
    else if (write_anew(g, &cause) == TNSR_OK)
        return unlink(g->stale) == 0 || errno == ENOENT ? TNSR_OK : fail_errno(error, g->stale);

    struct group_files now = *g;
    TRY(zarr_read_node(&now.store, "", g->arena, &now.node, error));
    TRY(withdraw(&now, error));
    notify(g->writer->notifier,
           "warning: %s: it is written, but has no consolidated metadata until it is next written "
           "to: %s",
           g->store.path, cause.message);
    return TNSR_OK;
}

typedef tnsr_status group_step(const struct group_files *, tnsr_error *);

static tnsr_status visit(const struct writer *writer, const char *folder, group_step *step,
                         struct arena *scratch, tnsr_error *error)
{
    struct group_files g = {writer,
                            {folder},
                            .stale = location_child(scratch, folder, ZARR_STALE),
                            .of_version_2 = location_child(scratch, folder, ZARR_V2_CONSOLIDATED),
                            .arena = scratch};
    TRY_ALLOC(g.stale && g.of_version_2, error);
    TRY(zarr_read_node(&g.store, "", scratch, &g.node, error));
    return g.node.kind == ZARR_GROUP ? step(&g, error) : TNSR_OK;
}

/* A store may itself be a node of a larger one. */
static tnsr_status visit_upward(const struct writer *writer, const char *folder, bool visits_own,
                                group_step *step, tnsr_error *error)
{
    char path[PATH_MAX], copy[PATH_MAX] = "";
    TRY_ALLOC(folder, error);
    text_append(copy, sizeof copy, "%s", folder);
    const bool exists = realpath(folder, path) != NULL;
    if (!exists && !realpath(dirname(copy), path))
        return TNSR_OK;
    tnsr_status status = TNSR_OK;
    for (bool is_own = exists; status == TNSR_OK && path[1] && (is_own || zarr_is_folder(path));
         is_own = false, (void)dirname(path)) {
        struct arena scratch = {0};
        status = is_own && !visits_own ? TNSR_OK : visit(writer, path, step, &scratch, error);
        arena_free(&scratch);
    }
    return status;
}

tnsr_status zarr_withdraw_consolidated(const struct writer *writer, const char *folder,
                                       tnsr_error *error)
{
    /* A store that is replaced whole goes in one step. */
    return visit_upward(writer, folder, writer->old != NULL, withdraw, error);
}

tnsr_status zarr_renew_consolidated(const struct writer *writer, const char *folder,
                                    tnsr_error *error)
{
    return visit_upward(writer, folder, true, renew, error);
}
