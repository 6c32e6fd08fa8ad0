/* JSON nested lists, scanned without building a tree. Batches become numbers and tokens side by
 * side, and the tokens are then held to the grammar in order. */
#include <inttypes.h>

#include "base/sizes.h"
#include "formats/text/text.h"

#define DELIMITERS ",[] \t\r\n"

enum { MAX_NUMBER = 512, NUMBERS = '0', FAULT = '?' };

struct token {
    int64_t line;
    int32_t kind;  /* a bracket, a comma, NUMBERS or FAULT */
    int32_t count; /* of numbers, with commas between them */
};

struct json_batch {
    struct text_batch base;
    struct spool *tokens;
    const char *fault, *fault_text; /* of the last token */
};

struct nest {
    struct text_source *source;
    struct shape *shape; /* extents are -1 until a list at that depth has closed */
    bool rank_known, follows_value;
    int depth;
    int64_t counts[TNSR_MAX_RANK + 1]; /* the items so far, at each depth */
};

static tnsr_status fetch_text(void *scan, struct spool *text, tnsr_error *error)
{
    return text_source_take(((struct nest *)scan)->source, text, DELIMITERS, MAX_NUMBER, &(bool){0},
                            error);
}

static tnsr_status read_number(struct json_batch *b, tnsr_error *error)
{
    char *at = b->base.source.at, *end = at + strcspn(at, DELIMITERS);
    b->base.source.at = end;
    b->fault_text = "";
    if (*at == '{')
        b->fault = "an object is not a tensor; only nested lists of numbers are";
    else if (end - at >= MAX_NUMBER)
        b->fault = "expected a number or a list";
    else
        b->fault = NULL;
    if (b->fault)
        return TNSR_OK;
    const bool is_quoted = end - at > 2 && *at == '"' && end[-1] == '"';
    const char next = *end;
    bool valid;
    end[-is_quoted] = '\0';
    TRY(cells_add(&b->base.cells, b->fault_text = at + is_quoted, &valid, error));
    if (valid)
        *end = next;
    b->fault = valid ? NULL : "not a number: ";
    return TNSR_OK;
}

static tnsr_status add_token(struct json_batch *b, int kind, tnsr_error *error)
{
    const int64_t count = b->tokens->size / (int64_t)sizeof(struct token);
    struct token *tokens = (struct token *)b->tokens->bytes.memory;
    if (kind != NUMBERS || count < 2 || tokens[count - 1].kind != ',' ||
        tokens[count - 2].kind != NUMBERS)
        return spool_append(b->tokens, &(struct token){b->base.line, kind, 1}, sizeof *tokens,
                            error);
    tokens[count - 2].count++;
    b->tokens->size -= (int64_t)sizeof *tokens;
    return TNSR_OK;
}

static tnsr_status read_tokens(void *scan, struct text_batch *batch, tnsr_error *error)
{
    (void)scan;
    struct json_batch *b = (struct json_batch *)batch;
    struct text_source *source = &batch->source;
    if (!b->tokens)
        TRY(spool_create(&b->tokens, batch->arena, INT64_MAX, error));
    b->tokens->size = 0;
    b->fault = NULL;
    batch->line = source->line + 1;
    for (char next; !b->fault && !batch->cells.start_over && (next = *source->at);) {
        if (next == ' ' || next == '\t' || next == '\r' || next == '\n') {
            batch->line += text_ends_line(source->at++);
        } else if (next == ',' || next == '[' || next == ']') {
            TRY(add_token(b, *source->at++, error));
        } else {
            TRY(read_number(b, error));
            TRY(add_token(b, b->fault ? FAULT : NUMBERS, error));
        }
    }
    return TNSR_OK;
}

static tnsr_status fail_at(const struct nest *nest, int64_t line, const char *why, const char *text,
                           tnsr_error *error)
{
    return fail_data(error, "%s: line %" PRId64 ": %s%s", nest->source->path, line, why, text);
}

