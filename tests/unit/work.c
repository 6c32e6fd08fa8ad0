/* Loading, saving, evaluating and comparing, also when cancelled and when allocations fail. */
#include <ftw.h>
#include <pthread.h>
#include <stdio.h>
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

TEST(a_dictionary_gives_several_results)
{
    tnsr_tensor **results, *one, *t = counting(SHAPE(2, 3));
    const tnsr_operand x = {"x", t};
    const char *several = "s = sum(x, 1); {'sum': s, 'codes': u4(x), 'at': argmax(s), 'same': s}";
    succeeds(tnsr_eval_all(&results, several, &x, 1, (const char *[]){"dtype=f32", NULL}, &error));
    assert_string_equal(tnsr_tensor_main_name(results[1]), "codes");
    VALUES_ARE(results[0], 3, 12);
    assert_memory_equal(tnsr_tensor_data(results[1]), "\x10\x32\x54", 3);
    assert_true(tnsr_tensor_dtype(results[2]) == TNSR_I64 &&
                *(int64_t *)tnsr_tensor_data(results[2]) == 1);
    VALUES_ARE(results[3], 3, 12);
    assert_null(results[4]);
    tnsr_tensor_free_all(results);
    succeeds(tnsr_eval_all(&results, "x[0]", &x, 1, NULL, &error));
    assert_true(!tnsr_tensor_main_name(results[0]) && !results[1]);
    tnsr_tensor_free_all(results);
    is_refused(tnsr_eval_all(&results, "{'a': x, 'b': u1(x)}", &x, 1, NULL, &error),
               "does not fit");
    assert_null(results);
    is_refused(tnsr_eval(&one, several, &x, 1, NULL, &error), "dictionary");
    succeeds(tnsr_eval_save("d.npz", several, &x, 1, NULL, &error));
    succeeds(tnsr_load(&one, "d.npz:same", NULL, &error));
    VALUES_ARE(one, 3, 12);
    assert_int_equal(unlink("d.npz"), 0);
    tnsr_tensor_free(one);
    tnsr_tensor_free(t);
}

TEST(several_tensors_need_names_that_differ)
{
    tnsr_tensor *t = counting(SHAPE(2));
    is_refused(tnsr_save_all((tnsr_operand[]){{"a", t}, {NULL, t}}, 2, "m.npz", NULL, &error),
               "needs a name");
    is_refused(tnsr_save_all((tnsr_operand[]){{"a", t}, {"a", t}}, 2, "m.npz", NULL, &error),
               "two tensors");
    is_refused(tnsr_save_all((tnsr_operand[]){{"a", t}, {"b", t}}, 2, "m.npy", NULL, &error),
               "holds one");
    is_refused(tnsr_save_all((tnsr_operand[]){{"a", t}, {"b"}}, 2, "m.npz", NULL, &error),
               "operand 1");
    tnsr_tensor_free(t);
}

struct hearing {
    char warning[1024];
    int calls, last_call;
    double fraction;
    bool has_fallen;
};

static void hear_warning(void *user, const char *message)
{
    snprintf(((struct hearing *)user)->warning, sizeof((struct hearing *)user)->warning, "%s",
             message);
}

static bool hear_progress(void *user, double fraction, int64_t bytes)
{
    struct hearing *hearing = user;
    hearing->has_fallen |= fraction < hearing->fraction || bytes < 0;
    hearing->fraction = fraction;
    return ++hearing->calls != hearing->last_call;
}

static void *save_unheard(void *status)
{
    *(tnsr_status *)status = tnsr_eval_save("x.npy", "arange(3) / 2", NULL, 0, NULL, NULL);
    return NULL;
}

TEST(callbacks_hear_their_own_threads_work)
{
    struct hearing hearing = {0};
    tnsr_status status;
    pthread_t other;
    tnsr_set_callbacks(&(tnsr_callbacks){hear_warning, hear_progress, &hearing});
    assert_true(pthread_create(&other, NULL, save_unheard, &status) == 0 &&
                pthread_join(other, NULL) == 0);
    assert_true(status == TNSR_OK && hearing.calls == 0);
    succeeds(
        tnsr_eval_save("x.npy", "x > 0", &(tnsr_operand){"x", .ref = "x.npy"}, 1, NULL, &error));
    assert_memory_equal(hearing.warning, "x.npy: it was f", 15);
    assert_true(hearing.fraction == 1);
    tnsr_set_callbacks(NULL);
    hearing.calls = 0;
    save_unheard(&status);
    assert_int_equal(hearing.calls, 0);
    assert_int_equal(unlink("x.npy"), 0);
}

