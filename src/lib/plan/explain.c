/* The plan in words, for --explain. */
#include <inttypes.h>

#include "base/sizes.h"
#include "base/text.h"
#include "plan/plan.h"

enum { LINE = 1024 };

/* One line of --explain: the step's number, what it does, its operands, its dtype, and a map's
 * ops. */
static void describe_step(char *line, const struct step *step)
{
    text_append(line, LINE, "  %%%d = ", step->index);
    if (step->kind == STEP_LOAD)
        text_append(line, LINE, "load %s", step->access.store->label);
    else if (step->kind == STEP_MAP)
        text_append(line, LINE, program_is_copy(&step->program) ? "copy" : "map");
    else if (step->kind == STEP_GUFUNC)
        text_append(line, LINE, "%s", gufunc_table[step->call->gufunc->op].name);
    else
        text_append(line, LINE, "%s",
                    step->kind == STEP_FOLD ? fold_table[step->fold->op].name : "matmul");
    for (int i = 0; i < step->arg_count; i++)
        text_append(line, LINE, " %%%d", step->args[i]->index);
    const char *remark = "";
    if (step->kind == STEP_FOLD && step->fold->is_keyed)
        remark = step->streamed ? ", by key, across tiles" : ", by key";
    else if (step->streamed)
        remark = ", across tiles";
    else if (step->turned)
        remark = ", rearranged";
    else if (step->kind == STEP_LOAD && step->access.windows)
        remark = ", spread out on the device";
    else if (step->kind == STEP_LOAD && step->access.halo)
        remark = ", with a halo";
    text_append(line, LINE, " -> %s%s", dtype_name(step->dtype), remark);
    const char *separator = ": ";
    for (int i = 0; step->kind == STEP_MAP && i < step->program.count; i++) {
        if (step->program.code[i].arg_count == 0)
            continue;
        text_append(line, LINE, "%s%s", separator, op_name(step->program.code[i].op));
        separator = " ";
    }
}

void plan_explain(const struct plan *plan, const struct device *device, int threads, int64_t memory,
                  const struct notifier *out)
{
    int64_t peaks[2] = {0}; /* of the fallback, and of the device */
    notify(out, "device: %s", device->name);
    notify(out, "passes: %d", plan->pass_count);
    for (int p = 0; p < plan->pass_count; p++) {
        const struct pass *pass = plan->passes[p];
        const struct pass_workers workers = plan_workers(plan, pass, threads, memory);
        const int rank = (int)min64(pass->rank, TNSR_MAX_RANK);
        notify(out, "pass %d: loop %s, tile %s, tiles %" PRId64 ", threads %d%s", p + 1,
               dims_format(rank, pass->extent).text, dims_format(rank, pass->tile).text,
               pass_tiles(pass, pass->outer | pass->streamed), workers.count * workers.per_worker,
               pass->device == device ? "" : ", on the CPU");
        for (int s = 0; s < pass->step_count; s++) {
            char line[LINE] = "";
            describe_step(line, pass->steps[s]);
            notify(out, "%s", line);
        }
        notify(out, "  write %%%d to %s%s", pass->result->index, pass->sink.store->label,
               pass->mirrored ? ", mirrored" : "");
        for (const struct side_output *side = pass->sides; side < pass->sides + pass->side_count;
             side++)
            notify(out, "  write %%%d to %s", side->step->index, side->sink.store->label);
        peaks[pass->device == device] = max64(peaks[pass->device == device], workers.bytes);
    }
    notify(out, "memory: %" PRId64 " KiB of %" PRId64 " KiB allowed",
           ceil_div(peaks[0] + peaks[1] + plan->in_memory.size, KIB), memory / KIB);
    if (device->own.tile_bytes)
        notify(out, "resident on the device: %" PRId64 " KiB of %" PRId64 " KiB",
               ceil_div(plan->on_device.size, KIB), device->own.resident_bytes / KIB);
    notify(out, "temporary files: %" PRId64 " KiB", ceil_div(plan->on_disk.size, KIB));
}
