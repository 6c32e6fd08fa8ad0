/* Runs a program over a tile, in blocks small enough for its registers to stay in the L1 cache. */
#include "base/sizes.h"
#include "cpu/worker.h"

enum { BLOCK = 1024 };

struct operand {
    bool is_dense;                      /* a block of it is contiguous, and is used where it lies */
    int64_t gathered_at, gathered_rows; /* what its register holds */
};

struct machine {
    map_kernel **kernels; /* for each instruction, as are the next two */
    char **registers;
    const char **values;
    struct operand *operands;
    int64_t (*strides)[MAP_STRIDES];
};

/* A block is `rows` positions of axis `split`, with all the axes after it. */
struct blocking {
    struct map_extents extents;
    int split;
    int64_t row_length, rows;
};

static void fill(const struct kernels *kernels, char *to, const void *value, int64_t count,
                 int size)
{
    kernels->copy(to, value, &(struct plane){1, count, 0, 1, 0, 0}, size);
}

tnsr_status map_prepare(struct cpu_worker *worker, const struct step *step, struct arena *arena,
                        tnsr_error *error)
{
    const struct program *program = &step->program;
    const int64_t block = min64(BLOCK, tile_elements(worker->base.pass->tile, step->order.set));
    int size = 1;
    for (int i = 0; i < program->count; i++)
        size = (int)max64(size, dtype_size(program->code[i].to));
    /* The extra line keeps registers from falling into the same cache sets. */
    const int64_t register_bytes = round_up(block * size, CACHE_LINE) + CACHE_LINE;
    char *memory = arena_alloc(arena, program->slot_count * register_bytes + CACHE_LINE, 1);
    const struct machine machine = {ARENA_NEW(arena, map_kernel *, program->count),
                                    ARENA_NEW(arena, char *, program->count),
                                    ARENA_NEW(arena, const char *, program->count),
                                    ARENA_NEW(arena, struct operand, step->arg_count),
                                    arena_alloc(arena, step->arg_count, sizeof *machine.strides)};
    TRY_ALLOC(memory && machine.kernels && machine.registers && machine.values &&
                  machine.operands && machine.strides,
              error);
    worker->state[step->index] = arena_copy(arena, &machine, 1, sizeof machine);
    TRY_ALLOC(worker->state[step->index], error);
    memory = first_cache_line(memory);
    for (int i = 0; i < program->count; i++) {
        const struct instruction *instruction = &program->code[i];
        machine.values[i] = machine.registers[i] = memory + instruction->slot * register_bytes;
        if (instruction->op == OP_CONSTANT)
            fill(worker->kernels, machine.registers[i], instruction->constant, block,
                 dtype_size(instruction->to));
        else if (instruction->op != OP_INPUT)
            machine.kernels[i] = kernels_find_map(worker->kernels, instruction->op,
                                                  instruction->from, instruction->to);
    }
    return TNSR_OK;
}

/* From an operand to a dense buffer, over `rows` of axis `first` and all later axes. */
static void walk_operand(struct strided *walk, const struct map_extents *extents,
                         const int64_t *strides, int first, int64_t rows)
{
    int64_t dense[MAP_STRIDES];
    dims_strides(extents->rank, extents->count, dense);
    walk->rank = 0;
    for (int axis = first; axis < extents->rank; axis++)
        strided_add(walk, axis == first ? rows : extents->count[axis], dense[axis],
                    strides[1 + axis]);
}

static void load_input(const struct cpu_worker *worker, const struct step *step, int at,
                       const struct blocking *blocking, const int64_t *index, int64_t rows)
{
    const struct machine *machine = worker->state[step->index];
    const int input = step->program.code[at].input, size = dtype_size(step->args[input]->dtype);
    const int64_t *strides = machine->strides[input];
    const int64_t offset = strides[0] + index_offset(blocking->split + 1, index, strides + 1);
    const char *source = worker->base.host + step->args[input]->offset + offset * size;
    struct operand *operand = &machine->operands[input];
    machine->values[at] = operand->is_dense ? source : machine->registers[at];
    /* A broadcast operand repeats from block to block, and is gathered only when it changes. */
    if (operand->is_dense || (offset == operand->gathered_at && rows <= operand->gathered_rows))
        return;
    struct strided walk;
    walk_operand(&walk, &blocking->extents, strides, blocking->split, rows);
    strided_copy(machine->registers[at], source, &walk, size, worker->kernels->copy);
    *operand = (struct operand){false, offset, rows};
}

