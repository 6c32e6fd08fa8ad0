#include <stdio.h>

#include "checks.h"

TEST(every_dtype_is_created_zeroed_and_reads_back)
{
    static const char *const names[] = {
        "bool", "i4",     "i8",     "i16",    "i32",    "i64", "u1",  "u2",   "u3",
        "u4",   "u6",     "u8",     "u16",    "u32",    "u64", "f16", "bf16", "f32",
        "f64",  "f8e4m3", "f8e5m2", "f8e8m0", "f4e2m1", "nf4", "c64", "c128"};
    static const int bits[] = {8,  4,  8,  16, 32, 64, 1, 2, 3, 4, 6, 8,  16,
                               32, 64, 16, 16, 32, 64, 8, 8, 8, 4, 4, 64, 128};
    for (int i = 0; i < 26; i++) {
        tnsr_dtype dtype;
        succeeds(tnsr_dtype_parse(names[i], &dtype, &error));
        assert_int_equal(dtype, i);
        tnsr_tensor *t = created(dtype, SHAPE(10, 20, 30, 40));
        assert_string_equal(tnsr_dtype_name(tnsr_tensor_dtype(t)), names[i]);
        assert_int_equal(tnsr_dtype_bits(dtype), bits[i]);
        assert_int_equal(tnsr_dtype_size(dtype), bits[i] < 8 ? 0 : bits[i] / 8);
        assert_int_equal(tnsr_dtype_kind(dtype), i == 0   ? TNSR_KIND_BOOL
                                                 : i < 6  ? TNSR_KIND_INT
                                                 : i < 15 ? TNSR_KIND_UINT
                                                 : i < 24 ? TNSR_KIND_FLOAT
                                                          : TNSR_KIND_COMPLEX);
        assert_int_equal(tnsr_tensor_rank(t), 4);
        extents_are(tnsr_tensor_shape(t), SHAPE(10, 20, 30, 40));
        assert_int_equal(tnsr_tensor_count(t), 240000);
        assert_int_equal(tnsr_tensor_nbytes(t), 30000 * bits[i]);
        assert_string_equal(tnsr_tensor_layout(t), "nd");
        assert_string_equal(tnsr_tensor_device(t), "cpu");
        const char *data = tnsr_tensor_data(t);
        assert_true(data && data[0] == 0 &&
                    memcmp(data, data + 1, (size_t)tnsr_tensor_nbytes(t) - 1) == 0);
        tnsr_tensor_free(t);
    }
    assert_int_equal(tnsr_dtype_size((tnsr_dtype)99), 0);
    assert_int_equal(tnsr_dtype_bits((tnsr_dtype)99), 0);
    tnsr_tensor *t;
    is_refused(tnsr_tensor_create(&t, (tnsr_dtype)99, SHAPE(1), &error), "unknown dtype");
    is_refused(tnsr_dtype_parse("f33", &(tnsr_dtype){0}, &error), "unknown dtype");
}

TEST(packed_sizes_round_up_to_whole_groups)
{
    static const int64_t cases[][3] = {{TNSR_U2, 3, 1}, {TNSR_U2, 16, 4},  {TNSR_U2, 17, 5},
                                       {TNSR_U3, 3, 3}, {TNSR_U3, 16, 6},  {TNSR_U3, 17, 9},
                                       {TNSR_U6, 3, 3}, {TNSR_U6, 16, 12}, {TNSR_U6, 17, 15}};
    for (int i = 0; i < 9; i++) {
        tnsr_tensor *t = created((tnsr_dtype)cases[i][0], SHAPE(cases[i][1]));
        assert_int_equal(tnsr_tensor_nbytes(t), cases[i][2]);
        is_refused(tnsr_tensor_byte_strides(t, EXTENTS(0), &error), "no byte strides");
        tnsr_tensor_free(t);
    }
}

static void count_release(void *data, void *user)
{
    assert_non_null(data);
    ++*(int *)user;
}

TEST(wrapping_borrows_or_releases_once)
{
    char data[10];
    int releases = 0;
    tnsr_tensor *t, *region;
    succeeds(tnsr_tensor_wrap(&t, TNSR_U8, SHAPE(2, 5), data, 10, "cpu", NULL, NULL, &error));
    assert_ptr_equal(tnsr_tensor_data(t), data);
    is_refused(tnsr_tensor_set_shape(t, SHAPE(11), &error), "cannot grow");
    succeeds(tnsr_tensor_set_shape(t, SHAPE(3), &error));
    tnsr_tensor_free(t);
    succeeds(tnsr_tensor_wrap(&t, TNSR_U8, SHAPE(10), data, 10, "cpu", count_release, &releases,
                              &error));
    succeeds(tnsr_tensor_region(&region, t, EXTENTS(1), EXTENTS(2), &error));
    tnsr_tensor_free(t);
    assert_int_equal(releases, 0);
    tnsr_tensor_free(region);
    assert_int_equal(releases, 1);
}

