/* Who frees what, and what DLPack cannot say. NumPy and PyTorch judge the values elsewhere. */
#include <dlpack/dlpack.h>

#include "checks.h"

static void count_deletion(DLManagedTensor *managed)
{
    ++*(int *)managed->manager_ctx;
}

TEST(a_loan_outlives_its_handle_and_the_other_way_round)
{
    DLManagedTensor *early, *late;
    tnsr_tensor *region, *t = counting(SHAPE(3, 4));
    succeeds(tnsr_tensor_region(&region, t, EXTENTS(1, 1), EXTENTS(3, 3), &error));
    succeeds(tnsr_tensor_to_dlpack(&early, t, &error));
    succeeds(tnsr_tensor_to_dlpack(&late, region, &error));
    assert_ptr_equal(early->dl_tensor.data, floats(t));
    early->deleter(early);
    tnsr_tensor_free(region);
    succeeds(tnsr_tensor_set_shape(t, SHAPE(1000), &error));
    tnsr_tensor_free(t);
    extents_are(late->dl_tensor.shape, SHAPE(2, 2));
    extents_are(late->dl_tensor.strides, SHAPE(4, 1));
    assert_true(((float *)late->dl_tensor.data)[5] == 10);
    late->deleter(late);
}

TEST(every_dtype_comes_back_or_is_refused_by_name)
{
    for (tnsr_dtype dtype = 0; tnsr_dtype_name(dtype); dtype++) {
        DLManagedTensor *managed;
        tnsr_tensor *back, *t = created(dtype, SHAPE(3, 5));
        const tnsr_status status = tnsr_tensor_to_dlpack(&managed, t, &error);
        if (dtype == TNSR_U1 || dtype == TNSR_U3 || dtype == TNSR_U6 || dtype == TNSR_NF4) {
            is_refused(status, tnsr_dtype_name(dtype));
            assert_null(managed);
        } else {
            succeeds(tnsr_tensor_from_dlpack(&back, managed, &error));
            assert_true(tnsr_tensor_dtype(back) == dtype &&
                        tnsr_tensor_data(back) == tnsr_tensor_data(t));
            tnsr_tensor_free(back);
        }
        tnsr_tensor_free(t);
    }
}

TEST(a_blocked_tensor_goes_as_its_stored_array)
{
    DLManagedTensor *managed;
    tnsr_tensor *t;
    succeeds(tnsr_tensor_describe_shape(&t, TNSR_F32, SHAPE(2, 5, 3), "nc4w4", &error));
    is_refused(tnsr_tensor_to_dlpack(&managed, t, &error), "no host data");
    succeeds(tnsr_tensor_allocate(t, &error));
    succeeds(tnsr_tensor_to_dlpack(&managed, t, &error));
    assert_int_equal(managed->dl_tensor.ndim, 4);
    extents_are(managed->dl_tensor.shape, SHAPE(2, 2, 3, 4));
    extents_are(managed->dl_tensor.strides, SHAPE(24, 12, 4, 1));
    managed->deleter(managed);
    tnsr_tensor_free(t);
}

TEST(ownership_passes_only_on_success)
{
    float values[] = {0, 1, 2, 3, 4, 5};
    int deletions = 0;
    tnsr_tensor *t, *sum;
    const DLManagedTensor good = {
        {values, {kDLCPU}, 2, {kDLFloat, 32, 1}, EXTENTS(2, 2), EXTENTS(-1, 3), 8},
        &deletions,
        count_deletion};
    DLManagedTensor managed;
#define IS_REFUSED_WITH(change, fragment)      \
    (managed = good, managed.dl_tensor.change, \
     is_refused(tnsr_tensor_from_dlpack(&t, &managed, &error), fragment), assert_null(t))
    IS_REFUSED_WITH(device.device_type = kDLCUDA, "device of type 2");
    IS_REFUSED_WITH(dtype.lanes = 4, "4 lanes");
    IS_REFUSED_WITH(dtype.bits = 8, "8 bits");
    IS_REFUSED_WITH(dtype = ((DLDataType){kDLUInt, 4, 1}), "must be contiguous");
    IS_REFUSED_WITH(ndim = 33, "rank 33");
    IS_REFUSED_WITH(shape = EXTENTS(2, -2), "negative");
    IS_REFUSED_WITH(strides = EXTENTS(INT64_MIN, 1), "further than any memory");
    IS_REFUSED_WITH(data = NULL, "data is null");
    managed = good;
    succeeds(tnsr_tensor_from_dlpack(&t, &managed, &error));
    is_refused(tnsr_tensor_reshape(t, SHAPE(4), &error), "gaps");
    succeeds(tnsr_eval(&sum, "x + 1", &(tnsr_operand){"x", t}, 1, NULL, &error));
    VALUES_ARE(sum, 3, 6, 2, 5);
    assert_int_equal(deletions, 0);
    tnsr_tensor_free(t);
    tnsr_tensor_free(sum);
    assert_int_equal(deletions, 1);
    managed.dl_tensor.strides = NULL;
    managed.deleter = NULL;
    succeeds(tnsr_tensor_from_dlpack(&t, &managed, &error));
    succeeds(tnsr_tensor_reshape(t, SHAPE(4), &error));
    VALUES_ARE(t, 2, 3, 4, 5);
    tnsr_tensor_free(t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loan_outlives_its_handle_and_the_other_way_round),
        cmocka_unit_test(every_dtype_comes_back_or_is_refused_by_name),
        cmocka_unit_test(a_blocked_tensor_goes_as_its_stored_array),
        cmocka_unit_test(ownership_passes_only_on_success)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
