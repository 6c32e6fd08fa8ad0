/* A pickle is a program for a stack machine. Here its calls are recorded, and not made. */
#include "formats/torch/pickle.h"

#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"

enum { MAX_LINE = 1024, MAX_STACK = 1000000 };

struct values {
    struct pickled **items;
    int count, most; /* `most` is what the array has grown to */
};

struct machine {
    struct cursor *c;
    struct pickle *pickle;
    struct arena *arena, scratch;
    struct values stack, memo; /* a mark is NULL on the stack */
    int64_t value_count;
    struct pickled failed; /* stands in for a value after a failure */
};

static void put(struct machine *m, struct values *values, struct pickled *value)
{
    if (values->count == values->most &&
        cursor_check_memory(
            m->c, ARENA_GROW(&m->scratch, values->items, values->most) ? m : NULL) == TNSR_OK)
        values->most++;
    if (values->count < values->most)
        values->items[values->count++] = value;
}

static void push(struct machine *m, struct pickled *value)
{
    if (cursor_limit(m->c, m->stack.count, MAX_STACK, "values in hand") == TNSR_OK)
        put(m, &m->stack, value);
}

static struct pickled *peek(struct machine *m, int depth)
{
    if (m->stack.count > depth && m->stack.items[m->stack.count - 1 - depth])
        return m->stack.items[m->stack.count - 1 - depth];
    cursor_fail(m->c, "a value is missing");
    return &m->failed;
}

static struct pickled *make(struct machine *m, struct pickled value)
{
    struct pickled *made =
        cursor_limit(m->c, ++m->value_count, PICKLE_MAX_VALUES, "values") == TNSR_OK
            ? arena_copy(m->arena, &value, 1, sizeof value)
            : NULL;
    return cursor_check_memory(m->c, made) == TNSR_OK && made ? made : &m->failed;
}

static void push_new(struct machine *m, struct pickled value)
{
    push(m, make(m, value));
}

/* Moves the last `count` values of the stack into a value, and drops a mark below them. */
static void take(struct machine *m, struct pickled *into, int count, bool has_mark)
{
    if (into->kind < PICKLE_LIST || (into->kind == PICKLE_DICT && count % 2))
        cursor_fail(m->c, "values are put into something that cannot take them");
    for (int i = count - 1; i >= 0 && m->c->status == TNSR_OK; i--)
        if (cursor_check_memory(m->c, ARENA_GROW(m->arena, into->items, into->count) ? m : NULL) ==
            TNSR_OK)
            into->items[into->count++] = peek(m, i);
    m->stack.count -= m->c->status == TNSR_OK ? count + has_mark : 0;
}

static int count_to_mark(struct machine *m)
{
    for (int count = 0; count < m->stack.count; count++)
        if (!m->stack.items[m->stack.count - 1 - count])
            return count;
    cursor_fail(m->c, "a mark is missing");
    return 0;
}

/* A count of -1 is all since the mark. The first adds them to the value below, and the second makes
 * a new one of them. */
static void extend(struct machine *m, int count)
{
    const int taken = count < 0 ? count_to_mark(m) : count;
    take(m, peek(m, taken + (count < 0)), taken, count < 0);
}

static struct pickled *collect(struct machine *m, enum pickle_kind kind, int count)
{
    struct pickled *made = make(m, (struct pickled){kind});
    take(m, made, count < 0 ? count_to_mark(m) : count, count < 0);
    push(m, made);
    return made;
}

/* An OrderedDict, as a state dictionary is, is made by a call. */
static void call(struct machine *m, int count)
{
    struct pickled *made = collect(m, PICKLE_CALL, count);
    const struct pickled *arguments = pickled_item(made, 1, PICKLE_LIST),
                         *pairs = pickled_item(arguments, 0, PICKLE_LIST);
    const bool is_ordered = strcmp(pickled_callee(made), "collections.OrderedDict") == 0 &&
                            arguments && (arguments->count == 0 || pairs);
    if (!is_ordered && strcmp(pickled_callee(made), "collections.defaultdict") != 0)
        return;
    *made = (struct pickled){PICKLE_DICT};
    /* Python 2 gave it a list of pairs. */
    for (int i = 0; is_ordered && pairs && i < pairs->count &&
                    cursor_limit(m->c, m->value_count += 2, PICKLE_MAX_VALUES, "values") == TNSR_OK;
         i++) {
        const struct pickled *pair = pickled_item(pairs, i, PICKLE_LIST);
        for (int k = 0; k < 2; k++)
            push(m, pair && pair->count == 2 ? pair->items[k] : NULL);
        take(m, made, 2, false);
    }
}

/* A dictionary's own attributes, such as a state dictionary's _metadata, are none of its items. */
static void build(struct machine *m)
{
    if (peek(m, 1)->kind == PICKLE_DICT)
        m->stack.count--;
    else
        extend(m, 1);
}

