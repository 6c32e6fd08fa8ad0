/* Loading, saving and evaluating, also when allocations fail. */
#include <unistd.h>

#include "checks.h"

static char folder[] = "/tmp/tnsr-work-XXXXXX";
static long allocations_left = -1;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap sets these names. */
#define FAILING(name, parameters, arguments)                                                      \
    void *__real_##name parameters;                                                               \
    void *__wrap_##name parameters                                                                \
    {                                                                                             \
        return allocations_left >= 0 && allocations_left-- == 0 ? NULL : __real_##name arguments; \
    }

FAILING(malloc, (size_t size), (size))
FAILING(calloc, (size_t count, size_t size), (count, size))
FAILING(realloc, (void *memory, size_t size), (memory, size))
/* NOLINTEND(bugprone-reserved-identifier) */

TEST(saving_and_loading_keep_dtype_layout_and_names)
{
    tnsr_tensor *loaded, *blocked, *t = created(TNSR_U4, SHAPE(1, 5));
    succeeds(tnsr_tensor_relabel(t, "nc", &error));
    succeeds(tnsr_tensor_create_like(&blocked, t, "nc4", &error));
    memcpy(tnsr_tensor_data(blocked), (uint8_t[]){0x21, 0x43, 0x05, 0}, 4);
    succeeds(tnsr_tensor_add_name(blocked, "a", &error));
    succeeds(tnsr_tensor_add_name(blocked, "b", &error));
    succeeds(tnsr_save(blocked, "m.h5", NULL, &error));
    is_refused(tnsr_save(blocked, "m.h5", (const char *[]){"no-clobber", NULL}, &error), "exists");
    succeeds(tnsr_load(&loaded, "m.h5:b", NULL, &error));
    assert_string_equal(tnsr_tensor_layout(loaded), "nc4");
    assert_string_equal(tnsr_tensor_name(loaded, 1), "/a");
    extents_are(tnsr_tensor_shape(loaded), SHAPE(1, 5));
    assert_memory_equal(tnsr_tensor_data(loaded), tnsr_tensor_data(blocked), 4);
    tnsr_tensor_free(loaded);
    is_refused(tnsr_load(&loaded, "m.h5:c", NULL, &error), "no tensor named");
    is_refused(tnsr_load(&loaded, "m.h5", (const char *[]){"dtpye=f32", NULL}, &error), "dtpye");
    assert_int_equal(tnsr_load(&loaded, "absent.npy", NULL, NULL), TNSR_ERROR_DATA);
    assert_int_equal(unlink("m.h5"), 0);
    tnsr_tensor_free(blocked);
    tnsr_tensor_free(t);
}

TEST(expressions_mix_memory_and_files)
{
    tnsr_tensor *region, *result, *t = counting(SHAPE(2, 3));
    succeeds(tnsr_tensor_region(&region, t, EXTENTS(0, 1), EXTENTS(2, 3), &error));
    succeeds(tnsr_eval_save("w.npy", "x * 10", &(tnsr_operand){"x", t}, 1,
                            (const char *[]){"dtype=u8", NULL}, &error));
    const tnsr_operand operands[] = {{"r", region}, {"w", NULL, "w.npy[:,0]"}};
    for (int i = 0; i < 2; i++) {
        succeeds(tnsr_eval(&result, "r.T + w", operands, 2,
                           (const char *[]){i ? "device=vulkan" : "device=cpu", NULL}, &error));
        VALUES_ARE(result, 1, 34, 2, 35);
        tnsr_tensor_free(result);
    }
    is_refused(tnsr_eval(&result, "r +", operands, 2, NULL, &error), "expected a value");
    assert_int_equal(unlink("w.npy"), 0);
    tnsr_tensor_free(region);
    tnsr_tensor_free(t);
}

TEST(each_failed_allocation_is_an_error)
{
    const char *const options[] = {"threads=1", "mem=4K", NULL};
    tnsr_tensor *t = counting(SHAPE(2, 3));
    long failures = 0;
    succeeds(tnsr_save(t, "x.csv", NULL, &error));
    for (long at = 0, unused = -1; unused < 0; at++) {
        tnsr_tensor *result;
        allocations_left = at;
        const tnsr_status status =
            tnsr_eval(&result, "f32(x.T - max(y, 1) + [1, 2])",
                      (tnsr_operand[]){{"x", t}, {"y", NULL, "x.csv"}}, 2, options, &error);
        unused = allocations_left;
        allocations_left = -1;
        if (status == TNSR_OK)
            VALUES_ARE(result, -1, 0, 0, 1, 1, 2);
        else
            is_refused(status, "out of memory");
        failures += status != TNSR_OK;
        tnsr_tensor_free(result);
    }
    assert_true(failures > 10);
    assert_int_equal(unlink("x.csv"), 0);
    tnsr_tensor_free(t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(saving_and_loading_keep_dtype_layout_and_names),
        cmocka_unit_test(expressions_mix_memory_and_files),
        cmocka_unit_test(each_failed_allocation_is_an_error)};
    if (!mkdtemp(folder) || chdir(folder) != 0)
        return 1;
    const int failed = cmocka_run_group_tests(tests, NULL, NULL);
    return failed || rmdir(folder) != 0;
}