static int remove_path(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

/* The folder must be empty at the end, so no output and no temporary file may stay. */
TEST(progress_can_cancel_at_any_call)
{
    static const char *const jobs[][2] = {{"c.npy", "cumsum(x)"},
                                          {"c.h5", "sort(-x)"},
                                          {"c.npz", "{'a': x / sum(x), 'b': x[x > 9]}"},
                                          {"c.zarr", "x * 2"}};
    const char *const options[] = {"mem=64K", "threads=3", NULL};
    tnsr_tensor *t = counting(SHAPE(50000));
    for (int job = 0; job < 4; job++) {
        struct hearing hearing = {0};
        tnsr_tensor **results;
        tnsr_set_callbacks(&(tnsr_callbacks){NULL, hear_progress, &hearing});
        succeeds(
            tnsr_eval_all(&results, jobs[job][1], &(tnsr_operand){"x", t}, 1, options, &error));
        tnsr_tensor_free_all(results);
        assert_true(hearing.calls > 3 && !hearing.has_fallen && hearing.fraction > 0.999);
        tnsr_status status = TNSR_CANCELLED;
        for (int last = 1; last < 1000 && status == TNSR_CANCELLED; last += 1 + last / 4) {
            assert_int_not_equal(access(jobs[job][0], F_OK), 0);
            hearing = (struct hearing){.last_call = last};
            status = tnsr_eval_save(jobs[job][0], jobs[job][1], &(tnsr_operand){"x", t}, 1, options,
                                    &error);
            assert_int_equal(status, hearing.calls == last ? TNSR_CANCELLED : TNSR_OK);
        }
        assert_int_equal(nftw(jobs[job][0], remove_path, 8, FTW_DEPTH), 0);
    }
    tnsr_set_callbacks(NULL);
    tnsr_tensor_free(t);
}

/* Saves, lists, loads, evaluates and compares. */
static tnsr_status use_a_container(tnsr_tensor *t, bool *is_right)
{
    const char *const options[] = {"threads=1", NULL};
    tnsr_container *container = NULL;
    tnsr_tensor *loaded = NULL, **results = NULL;
    tnsr_report *report = NULL;
    tnsr_status status =
        tnsr_save_all((tnsr_operand[]){{"a", t}, {"b", t}}, 2, "m.safetensors", options, &error);
    if (status == TNSR_OK)
        status = tnsr_container_open(&container, "m.safetensors", options, &error);
    if (status == TNSR_OK)
        status =
            tnsr_container_load(&loaded, container, tnsr_container_find(container, "b"), &error);
    tnsr_container_free(container);
    if (status == TNSR_OK)
        status = tnsr_eval_all(&results, "{'p': x, 'q': x + (x == 4)}",
                               &(tnsr_operand){"x", loaded}, 1, options, &error);
    if (status == TNSR_OK)
        status = tnsr_diff(&report, &(tnsr_operand){.tensor = results[1]},
                           &(tnsr_operand){.ref = "m.safetensors:a"}, options, &error);
    *is_right =
        report && report->pairs[0]->mismatches == 1 && report->pairs[0]->first.index[1] == 1;
    tnsr_report_free(report);
    tnsr_tensor_free_all(results);
    tnsr_tensor_free(loaded);
    return status;
}

TEST(containers_and_reports_survive_each_failed_allocation)
{
    tnsr_tensor *t = counting(SHAPE(2, 3));
    long failures = 0;
    for (long at = 0, unused = -1; unused < 0; at++) {
        bool is_right;
        allocations_left = at;
        const tnsr_status status = use_a_container(t, &is_right);
        unused = allocations_left;
        allocations_left = -1;
        if (status == TNSR_OK)
            assert_true(is_right);
        else
            is_refused(status, "memory");
        failures += status != TNSR_OK;
        unlink("m.safetensors");
    }
    assert_true(failures > 10);
    tnsr_tensor_free(t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(saving_and_loading_keep_dtype_layout_and_names),
        cmocka_unit_test(expressions_mix_memory_and_files),
        cmocka_unit_test(each_failed_allocation_is_an_error),
        cmocka_unit_test(a_dictionary_gives_several_results),
        cmocka_unit_test(several_tensors_need_names_that_differ),
        cmocka_unit_test(callbacks_hear_their_own_threads_work),
        cmocka_unit_test(progress_can_cancel_at_any_call),
        cmocka_unit_test(containers_and_reports_survive_each_failed_allocation)};
    if (!mkdtemp(folder) || chdir(folder) != 0)
        return 1;
    const int failed = cmocka_run_group_tests(tests, NULL, NULL);
    return failed || rmdir(folder) != 0;
}