static void note_stored(struct machine *m)
{
    struct pickle *pickle = m->pickle;
    struct pickled *made = collect(m, PICKLE_STORED, 1);
    if (cursor_check_memory(
            m->c, ARENA_GROW(m->arena, pickle->stored, pickle->stored_count) ? m : NULL) == TNSR_OK)
        pickle->stored[pickle->stored_count++] = made;
}

/* Python numbers the places of its memo in order, though once from 1. */
static void remember(struct machine *m, int64_t place)
{
    if (place < 0 || place > m->memo.count + 1)
        cursor_fail(m->c, "a place in the memo is out of order");
    while (cursor_limit(m->c, place, PICKLE_MAX_VALUES, "values") == TNSR_OK &&
           m->memo.count <= place)
        put(m, &m->memo, NULL);
    if (m->c->status == TNSR_OK && m->memo.items)
        m->memo.items[place] = peek(m, 0);
}

static void recall(struct machine *m, int64_t place)
{
    if (place >= 0 && place < m->memo.count && m->memo.items[place])
        push(m, m->memo.items[place]);
    else
        cursor_fail(m->c, "a place in the memo is empty");
}

static void push_bytes(struct machine *m, int64_t count, bool is_text)
{
    if (is_text && count <= PICKLE_MAX_TEXT) {
        push_new(m, (struct pickled){PICKLE_TEXT, .text = cursor_text(m->c, m->arena, count)});
        return;
    }
    push_new(
        m, (struct pickled){PICKLE_BYTES, (int)min64(count, INT32_MAX), .offset = m->c->position});
    cursor_limit(m->c, count, INT32_MAX, "bytes in a value");
    cursor_skip(m->c, count);
}

static void push_integer(struct machine *m, int64_t size, bool has_sign)
{
    if (size > 8) {
        push_bytes(m, size, false);
        return;
    }
    const int spare = size && has_sign ? 64 - 8 * (int)size : 0;
    push_new(
        m, (struct pickled){
               PICKLE_INTEGER,
               .integer = (int64_t)((uint64_t)cursor_integer(m->c, (int)size) << spare) >> spare});
}

static void push_real(struct machine *m)
{
    push_new(m, (struct pickled){PICKLE_REAL, .integer = (int64_t)__builtin_bswap64(
                                                  (uint64_t)cursor_integer(m->c, 8))});
}

static const char *read_line(struct machine *m, char line[MAX_LINE])
{
    int length = 0;
    while (cursor_limit(m->c, length, MAX_LINE - 1, "bytes in a line") == TNSR_OK &&
           (line[length] = (char)cursor_integer(m->c, 1)) != '\n')
        length++;
    line[min64(length, MAX_LINE - 1)] = '\0';
    return line;
}

/* The oldest protocols spell a bool as 00 or 01. */
static void push_decimal(struct machine *m)
{
    char line[MAX_LINE];
    const int64_t start = m->c->position;
    struct pickled value = {PICKLE_INTEGER};
    read_line(m, line);
    line[strcspn(line, "L")] = '\0';
    if (!text_to_int(line, &value.integer))
        value = (struct pickled){PICKLE_BYTES, (int)strlen(line), .offset = start};
    else if (strcmp(line, "00") == 0 || strcmp(line, "01") == 0)
        value.kind = PICKLE_BOOL;
    push_new(m, value);
}

static void push_global(struct machine *m, const char *module, const char *name)
{
    const char *text =
        arena_printf(m->arena, "%.*s.%.*s", PICKLE_MAX_NAME, module, PICKLE_MAX_NAME, name);
    if (cursor_check_memory(m->c, text) == TNSR_OK)
        push_new(m, (struct pickled){PICKLE_GLOBAL, .text = text});
}

static void push_global_of_lines(struct machine *m)
{
    char module[MAX_LINE], name[MAX_LINE];
    read_line(m, module);
    push_global(m, module, read_line(m, name));
}

static void push_global_of_stack(struct machine *m)
{
    const struct pickled *module = peek(m, 1), *name = peek(m, 0);
    if (module->kind != PICKLE_TEXT || name->kind != PICKLE_TEXT) {
        cursor_fail(m->c, "a global's name is no text");
        return;
    }
    m->stack.count -= 2;
    push_global(m, module->text, name->text);
}

