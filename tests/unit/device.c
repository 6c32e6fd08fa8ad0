/* Contexts and sequences, on a Vulkan device. */
#include <stdio.h>

#include "checks.h"

static tnsr_context *opened(void)
{
    tnsr_context *context;
    succeeds(tnsr_context_create(&context, "vulkan", &error));
    return context;
}

TEST(uploads_are_resident_and_download_unchanged)
{
    tnsr_context *context = opened();
    tnsr_tensor *tensors[] = {counting(SHAPE(3)), counting(SHAPE(2)), created(TNSR_U8, SHAPE(5))};
    memset(tnsr_tensor_data(tensors[2]), 7, 5);
    succeeds(tnsr_context_upload(context, tensors, 2, &error));
    succeeds(tnsr_context_upload(context, tensors + 2, 1, &error));
    for (int i = 0; i < 3; i++) {
        assert_true(tnsr_tensor_is_resident(tensors[i]));
        assert_memory_equal(tnsr_tensor_device(tensors[i]), "vulkan:", 7);
        memset(tnsr_tensor_data(tensors[i]), 0xff, (size_t)tnsr_tensor_nbytes(tensors[i]));
    }
    succeeds(tnsr_context_download(context, tensors, 3, &error));
    VALUES_ARE(tensors[0], 0, 1, 2);
    VALUES_ARE(tensors[1], 0, 1);
    assert_memory_equal(tnsr_tensor_data(tensors[2]), "\7\7\7\7\7", 5);
    for (int i = 0; i < 3; i++)
        tnsr_tensor_free(tensors[i]);
    tnsr_context_free(context);
}

TEST(tensors_outlive_their_device_copy_and_their_context)
{
    tnsr_context *context = opened();
    tnsr_tensor *t = counting(SHAPE(3));
    succeeds(tnsr_context_upload(context, &t, 1, &error));
    assert_true(tnsr_tensor_is_resident(t));
    for (int again = 0; again < 2; again++) {
        tnsr_tensor_release_device(t);
        assert_false(tnsr_tensor_is_resident(t));
        assert_string_equal(tnsr_tensor_device(t), "cpu");
        VALUES_ARE(t, 0, 1, 2);
    }
    is_refused(tnsr_context_download(context, &t, 1, &error), "not resident");
    succeeds(tnsr_context_upload(context, &t, 1, &error));
    tnsr_context_free(context);
    assert_false(tnsr_tensor_is_resident(t));
    assert_string_equal(tnsr_tensor_device(t), "cpu");
    VALUES_ARE(t, 0, 1, 2);
    tnsr_tensor_free(t);
}

TEST(empty_and_device_only_tensors)
{
    tnsr_context *context = opened();
    tnsr_tensor *t = created(TNSR_F32, SHAPE(2, 0));
    is_refused(tnsr_context_upload(context, &t, 1, &error), "zero-sized");
    is_refused(tnsr_context_create(&(tnsr_context *){0}, "npu:0", &error), "npu:0");
    tnsr_tensor_free(t);
    succeeds(tnsr_tensor_create_on_device(&t, context, TNSR_F32, SHAPE(2), &error));
    assert_true(!tnsr_tensor_data(t) && tnsr_tensor_is_resident(t) && tnsr_tensor_count(t) == 2);
    succeeds(tnsr_context_download(context, &t, 1, &error));
    VALUES_ARE(t, 0, 0);
    tnsr_tensor_free(t);
    tnsr_context_free(context);
}

static tnsr_shader example_shader(const float *scale)
{
    static char code[8192], path[4096];
    snprintf(path, sizeof path, "%s/axpy.spv", getenv("TNSR_BUILD"));
    FILE *file = fopen(path, "rb");
    if (!file)
        abort();
    const size_t bytes = fread(code, 1, sizeof code, file);
    fclose(file);
    return (tnsr_shader){code, bytes, .push = scale, sizeof *scale};
}

TEST(a_sequence_runs_many_times_and_is_freed_in_any_order)
{
    tnsr_context *context = opened();
    tnsr_tensor *x = counting(SHAPE(3)), *sum;
    tnsr_sequence *sequence;
    const tnsr_shader shader = example_shader(&(float){10});
    succeeds(tnsr_tensor_create_on_device(&sum, context, TNSR_F32, SHAPE(3), &error));
    succeeds(tnsr_sequence_create(&sequence, context, &error));
    succeeds(tnsr_sequence_upload(sequence, &x, 1, &error));
    is_refused(tnsr_sequence_dispatch(sequence, &shader, &x, 1, &error), "binding");
    succeeds(tnsr_sequence_dispatch(sequence, &shader, (tnsr_tensor *[]){x, sum, sum}, 3, &error));
    succeeds(tnsr_sequence_download(sequence, &sum, 1, &error));
    succeeds(tnsr_sequence_run(sequence, &error));
    VALUES_ARE(sum, 0, 10, 20);
    assert_true(tnsr_sequence_seconds(sequence, 1) >= 0 && tnsr_sequence_seconds(sequence, 3) < 0);
    floats(x)[0] = 5;
    succeeds(tnsr_sequence_start(sequence, &error));
    is_refused(tnsr_sequence_start(sequence, &error), "running");
    succeeds(tnsr_sequence_wait(sequence, &error));
    VALUES_ARE(sum, 50, 20, 40);
    succeeds(tnsr_sequence_start(sequence, &error));
    tnsr_tensor_free(x);
    tnsr_context_free(context);
    is_refused(tnsr_sequence_run(sequence, &error), "freed");
    tnsr_sequence_free(sequence);
    tnsr_tensor_free(sum);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(uploads_are_resident_and_download_unchanged),
        cmocka_unit_test(tensors_outlive_their_device_copy_and_their_context),
        cmocka_unit_test(empty_and_device_only_tensors),
        cmocka_unit_test(a_sequence_runs_many_times_and_is_freed_in_any_order)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
