/* tnsr run-op --shader, on the sequences of tnsr.h. */
#include <stdlib.h>

#include "command.h"
#include "expr/cast.h"
#include "expr/parse.h"
#include "output/memory.h"
#include "vulkan/vulkan.h"

enum { MAX_PUSH_BYTES = 256, MAX_SHADER_BYTES = 64 << 20 };

/* Reads "f32:2.5" into the bits of that dtype. */
static tnsr_status parse_typed_value(struct session *session, const char *flag, char *text,
                                     uint64_t *bits, int *size)
{
    char *colon = strchr(text, ':');
    tnsr_dtype dtype;
    if (!colon)
        return fail_usage(session->error,
                          "%s: '%s' is not of the form DTYPE:VALUE, such as f32:2.5", flag, text);
    *colon = '\0';
    TRY(tnsr_dtype_parse(text, &dtype, session->error));
    *size = dtype == TNSR_BOOL ? 4 : dtype_size(dtype);
    const struct node *value =
        cast_to_dtype(&session->graph, parse_formula(&session->graph, colon + 1, NULL, 0), dtype);
    if (*size < 4 || dtype_is_complex(dtype) || !value || value->kind != NODE_CONSTANT ||
        value->rank != 0)
        return fail_usage(session->error,
                          "%s: '%s:%s' is not a bool, or a 32- or 64-bit number of that dtype",
                          flag, text, colon + 1);
    *bits = 0;
    copy_bytes(bits, value->data, dtype_size(dtype));
    return TNSR_OK;
}

static tnsr_status parse_push(struct session *session, const char *text, tnsr_shader *shader)
{
    char *list = arena_printf(&session->arena, "%s", text), *rest,
         *block = arena_alloc(&session->arena, MAX_PUSH_BYTES, 1);
    TRY_ALLOC(list && block, session->error);
    shader->push = block;
    for (char *item = strtok_r(list, ",", &rest); item; item = strtok_r(NULL, ",", &rest)) {
        uint64_t bits;
        int size;
        TRY(parse_typed_value(session, "--push", item, &bits, &size));
        const int64_t offset = round_up((int64_t)shader->push_bytes, size);
        if (offset + size > MAX_PUSH_BYTES)
            return fail_usage(session->error, "--push: more than %d bytes", MAX_PUSH_BYTES);
        copy_bytes(block + offset, &bits, size);
        shader->push_bytes = (size_t)(offset + size);
    }
    return TNSR_OK;
}

static tnsr_status parse_constants(struct session *session, const char *text,
                                   tnsr_constant **constants, int *count)
{
    char *list = arena_printf(&session->arena, "%s", text), *rest;
    TRY_ALLOC(list, session->error);
    for (char *item = strtok_r(list, ",", &rest); item; item = strtok_r(NULL, ",", &rest)) {
        char *equals = strchr(item, '=');
        int64_t id;
        uint64_t bits;
        int size;
        if (!equals)
            return fail_usage(session->error,
                              "--spec: '%s' is not of the form ID=DTYPE:VALUE, such as 0=u32:64",
                              item);
        *equals = '\0';
        TRY(integer_parse("--spec", item, 0, UINT32_MAX, &id, session->error));
        TRY(parse_typed_value(session, "--spec", equals + 1, &bits, &size));
        TRY_ALLOC(ARENA_GROW(&session->arena, *constants, *count), session->error);
        (*constants)[(*count)++] = (tnsr_constant){(uint32_t)id, (uint32_t)size, bits};
    }
    return TNSR_OK;
}

static tnsr_status take_groups(const struct shape *list, uint32_t groups[3], tnsr_error *error)
{
    for (int i = 0; i < 3; i++) {
        const int64_t count = i < list->rank ? list->dims[i] : 1;
        if (list->rank < 1 || list->rank > 3 || count < 1 || count > UINT32_MAX)
            return fail_usage(error, "--groups: %s is not one to three positive counts",
                              SHAPE_TEXT(list));
        groups[i] = (uint32_t)count;
    }
    return TNSR_OK;
}

static tnsr_status read_shader(struct session *session, const struct shader_flags *flags,
                               tnsr_shader *shader)
{
    struct input *input;
    tnsr_constant *constants = NULL;
    TRY(input_open(&input, &session->arena, flags->path, &session->notifier, session->error));
    TRY(input_make_seekable(input, session->error));
    if (input->size > MAX_SHADER_BYTES || !input_starts_with(input, "\x03\x02\x23\x07", 4))
        return with_hint(fail_data(session->error, "%s: not a SPIR-V module", input->path),
                         session->error, "compile GLSL with: glslangValidator -V K.comp -o K.spv");
    void *code = arena_alloc(&session->arena, input->size, 1);
    TRY_ALLOC(code, session->error);
    TRY(input->bytes.read(&input->bytes, 0, code, input->size, session->error));
    *shader = (tnsr_shader){code, (size_t)input->size};
    for (int i = 0; i < flags->constants.count; i++)
        TRY(parse_constants(session, flags->constants.items[i], &constants,
                            &shader->constant_count));
    shader->constants = constants;
    if (flags->push)
        TRY(parse_push(session, flags->push, shader));
    return flags->groups.is_given
               ? take_groups(&flags->groups.value, shader->groups, session->error)
               : TNSR_OK;
}

