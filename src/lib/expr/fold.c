/* The table of folds: what each is called, and what state it keeps. */
#include "expr/fold.h"

#include <math.h>

const struct fold_traits fold_table[FOLD_COUNT] = {
    [FOLD_SUM] = {.name = "sum", .state_bytes = 8},
    [FOLD_SMALL_SUM] = {.name = "sum", .state_bytes = 4},
    [FOLD_MEAN] = {.name = "mean", .typing = FOLD_AVERAGES, .state_bytes = 8, .empty = NAN},
    [FOLD_NORM] = {.name = "norm", .typing = FOLD_AVERAGES, .state_bytes = 8},
    [FOLD_PROD] = {.name = "prod", .state_bytes = 8, .empty = 1},
    [FOLD_VAR] = {.name = "var",
                  .typing = FOLD_AVERAGES,
                  .state_bytes = sizeof(struct moments),
                  .empty = NAN},
    [FOLD_STD] = {.name = "std",
                  .typing = FOLD_AVERAGES,
                  .state_bytes = sizeof(struct moments),
                  .empty = NAN},
    [FOLD_MIN] = {.name = "min", .typing = FOLD_PICKS, .state_bytes = 8, .needs_elements = true},
    [FOLD_MAX] = {.name = "max", .typing = FOLD_PICKS, .state_bytes = 8, .needs_elements = true},
    [FOLD_ARGMIN] = {.name = "argmin",
                     .typing = FOLD_LOCATES,
                     .state_bytes = 16,
                     .counts_positions = true,
                     .needs_elements = true},
    [FOLD_ARGMAX] = {.name = "argmax",
                     .typing = FOLD_LOCATES,
                     .state_bytes = 16,
                     .counts_positions = true,
                     .needs_elements = true},
    [FOLD_TOPK] = {.name = "topk", .typing = FOLD_PICKS, .state_bytes = 16, .ranks = true},
    [FOLD_ARGTOPK] = {.name = "argtopk", .typing = FOLD_LOCATES, .state_bytes = 16, .ranks = true},
    [FOLD_CUMSUM] = {.name = "cumsum", .state_bytes = 8, .scans = true},
    [FOLD_CUMPROD] = {.name = "cumprod", .state_bytes = 8, .scans = true},
    [FOLD_STATS] = {.name = "stats", .state_bytes = 1, .is_report = true},
    [FOLD_DIFF] = {.name = "diff", .state_bytes = 1, .counts_positions = true, .is_report = true},
    [FOLD_HISTOGRAM] = {.name = "histogram", .state_bytes = 8, .is_report = true},
};

int64_t fold_state_bytes(const struct fold *fold)
{
    const struct fold_traits *traits = &fold_table[fold->op];
    return traits->state_bytes * (traits->ranks ? 1 + fold_top_room(fold->width) : fold->width);
}