TEST(wrapping_at_rank_0_gives_one_element)
{
    float value = 2.5f;
    tnsr_tensor *t;
    succeeds(tnsr_tensor_wrap(&t, TNSR_F32, 0, NULL, &value, 4, "cpu", NULL, NULL, &error));
    assert_int_equal(tnsr_tensor_rank(t), 0);
    assert_int_equal(tnsr_tensor_count(t), 1);
    assert_int_equal(tnsr_tensor_nbytes(t), 4);
    assert_ptr_equal(tnsr_tensor_data(t), &value);
    tnsr_tensor_free(t);
    is_refused(tnsr_tensor_wrap(&t, TNSR_F32, 0, NULL, &value, 3, "cpu", NULL, NULL, &error),
               "buffer has 3");
}

TEST(wrapping_refuses_what_cannot_be_right)
{
    char data[10];
    tnsr_tensor *t;
    is_refused(tnsr_tensor_wrap(&t, TNSR_U8, SHAPE(2), NULL, 10, "cpu", NULL, NULL, &error),
               "data is null");
    is_refused(tnsr_tensor_wrap(&t, TNSR_U8, 1, NULL, data, 10, "cpu", NULL, NULL, &error),
               "shape is null");
    is_refused(
        tnsr_tensor_wrap(&t, TNSR_U8, SHAPE(2, 5, 4294967295), data, 10, "cpu", NULL, NULL, &error),
        "buffer has 10");
    is_refused(tnsr_tensor_wrap(&t, TNSR_U8, SHAPE(4294967296, 4294967296), data, 10, "cpu", NULL,
                                NULL, &error),
               "overflows");
    is_refused(tnsr_tensor_wrap(&t, TNSR_U8, SHAPE(2), data, 10, NULL, NULL, NULL, &error),
               "device is null");
    is_refused(tnsr_tensor_wrap(&t, TNSR_U8, SHAPE(2), data, 10, "npu:0", NULL, NULL, &error),
               "npu:0");
    assert_null(t);
}

TEST(strides_empty_shapes_and_ranks)
{
    int64_t strides[4] = {1, 1, 1, 1}, ones[33];
    tnsr_tensor *t = created(TNSR_F16, SHAPE(2, 3, 4));
    extents_are(tnsr_tensor_strides(t), SHAPE(12, 4, 1));
    succeeds(tnsr_tensor_byte_strides(t, strides, &error));
    extents_are(strides, SHAPE(24, 8, 2));
    tnsr_tensor_free(t);
    t = created(TNSR_F32, SHAPE(0, 0, 0, 0));
    extents_are(tnsr_tensor_strides(t), SHAPE(0, 0, 0, 0));
    succeeds(tnsr_tensor_byte_strides(t, strides, &error));
    extents_are(strides, SHAPE(0, 0, 0, 0));
    assert_true(tnsr_tensor_is_contiguous(t) && tnsr_tensor_data(t));
    tnsr_tensor_free(t);
    t = created(TNSR_F32, 0, NULL);
    assert_int_equal(tnsr_tensor_count(t), 1);
    tnsr_tensor_free(t);
    for (int i = 0; i < 33; i++)
        ones[i] = 1;
    tnsr_tensor_free(created(TNSR_F32, 32, ones));
    is_refused(tnsr_tensor_create(&t, TNSR_F32, 33, ones, &error), "rank 33");
}

