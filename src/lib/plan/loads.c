/* Gives values to the uses that read a store. Reads that are only a little apart share one load,
 * which has a halo: for x[:-2] + x[1:-1] + x[2:], a tile of 100 rows loads 102 once, and the map
 * reads them from rows 0, 1 and 2 on. */
#include "base/sizes.h"
#include "plan/planner.h"
#include "store/gathered.h"
#include "store/reshaped.h"

enum { WIDEST_HALO = 8 };

struct shared_load {
    struct shared_load *next;
    struct access access;
    struct coordinate *at; /* the access's, with the least start of any reader */
    int64_t *halo;         /* by loop axis; NULL while there is none */
    struct value *value;
};

struct reader {
    struct reader *next;
    struct use *use;
    const struct coordinate *at;
    struct shared_load *load;
};

static tnsr_status reshape_store(struct planner *planner, const struct use *use,
                                 struct store **store)
{
    const struct node *node = use->shared->node,
                      *spread = use->index_map.spread ? use->index_map.spread : node;
    int64_t stored_dims[TNSR_MAX_RANK];
    for (int i = 0, missing = spread->rank - node->rank; i < spread->rank; i++)
        stored_dims[i] = i < missing ? 1 : node->dims[i - missing];
    const struct reshaping reshaping = {.stored_shape = stored_dims,
                                        .spread = node_shape(spread),
                                        .shape =
                                            shape_make(use->index_map.rank, use->index_map.dims)};
    return reshaped_store_open(store, planner->arena, *store, &reshaping, planner->error);
}

/* Windows cross the link as the span that holds them, unless that has more, or come from a table
 * that is resident. */
static tnsr_status find_windows(const struct use *use, struct access *access)
{
    struct planner *planner = use->builder->planner;
    const struct pass *pass = use->builder->pass;
    const struct gathered_recipe *recipe = gathered_store_recipe(access->store);
    const struct windows windows = {recipe->table, &recipe->table_shape, recipe->gathering->maps};
    struct tile whole = {0};
    COPY_ITEMS(whole.count, pass->extent, pass->rank);
    const struct box box = access_box(access, &whole), span = windows_span(&windows, &box);
    for (int i = 0; i < use->shared->kept_count; i++)
        if (use->shared->kept[i]->store == recipe->table)
            intermediate_note_residence(planner, use->shared->kept[i], access);
    if (access->is_resident || box_count(&span) <= box_count(&box)) {
        access->windows = arena_copy(planner->arena, &windows, 1, sizeof windows);
        TRY_ALLOC(access->windows, planner->error);
    }
    return TNSR_OK;
}

static tnsr_status access_of_use(struct planner *planner, const struct use *use,
                                 struct access *access)
{
    const struct index_map *index_map = &use->index_map;
    *access = (struct access){.store = use->stored ? use->stored->store : use->shared->store,
                              .rank = index_map->rank,
                              .dims = index_map->dims,
                              .coordinates = index_map->at,
                              .halo = index_map->halo};
    intermediate_note_residence(planner, use->stored, access);
    if (index_map->spread || (index_map->is_reshaped && !access->store->flat))
        return reshape_store(planner, use, &access->store);
    if (!use->stored && gathering_is_of_windows(use->builder->pass->device, use->shared->node))
        return find_windows(use, access);
    if (!use->stored || index_map->is_reshaped)
        return TNSR_OK;
    struct coordinate *within = ARENA_NEW(planner->arena, struct coordinate, index_map->rank);
    TRY_ALLOC(within, planner->error);
    for (int i = 0; i < index_map->rank; i++) {
        const int own = intermediate_axis(use->stored, i);
        const struct coordinate at = index_map->at[own], part = use->stored->part[own];
        within[i] =
            (struct coordinate){at.axis, (at.start - part.start) / part.step, at.step / part.step};
    }
    access->dims = access->store->shape.dims;
    access->coordinates = within;
    return TNSR_OK;
}

/* The halo along an axis of the store, if the load served this start too. */
static int64_t halo_with(const struct shared_load *load, int i, int64_t start)
{
    const struct coordinate at = load->at[i];
    return max64(at.start + (load->halo ? load->halo[at.axis] : 0), start) - min64(at.start, start);
}

