#include "expr/fold.h"

const char *fold_name(enum fold_op op)
{
#define FOLD_NAME(id, name) #name,
    static const char *const names[] = {FOLDS(FOLD_NAME)};
    return names[op];
}

int64_t fold_state_bytes(const struct fold *fold)
{
    switch (fold->op) {
    case FOLD_VAR:
    case FOLD_STD: return sizeof(struct moments);
    case FOLD_ARGMIN:
    case FOLD_ARGMAX:
    case FOLD_TOPK:
    case FOLD_ARGTOPK: return 16 * fold->width;
    case FOLD_STATS:
    case FOLD_DIFF: return fold->width;
    default: return 8 * fold->width;
    }
}