TEST(unset_tensors_and_descriptors_have_no_memory)
{
    tnsr_tensor *t;
    succeeds(tnsr_tensor_new(&t, &error));
    assert_true(tnsr_tensor_dtype(t) == TNSR_F32 && !tnsr_tensor_shape(t) && !tnsr_tensor_data(t) &&
                tnsr_tensor_nbytes(t) == 0);
    assert_int_equal(tnsr_tensor_count(t), 0);
    assert_int_equal(tnsr_tensor_rank(t), 0);
    assert_string_equal(tnsr_tensor_device(t), "cpu");
    assert_string_equal(tnsr_tensor_layout(t), "nd");
    tnsr_tensor_free(t);
    succeeds(tnsr_tensor_describe(&t, TNSR_F32, 2, "nc", &error));
    extents_are(tnsr_tensor_shape(t), SHAPE(0, 0));
    succeeds(tnsr_tensor_set_extent(t, 0, 2, &error));
    succeeds(tnsr_tensor_set_extent(t, 1, 3, &error));
    assert_null(tnsr_tensor_data(t));
    extents_are(tnsr_tensor_strides(t), SHAPE(0, 0));
    succeeds(tnsr_tensor_allocate(t, &error));
    extents_are(tnsr_tensor_strides(t), SHAPE(3, 1));
    is_refused(tnsr_tensor_set_extent(t, 0, 9, &error), "already allocated");
    tnsr_tensor_free(t);
}

TEST(layouts_relabel_and_allocate_like)
{
    tnsr_tensor *like, *t = created(TNSR_F32, SHAPE(3, 5, 7));
    succeeds(tnsr_tensor_relabel(t, "ncw", &error));
    succeeds(tnsr_tensor_create_like(&like, t, "nwc", &error));
    extents_are(tnsr_tensor_shape(like), SHAPE(3, 7, 5));
    extents_are(tnsr_tensor_strides(like), SHAPE(35, 5, 1));
    tnsr_tensor_free(like);
    succeeds(tnsr_tensor_set_shape(t, SHAPE(3, 5, 7, 9), &error));
    succeeds(tnsr_tensor_relabel(t, "nhwc", &error));
    succeeds(tnsr_tensor_create_like(&like, t, "nc4hw4", &error));
    extents_are(tnsr_tensor_shape(like), SHAPE(3, 9, 5, 7));
    extents_are(tnsr_tensor_strides(like), SHAPE(420, 35, 7, 1));
    assert_int_equal(tnsr_tensor_nbytes(like), 4 * 3 * 420);
    succeeds(tnsr_tensor_relabel(t, "nd", &error));
    succeeds(tnsr_tensor_reshape(t, SHAPE(15, -1), &error));
    is_refused(tnsr_tensor_relabel(t, "nchw", &error), "rank 4");
    tnsr_tensor_free(like);
    tnsr_tensor_free(t);
}

TEST(set_shape_keeps_the_prefix_and_reshape_the_count)
{
    tnsr_tensor *t = counting(SHAPE(10, 20, 30, 40));
    is_refused(tnsr_tensor_reshape(t, SHAPE(16, 16, 16, 16), &error), "do not fit");
    succeeds(tnsr_tensor_set_shape(t, SHAPE(16, 16, 16, 16), &error));
    assert_true(floats(t)[65535] == 65535);
    succeeds(tnsr_tensor_set_shape(t, SHAPE(300000), &error));
    assert_true(floats(t)[65535] == 65535 && floats(t)[65536] == 0 && floats(t)[299999] == 0);
    tnsr_tensor_free(t);
    t = created(TNSR_U4, SHAPE(2));
    *(uint8_t *)tnsr_tensor_data(t) = 0x75;
    succeeds(tnsr_tensor_set_shape(t, SHAPE(1), &error));
    assert_int_equal(*(uint8_t *)tnsr_tensor_data(t), 5);
    tnsr_tensor_free(t);
}

TEST(clones_are_deep_regions_share_and_names_are_common)
{
    tnsr_tensor *region, *clone, *t = counting(SHAPE(3, 4)), *handle = tnsr_tensor_retain(t);
    succeeds(tnsr_tensor_region(&region, t, EXTENTS(1, 1), EXTENTS(3, 3), &error));
    extents_are(tnsr_tensor_strides(region), SHAPE(4, 1));
    assert_ptr_equal(floats(region), floats(t) + 5);
    assert_false(tnsr_tensor_is_contiguous(region));
    succeeds(tnsr_tensor_clone(&clone, region, &error));
    floats(t)[5] = -1;
    VALUES_ARE(clone, 5, 6, 9, 10);
    is_refused(tnsr_tensor_region(&(tnsr_tensor *){0}, t, EXTENTS(0, 0), EXTENTS(4, 1), &error),
               "outside");
    succeeds(tnsr_tensor_add_name(t, "a", &error));
    succeeds(tnsr_tensor_add_name(handle, "a", &error));
    tnsr_tensor_free(t);
    assert_string_equal(tnsr_tensor_name(handle, 0), "a");
    assert_null(tnsr_tensor_name(handle, 1));
    tnsr_tensor_free(handle);
    tnsr_tensor_free(region);
    tnsr_tensor_free(clone);
}