static bool can_share(const struct pass *pass, const struct shared_load *load,
                      const struct access *access)
{
    /* A kernel of windows brings a halo of its own, and takes that load as it lies. */
    bool can = load->access.store == access->store && load->access.rank == access->rank &&
               !access->halo && load->access.halo == load->halo;
    for (int i = 0; can && i < access->rank; i++) {
        const struct coordinate own = load->at[i], other = access->coordinates[i];
        can = load->access.dims[i] == access->dims[i] && own.axis == other.axis &&
              own.step == other.step &&
              (own.start == other.start ||
               (own.step == 1 &&
                halo_with(load, i, other.start) <= min64(WIDEST_HALO, pass->extent[own.axis])));
    }
    return can;
}

static tnsr_status share_load(const struct pass_builder *d, struct shared_load **loads,
                              const struct access *access, struct shared_load **out)
{
    struct arena *arena = d->planner->arena;
    struct shared_load *load = *loads;
    while (load && !can_share(d->pass, load, access))
        load = load->next;
    if (!load) {
        struct coordinate *at = arena_copy(arena, access->coordinates, access->rank, sizeof *at);
        load = ARENA_NEW(arena, struct shared_load, 1);
        TRY_ALLOC(at && load, d->planner->error);
        *load = (struct shared_load){.next = *loads, .access = *access, .at = at};
        load->access.coordinates = at;
        *loads = load;
    }
    for (int i = 0; i < access->rank; i++) {
        const int64_t start = access->coordinates[i].start;
        if (start == load->at[i].start)
            continue;
        if (!load->halo) {
            load->access.halo = load->halo = ARENA_NEW(arena, int64_t, d->pass->rank);
            TRY_ALLOC(load->access.halo, d->planner->error);
        }
        load->halo[load->at[i].axis] = halo_with(load, i, start);
        load->at[i].start = min64(load->at[i].start, start);
    }
    *out = load;
    return TNSR_OK;
}

static struct value *value_of_reader(struct pass_builder *d, const struct reader *reader)
{
    struct shared_load *load = reader->load;
    struct step step = {
        .kind = STEP_LOAD, .dtype = load->access.store->dtype, .access = load->access};
    for (int i = 0; i < load->access.rank; i++) {
        order_add(&step.order, load->at[i].axis);
        step.flipped |= load->at[i].step < 0 ? AXIS(load->at[i].axis) : 0;
    }
    if (!load->value)
        load->value = value_create(d, NULL, &step, NULL, 0);
    if (!load->value || !load->halo)
        return load->value;
    int64_t *shift = ARENA_NEW(d->planner->arena, int64_t, d->pass->rank);
    struct value *window = value_create(
        d, NULL, &(struct step){.kind = STEP_MAP, .dtype = step.dtype, .order = step.order},
        &load->value, 1);
    if (!shift || !window)
        return NULL;
    for (int i = 0; i < load->access.rank; i++)
        if (load->at[i].axis >= 0)
            shift[load->at[i].axis] = reader->at[i].start - load->at[i].start;
    window->shift = shift;
    return window;
}

tnsr_status lower_loads(struct pass_builder *builder)
{
    struct planner *planner = builder->planner;
    struct shared_load *loads = NULL;
    struct reader *readers = NULL;
    for (struct use *use = builder->uses; use; use = use->next) {
        struct access access;
        if (!use_is_load(use))
            continue;
        struct reader *reader = ARENA_NEW(planner->arena, struct reader, 1);
        TRY_ALLOC(reader, planner->error);
        TRY(access_of_use(planner, use, &access));
        *reader = (struct reader){.next = readers, .use = use, .at = access.coordinates};
        TRY(share_load(builder, &loads, &access, &reader->load));
        readers = reader;
    }
    for (const struct reader *reader = readers; reader; reader = reader->next) {
        reader->use->value = value_of_reader(builder, reader);
        TRY_ALLOC(reader->use->value, planner->error);
    }
    return TNSR_OK;
}