static tnsr_status note_rank(struct nest *nest, int64_t line, tnsr_error *error)
{
    if (nest->rank_known && nest->shape->rank != nest->depth)
        return fail_at(nest, line, "ragged: the lists are not nested to one depth", "", error);
    nest->rank_known = true;
    nest->shape->rank = nest->depth;
    return TNSR_OK;
}

static tnsr_status close_list(struct nest *nest, int64_t line, tnsr_error *error)
{
    const int64_t count = nest->counts[nest->depth];
    int64_t *extent = &nest->shape->dims[nest->depth - 1];
    if (*extent >= 0 && *extent != count)
        return fail_data(error,
                         "%s: line %" PRId64 ": ragged: a list has %" PRId64
                         " items, but an earlier one has %" PRId64,
                         nest->source->path, line, count, *extent);
    *extent = count;
    if (*extent == 0)
        TRY(note_rank(nest, line, error));
    nest->counts[--nest->depth]++;
    return TNSR_OK;
}

/* Checks one token against the grammar of nested lists, and counts the items at each depth. */
static tnsr_status follow_token(struct nest *nest, const struct json_batch *b, struct token token,
                                tnsr_error *error)
{
    const bool begins_value = token.kind != ',' && token.kind != ']',
               closes_empty =
                   token.kind == ']' && nest->depth > 0 && nest->counts[nest->depth] == 0;
    if (nest->depth == 0 && (nest->follows_value || token.count > 1))
        return fail_at(nest, token.line, "more text follows the list", "", error);
    if (begins_value == nest->follows_value && !closes_empty)
        return fail_at(nest, token.line,
                       begins_value ? "expected ',' or ']'" : "expected a number or a list", "",
                       error);
    nest->follows_value = token.kind == NUMBERS || token.kind == ']';
    switch (token.kind) {
    case FAULT: return fail_at(nest, token.line, b->fault, b->fault_text, error);
    case NUMBERS:
        nest->counts[nest->depth] += token.count;
        return note_rank(nest, token.line, error);
    case '[':
        if (nest->depth == TNSR_MAX_RANK)
            return fail_at(nest, token.line, "the lists are nested past the rank limit of 32", "",
                           error);
        nest->counts[++nest->depth] = 0;
        return TNSR_OK;
    case ']': return close_list(nest, token.line, error);
    default: return TNSR_OK;
    }
}

static tnsr_status follow_tokens(void *scan, struct text_batch *batch, tnsr_error *error)
{
    const struct json_batch *b = (const struct json_batch *)batch;
    for (int64_t at = 0; at < b->tokens->size; at += (int64_t)sizeof(struct token))
        TRY(follow_token(scan, b, *(const struct token *)(b->tokens->bytes.memory + at), error));
    return TNSR_OK;
}

static tnsr_status scan_json(struct text_source *source, struct cells *cells, void *options,
                             struct shape *shape, tnsr_error *error)
{
    static const struct batch_reader reader = {sizeof(struct json_batch), fetch_text, read_tokens,
                                               follow_tokens};
    struct nest nest = {source, shape};
    for (int i = 0; i < TNSR_MAX_RANK; i++)
        shape->dims[i] = -1;
    TRY(text_read_batches(&reader, &nest, options, source, cells, error));
    const char *fault = NULL;
    if (cells->start_over)
        return TNSR_OK;
    if (!nest.follows_value)
        fault = "truncated: a value is missing";
    else if (nest.depth > 0)
        fault = "truncated: a list is not closed";
    else if (shape_count(shape) != cells->count)
        fault = "ragged: the lists are not nested to one depth";
    return fault ? fail_at(&nest, source->line + 1, fault, "", error) : TNSR_OK;
}

tnsr_status json_read(struct container *container, struct text_reading *reading, tnsr_error *error)
{
    return text_scan(container, scan_json, (void *)container->options, reading, error);
}