/* Of an i16 tensor of shape [1, 2, 3] and layout chw. */
static void has_all_properties(const tnsr_tensor *t)
{
    int64_t strides[3];
    assert_int_equal(tnsr_tensor_dtype(t), TNSR_I16);
    assert_int_equal(tnsr_tensor_rank(t), 3);
    extents_are(tnsr_tensor_shape(t), SHAPE(1, 2, 3));
    assert_int_equal(tnsr_tensor_count(t), 6);
    assert_int_equal(tnsr_tensor_nbytes(t), 12);
    extents_are(tnsr_tensor_strides(t), SHAPE(6, 3, 1));
    succeeds(tnsr_tensor_byte_strides(t, strides, &error));
    extents_are(strides, SHAPE(12, 6, 2));
    assert_true(tnsr_tensor_is_contiguous(t) && !tnsr_tensor_is_resident(t));
    assert_string_equal(tnsr_tensor_layout(t), "chw");
    assert_string_equal(tnsr_tensor_device(t), "cpu");
    assert_string_equal(tnsr_tensor_main_name(t), "x");
    assert_string_equal(tnsr_tensor_name(t, 1), "y");
    assert_memory_equal(tnsr_tensor_data(t), ((int16_t[]){1, -2, 3, 4, 5, 6}), 12);
}

TEST(a_wrapped_tensor_and_its_clone_have_all_properties)
{
    int16_t data[] = {1, -2, 3, 4, 5, 6};
    int releases = 0;
    tnsr_tensor *t, *clone;
    is_refused(tnsr_tensor_wrap_layout(&t, TNSR_I16, SHAPE(1, 2, 3), "nchw", data, 12, "cpu",
                                       count_release, &releases, &error),
               "rank 4");
    is_refused(tnsr_tensor_wrap_layout(&t, TNSR_I16, SHAPE(1, 2, 3), "nc4w4", data, 12, "cpu",
                                       count_release, &releases, &error),
               "needs 24 bytes");
    succeeds(tnsr_tensor_wrap_layout(&t, TNSR_I16, SHAPE(1, 2, 3), "chw", data, 12, "cpu",
                                     count_release, &releases, &error));
    succeeds(tnsr_tensor_set_names(t, (const char *[]){"x", "y"}, 2, &error));
    succeeds(tnsr_tensor_clone(&clone, t, &error));
    has_all_properties(t);
    assert_true(tnsr_tensor_data(t) == data && tnsr_tensor_data(clone) != data && releases == 0);
    tnsr_tensor_free(t);
    data[0] = 9;
    has_all_properties(clone);
    tnsr_tensor_free(clone);
    assert_int_equal(releases, 1);
}

TEST(wrapping_takes_packed_bytes)
{
    tnsr_tensor *t, *values;
    succeeds(tnsr_tensor_wrap(&t, TNSR_I4, SHAPE(3), (uint8_t[]){0xf1, 0x07}, 2, "cpu", NULL, NULL,
                              &error));
    succeeds(tnsr_eval(&values, "f32(x)", &(tnsr_operand){"x", t}, 1, NULL, &error));
    VALUES_ARE(values, 1, -1, 7);
    tnsr_tensor_free(values);
    tnsr_tensor_free(t);
}

TEST(names_are_replaced_whole_or_not_at_all)
{
    tnsr_tensor *t = created(TNSR_F32, SHAPE(1));
    assert_null(tnsr_tensor_main_name(t));
    succeeds(tnsr_tensor_set_names(t, (const char *[]){"a", "b", "a"}, 3, &error));
    assert_null(tnsr_tensor_name(t, 2));
    is_refused(tnsr_tensor_set_names(t, (const char *[]){"c", ""}, 2, &error), "empty");
    succeeds(tnsr_tensor_set_names(t, (const char *[]){tnsr_tensor_name(t, 1)}, 1, &error));
    assert_string_equal(tnsr_tensor_main_name(t), "b");
    assert_null(tnsr_tensor_name(t, 1));
    succeeds(tnsr_tensor_set_names(t, NULL, 0, &error));
    assert_null(tnsr_tensor_main_name(t));
    tnsr_tensor_free(t);
}