static tnsr_status note_failure(struct cpu_worker *worker, const struct step *step, int at,
                                const char *out)
{
    const struct machine *machine = worker->state[step->index];
    const struct instruction *check = &step->program.code[at];
    const char *value = machine->values[check->args[0]];
    struct failed_element *failed = &worker->base.failed;
    *failed = (struct failed_element){
        step, check->site, (out - worker->base.host - step->offset) / dtype_size(step->dtype)};
    for (; machine->kernels[at](NULL, value, machine->values[check->args[1]],
                                machine->values[check->args[2]], 1);
         failed->position++)
        value += dtype_size(check->from);
    copy_bytes(&failed->bits, value, dtype_size(check->from));
    return TNSR_ERROR_CHECK;
}

static tnsr_status run_block(struct cpu_worker *worker, const struct step *step,
                             const struct blocking *blocking, const int64_t *index, int64_t rows,
                             char *out)
{
    const struct machine *machine = worker->state[step->index];
    const struct program *program = &step->program;
    const int64_t count = rows * blocking->row_length;
    for (int i = 0; i < program->count; i++) {
        const struct instruction *instruction = &program->code[i];
        const int *args = instruction->args;
        if (instruction->op == OP_INPUT)
            load_input(worker, step, i, blocking, index, rows);
        if (!machine->kernels[i])
            continue;
        char *to = i == program->result ? out : machine->registers[i];
        machine->values[i] = to;
        if (!machine->kernels[i](to, machine->values[args[0]], machine->values[args[1]],
                                 machine->values[args[2]], count))
            return note_failure(worker, step, i, out);
    }
    if (machine->values[program->result] != out)
        copy_bytes(out, machine->values[program->result], count * dtype_size(step->dtype));
    return TNSR_OK;
}

static struct blocking choose_blocking(const struct cpu_worker *worker, const struct step *step,
                                       const struct tile *tile)
{
    const struct machine *machine = worker->state[step->index];
    struct blocking b = {step_map_extents(step, worker->base.pass, tile, machine->strides),
                         .row_length = 1};
    for (b.split = b.extents.rank - 1;
         b.split > 0 && b.row_length * b.extents.count[b.split] <= BLOCK; b.split--)
        b.row_length *= b.extents.count[b.split];
    b.rows = min64(BLOCK / b.row_length, b.extents.count[b.split]);
    for (int i = 0; i < step->arg_count; i++) {
        struct strided walk;
        walk_operand(&walk, &b.extents, machine->strides[i], b.split, b.rows);
        machine->operands[i] =
            (struct operand){.is_dense = walk.rank == 0 || (walk.rank == 1 && walk.from[0] == 1)};
    }
    return b;
}

tnsr_status map_run(struct cpu_worker *worker, const struct step *step, const struct tile *tile,
                    struct drain *drain)
{
    const struct machine *machine = worker->state[step->index];
    const struct blocking b = choose_blocking(worker, step, tile);
    const int size = dtype_size(step->dtype);
    char *out = worker->base.host + step->offset;
    if (program_is_copy(&step->program) && !drain) {
        struct strided walk;
        walk_operand(&walk, &b.extents, machine->strides[0], 0, b.extents.count[0]);
        strided_copy(out, worker->base.host + step->args[0]->offset + machine->strides[0][0] * size,
                     &walk, size, worker->kernels->copy);
        return TNSR_OK;
    }
    int64_t index[MAP_STRIDES] = {0};
    do {
        for (index[b.split] = 0; index[b.split] < b.extents.count[b.split];
             index[b.split] += b.rows) {
            const int64_t rows = min64(b.rows, b.extents.count[b.split] - index[b.split]);
            TRY(run_block(worker, step, &b, index, rows, out));
            if (drain)
                drain->take(drain, out, rows * b.row_length);
            else
                out += rows * b.row_length * size;
        }
    } while (index_advance(b.split, index, b.extents.count));
    return TNSR_OK;
}
