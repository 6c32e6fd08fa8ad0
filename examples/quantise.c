/* Quantises a matrix to i8 with a scale for each row, saves the two, and says what was lost.
 * Ctrl-C cancels it, and leaves no output.
 *
 *     cc quantise.c $(pkg-config --cflags --libs tnsr) -o quantise
 *     ./quantise w.npy q.safetensors
 */
#include <signal.h>
#include <stdio.h>
#include <tnsr.h>

static _Atomic bool is_interrupted;

static void interrupt(int number)
{
    is_interrupted = number == SIGINT;
}

static void warn(void *program, const char *message)
{
    fprintf(stderr, "%s: %s\n", (const char *)program, message);
}

static bool goes_on(void *program, double fraction, int64_t bytes)
{
    (void)program, (void)fraction, (void)bytes;
    return !is_interrupted;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: quantise REF OUTPUT\n", stderr);
        return TNSR_ERROR_USAGE;
    }
    const tnsr_operand weight = {"w", .ref = argv[1]};
    tnsr_tensor **results = NULL;
    tnsr_report *report = NULL;
    tnsr_error error;
    signal(SIGINT, interrupt);
    tnsr_set_callbacks(&(tnsr_callbacks){warn, goes_on, "quantise"});

    tnsr_status status =
        tnsr_eval_all(&results,
                      "s = max(abs(f32(w)), -1, true) / 127 + 1e-30; q = i8(round(w / s));"
                      "{'weight': q, 'scale': s, 'restored': q * s}",
                      &weight, 1, NULL, &error);
    if (status == TNSR_OK)
        status = tnsr_diff(&report, &(tnsr_operand){.tensor = results[2]}, &weight, NULL, &error);
    if (status == TNSR_OK)
        status = tnsr_save_all((tnsr_operand[]){{.tensor = results[0]}, {.tensor = results[1]}}, 2,
                               argv[2], NULL, &error);
    if (status == TNSR_OK)
        printf("off by at most %.3g\n", report->pairs[0]->max_abs);
    else
        warn("quantise", error.message);
    tnsr_report_free(report);
    tnsr_tensor_free_all(results);
    return (int)status;
}
