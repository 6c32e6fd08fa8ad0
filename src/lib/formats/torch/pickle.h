/* A Python pickle read as data. Nothing is imported, called or run: what it would have made is only
 * written down. */
#ifndef TNSR_FORMATS_TORCH_PICKLE_H
#define TNSR_FORMATS_TORCH_PICKLE_H

#include "io/cursor.h"

enum { PICKLE_MAX_VALUES = 2000000, PICKLE_MAX_STEPS = 20000000, PICKLE_MAX_TEXT = 64 * 1024 };

enum { PICKLE_MAX_NAME = 400 }; /* of a global, and of its module; the rest is cut */

enum pickle_kind {
    PICKLE_NONE,
    PICKLE_BOOL,
    PICKLE_INTEGER,
    PICKLE_REAL,
    PICKLE_TEXT,   /* of up to PICKLE_MAX_TEXT bytes */
    PICKLE_GLOBAL, /* its text is "module.name" */
    PICKLE_BYTES,  /* `count` of them at `offset`: also a longer text, or a huge integer */
    PICKLE_LIST,   /* or a tuple, or a set */
    PICKLE_DICT,   /* keys and values, in turn */
    PICKLE_CALL,   /* what is called, its arguments, and whatever is then put into the result */
    PICKLE_STORED, /* its one item says where outside the pickle */
};

struct pickled {
    enum pickle_kind kind;
    int count;
    union {
        int64_t integer, offset;
        double real;
        const char *text;
        struct pickled **items;
    };
};

struct pickle {
    struct pickled *root;
    struct pickled **stored; /* all of that kind */
    int stored_count;
};

/* Reads one, from the cursor's position to its STOP. Values may be shared, and form cycles. */
tnsr_status pickle_read(struct pickle *pickle, struct cursor *cursor, struct arena *arena);

/* Item `index` of a value that has items, if it is there and of that kind; else NULL. */
const struct pickled *pickled_item(const struct pickled *value, int index, enum pickle_kind kind);
/* The name of what a call calls; empty for any other value. */
const char *pickled_callee(const struct pickled *value);

#endif