/* The opcodes of protocols 1 to 5, under the names that Python's pickletools has for them. */
static void step(struct machine *m, int opcode)
{
    struct cursor *c = m->c;
    switch (opcode) {
    case 0x80: /* PROTO */ cursor_skip(c, 1); break;
    case 0x95: /* FRAME */ cursor_skip(c, 8); break;
    case '(': /* MARK */ push(m, NULL); break;
    case '0': /* POP */ m->stack.count -= m->stack.count > 0; break;
    case '1': /* POP_MARK */
        m->stack.count -= (int)min64(count_to_mark(m) + 1, m->stack.count);
        break;
    case '2': /* DUP */ push(m, peek(m, 0)); break;
    case 'N': /* NONE */ push_new(m, (struct pickled){PICKLE_NONE}); break;
    case 0x88: /* NEWTRUE */ push_new(m, (struct pickled){PICKLE_BOOL, .integer = 1}); break;
    case 0x89: /* NEWFALSE */ push_new(m, (struct pickled){PICKLE_BOOL}); break;
    case 'I': /* INT */
    case 'L': /* LONG */ push_decimal(m); break;
    case 'J': /* BININT */ push_integer(m, 4, true); break;
    case 'K': /* BININT1 */ push_integer(m, 1, false); break;
    case 'M': /* BININT2 */ push_integer(m, 2, false); break;
    case 0x8a: /* LONG1 */
    case 0x8b: /* LONG4 */ push_integer(m, cursor_integer(c, opcode == 0x8a ? 1 : 4), true); break;
    case 'G': /* BINFLOAT */ push_real(m); break;
    case 'U':  /* SHORT_BINSTRING */
    case 0x8c: /* SHORT_BINUNICODE */
    case 'C': /* SHORT_BINBYTES */ push_bytes(m, cursor_integer(c, 1), opcode != 'C'); break;
    case 'T': /* BINSTRING */
    case 'X': /* BINUNICODE */
    case 'B': /* BINBYTES */ push_bytes(m, cursor_integer(c, 4), opcode != 'B'); break;
    case 0x8d: /* BINUNICODE8 */
    case 0x8e: /* BINBYTES8 */
    case 0x96: /* BYTEARRAY8 */ push_bytes(m, cursor_integer(c, 8), opcode == 0x8d); break;
    case ']': /* EMPTY_LIST */
    case ')': /* EMPTY_TUPLE */
    case 0x8f: /* EMPTY_SET */ collect(m, PICKLE_LIST, 0); break;
    case 0x85: /* TUPLE1 */
    case 0x86: /* TUPLE2 */
    case 0x87: /* TUPLE3 */ collect(m, PICKLE_LIST, opcode - 0x84); break;
    case 'l': /* LIST */
    case 't': /* TUPLE */
    case 0x91: /* FROZENSET */ collect(m, PICKLE_LIST, -1); break;
    case '}': /* EMPTY_DICT */
    case 'd': /* DICT */ collect(m, PICKLE_DICT, opcode == 'd' ? -1 : 0); break;
    case 'a': /* APPEND */
    case 's': /* SETITEM */ extend(m, opcode == 'a' ? 1 : 2); break;
    case 'e': /* APPENDS */
    case 'u': /* SETITEMS */
    case 0x90: /* ADDITEMS */ extend(m, -1); break;
    case 'c': /* GLOBAL */ push_global_of_lines(m); break;
    case 0x93: /* STACK_GLOBAL */ push_global_of_stack(m); break;
    case 'R': /* REDUCE */
    case 0x81: /* NEWOBJ */ call(m, 2); break;
    case 0x92: /* NEWOBJ_EX */
    case 'o': /* OBJ */ call(m, opcode == 'o' ? -1 : 3); break;
    case 'b': /* BUILD */ build(m); break;
    case 'Q': /* BINPERSID */ note_stored(m); break;
    case 'q': /* BINPUT */
    case 'r': /* LONG_BINPUT */ remember(m, cursor_integer(c, opcode == 'q' ? 1 : 4)); break;
    case 0x94: /* MEMOIZE */ remember(m, m->memo.count); break;
    case 'h': /* BINGET */
    case 'j': /* LONG_BINGET */ recall(m, cursor_integer(c, opcode == 'h' ? 1 : 4)); break;
    default: cursor_fail(c, "tnsr does not read the opcode 0x%02x", opcode);
    }
}

tnsr_status pickle_read(struct pickle *pickle, struct cursor *cursor, struct arena *arena)
{
    struct machine m = {cursor, pickle, arena};
    *pickle = (struct pickle){0};
    for (int steps = 0, opcode;
         (opcode = (int)cursor_integer(cursor, 1)) != '.' &&
         cursor_limit(cursor, ++steps, PICKLE_MAX_STEPS, "steps") == TNSR_OK;)
        step(&m, opcode);
    struct pickled *root = peek(&m, 0);
    pickle->root = cursor->status == TNSR_OK ? root : NULL;
    arena_free(&m.scratch);
    return cursor->status;
}

const struct pickled *pickled_item(const struct pickled *value, int index, enum pickle_kind kind)
{
    return value && value->kind >= PICKLE_LIST && index < value->count &&
                   value->items[index]->kind == kind
               ? value->items[index]
               : NULL;
}

const char *pickled_callee(const struct pickled *value)
{
    const struct pickled *callee =
        value->kind == PICKLE_CALL ? pickled_item(value, 0, PICKLE_GLOBAL) : NULL;
    return callee ? callee->text : "";
}