static void free_tensor(void *tensor)
{
    tnsr_tensor_free(tensor);
}

static void free_context(void *context)
{
    tnsr_context_free(context);
}

static void free_sequence(void *sequence)
{
    tnsr_sequence_free(sequence);
}

/* The inputs, and then the output. */
static tnsr_status make_tensors(struct session *session, const char *out_spec,
                                const struct words *refs, tnsr_tensor **tensors)
{
    struct spec spec = {0};
    if (out_spec)
        TRY(spec_parse(out_spec, &spec, session->error));
    if (!spec.has_shape || !spec.has_dtype)
        return fail_usage(session->error,
                          "--shader needs the output's shape and dtype, as in --out-spec 1024xf32");
    for (int i = 0; i <= refs->count; i++) {
        struct result input =
            result_of_node(i < refs->count ? source_of_ref(session, refs->items[i], NULL) : NULL);
        input.keeps_dtype = true;
        if (i < refs->count)
            TRY(result_finish(session, &input));
        TRY(i < refs->count ? results_to_tensors(session, &input, 1, &tensors[i])
                            : tnsr_tensor_create(&tensors[i], spec.dtype, spec.shape.rank,
                                                 spec.shape.dims, session->error));
        TRY(arena_defer(&session->arena, free_tensor, tensors[i], session->error));
    }
    return TNSR_OK;
}

static tnsr_status dispatch(struct session *session, const tnsr_shader *shader, int64_t repeats,
                            struct device_choice choice, tnsr_tensor *const *tensors, int count)
{
    tnsr_error *error = session->error;
    tnsr_context *context;
    tnsr_sequence *sequence;
    char device[32] = "vulkan";
    if (choice.kind == DEVICE_CPU && choice.is_given)
        return fail_device(error, "--shader: the CPU device cannot run SPIR-V");
    if (choice.index >= 0)
        text_append(device, sizeof device, ":%d", choice.index);
    TRY(tnsr_context_create(&context, device, error));
    TRY(arena_defer(&session->arena, free_context, context, error));
    if (choice.index < 0)
        vulkan_note_software_context(
            context, &(struct notifier){session->reporter.advise, session->reporter.user});
    TRY(tnsr_context_upload(context, tensors, count, error));
    TRY(tnsr_sequence_create(&sequence, context, error));
    TRY(arena_defer(&session->arena, free_sequence, sequence, error));
    TRY(tnsr_sequence_dispatch(sequence, shader, tensors, count, error));
    for (int64_t run = 1; run <= repeats; run++) {
        TRY(tnsr_sequence_run(sequence, error));
        if (tnsr_sequence_seconds(sequence, 0) >= 0)
            notify_verbose(&session->notifier, "dispatch %lld: %.4f ms by the device's timestamps",
                           (long long)run, 1e3 * tnsr_sequence_seconds(sequence, 0));
    }
    return tnsr_context_download(context, tensors + count - 1, 1, error);
}

struct shader_job {
    const struct shader_flags *flags;
    struct words refs;
    struct device_choice device;
};

static tnsr_status load_run_and_save(struct session *session, void *context)
{
    struct shader_job *job = context;
    const struct shader_flags *flags = job->flags;
    tnsr_tensor **tensors = ARENA_NEW(&session->arena, tnsr_tensor *, job->refs.count + 1);
    tnsr_shader shader;
    struct result result;

    TRY_ALLOC(tensors, session->error);
    TRY(read_shader(session, flags, &shader));
    TRY(make_tensors(session, flags->out_spec, &job->refs, tensors));
    TRY(dispatch(session, &shader, max64(flags->repeats.value, 1), job->device, tensors,
                 job->refs.count + 1));
    TRY(result_of_tensor(session, tensors[job->refs.count], &result));
    return save_result(session, result);
}

/* The device is for the shader alone. The CPU reads the inputs and writes the output. */
tnsr_status run_shader(struct session *session, const struct shader_flags *flags, struct words refs)
{
    return session_scope_with(session, session_on_cpu(session), load_run_and_save,
                              &(struct shader_job){flags, refs, session->settings->device});
}