TEST(values_read_back_after_set_shape_for_every_dtype)
{
    for (tnsr_dtype dtype = 0; tnsr_dtype_name(dtype); dtype++) {
        char option[32];
        tnsr_tensor *t, *want, *got;
        snprintf(option, sizeof option, "dtype=%s", tnsr_dtype_name(dtype));
        /* Each dtype has 1, and all but f8e8m0 have 0. */
        succeeds(tnsr_eval(&t, dtype == TNSR_F8E8M0 ? "1 + arange(35) % 2" : "arange(35) % 3 == 0",
                           NULL, 0, (const char *[]){option, NULL}, &error));
        succeeds(tnsr_eval(&want, "f32(real(x))[:13]", &(tnsr_operand){"x", t}, 1, NULL, &error));
        assert_true(floats(want)[0] == 1 && floats(want)[1] != 1);
        for (int64_t rows = 13; rows < 1000; rows *= 9) {
            succeeds(tnsr_tensor_set_shape(t, SHAPE(rows, 1), &error));
            succeeds(tnsr_eval(&got, "f32(real(x))", &(tnsr_operand){"x", t}, 1, NULL, &error));
            extents_are(tnsr_tensor_shape(got), SHAPE(rows, 1));
            assert_memory_equal(floats(got), floats(want), 13 * sizeof(float));
            tnsr_tensor_free(got);
        }
        tnsr_tensor_free(want);
        tnsr_tensor_free(t);
    }
}

TEST(descriptors_of_rank_3_and_4_are_models)
{
    tnsr_tensor *t, *like;
    succeeds(tnsr_tensor_describe(&t, TNSR_I16, 3, "ncw", &error));
    extents_are(tnsr_tensor_shape(t), SHAPE(0, 0, 0));
    for (int axis = 0; axis < 3; axis++)
        succeeds(tnsr_tensor_set_extent(t, axis, 3 + 2 * axis, &error));
    assert_true(tnsr_tensor_dtype(t) == TNSR_I16 && tnsr_tensor_nbytes(t) == 210);
    succeeds(tnsr_tensor_create_like(&like, t, "nwc", &error));
    extents_are(tnsr_tensor_shape(like), SHAPE(3, 7, 5));
    extents_are(tnsr_tensor_strides(like), SHAPE(35, 5, 1));
    assert_true(tnsr_tensor_dtype(like) == TNSR_I16 && tnsr_tensor_data(like) &&
                !tnsr_tensor_data(t));
    tnsr_tensor_free(like);
    tnsr_tensor_free(t);

    is_refused(tnsr_tensor_describe_shape(&t, TNSR_F32, SHAPE(3, 5), "nhwc", &error), "rank 4");
    succeeds(tnsr_tensor_describe_shape(&t, TNSR_F32, SHAPE(3, 5, 7, 9), "nhwc", &error));
    assert_true(tnsr_tensor_rank(t) == 4 && tnsr_tensor_count(t) == 945 && !tnsr_tensor_data(t));
    extents_are(tnsr_tensor_strides(t), SHAPE(0, 0, 0, 0));
    succeeds(tnsr_tensor_create_like(&like, t, NULL, &error));
    assert_string_equal(tnsr_tensor_layout(like), "nhwc");
    extents_are(tnsr_tensor_strides(like), SHAPE(315, 63, 9, 1));
    tnsr_tensor_free(like);
    tnsr_tensor_free(t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_dtype_is_created_zeroed_and_reads_back),
        cmocka_unit_test(packed_sizes_round_up_to_whole_groups),
        cmocka_unit_test(wrapping_borrows_or_releases_once),
        cmocka_unit_test(wrapping_at_rank_0_gives_one_element),
        cmocka_unit_test(wrapping_refuses_what_cannot_be_right),
        cmocka_unit_test(strides_empty_shapes_and_ranks),
        cmocka_unit_test(unset_tensors_and_descriptors_have_no_memory),
        cmocka_unit_test(layouts_relabel_and_allocate_like),
        cmocka_unit_test(set_shape_keeps_the_prefix_and_reshape_the_count),
        cmocka_unit_test(clones_are_deep_regions_share_and_names_are_common),
        cmocka_unit_test(a_wrapped_tensor_and_its_clone_have_all_properties),
        cmocka_unit_test(wrapping_takes_packed_bytes),
        cmocka_unit_test(names_are_replaced_whole_or_not_at_all),
        cmocka_unit_test(values_read_back_after_set_shape_for_every_dtype),
        cmocka_unit_test(descriptors_of_rank_3_and_4_are_models)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
