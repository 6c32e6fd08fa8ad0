/* tnsr convert: its arguments and options. jobs/conversion.c does the work. */
#include "command.h"
#include "formats/formats.h"
#include "jobs/conversion.h"

static tnsr_status refuse_several(struct session *session, struct words arguments,
                                  const struct format *format)
{
    error_set(session->error, TNSR_ERROR_USAGE,
              "convert: there are %d inputs, but %s holds one tensor", arguments.count,
              format->title);
    /* `convert a.npy b.h5` most likely meant its last word as the output. */
    if (!session->settings->output && arguments.count == 2)
        error_hint(session->error, "the output goes after -o: tnsr convert %s -o %s",
                   arguments.items[0], arguments.items[1]);
    else
        error_hint(session->error, "write %s, or join them with tnsr concat",
                   formats_written(true).text);
    return TNSR_ERROR_USAGE;
}

static tnsr_status run(struct session *session, const void *own, struct words arguments)
{
    const struct target *target = session_target(session);
    (void)own;
    TRY(target_check(session));
    if (arguments.count > 1 && !target->format->can.takes_collections &&
        (!target->format->is_container || target->is_patch))
        return refuse_several(session, arguments, target->format);
    tnsr_operand *inputs = ARENA_NEW(&session->arena, tnsr_operand, arguments.count);
    TRY_ALLOC(inputs, session->error);
    for (int i = 0; i < arguments.count; i++)
        TRY(operand_split_name(session, arguments.items[i], &inputs[i].name, &inputs[i].ref));
    return conversion_save(session, inputs, arguments.count);
}

const struct command command_convert = {
    .name = "convert",
    .summary = "change the format or dtype of tensors",
    .usage = "convert [NAME=]REF... [-o REF]",
    .usual =
        "--output --to --dtype --compress --chunks --quantize --lora --include --exclude --rename",
    .examples = "tnsr convert x.npy -o x.h5 --compress zstd\n"
                "tnsr convert model.npz --dtype bf16 -o model.safetensors\n"
                "tnsr convert ckpt/ --dtype f16 --exclude '*norm*' --keep-rest -o small/",
    .fewest = 1,
    .most = -1,
    .shared = {adapter_options, choosing_options, shard_options, writing_options, reading_options},
    .run = run,
};
