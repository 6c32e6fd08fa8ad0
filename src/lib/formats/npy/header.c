/* Parses and prints the header of an .npy file, which is a Python dictionary. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/npy/npy.h"

const char npy_kind_letters[] = "biufc";

/* The header is a Python dictionary. Each function here returns false where it is not valid. */

/* A string too long for `text` is cut. */
static bool scan_string(const char **at, char text[32])
{
    if (!text_accept(at, "'") && !text_accept(at, "\"") && !text_accept(at, "u'"))
        return false;
    const char quote = (*at)[-1];
    int length = 0;
    for (; **at && **at != quote; (*at)++) {
        *at += (*at)[0] == '\\' && (*at)[1];
        if (length < 31)
            text[length++] = **at;
    }
    text[length] = '\0';
    return text_accept(at, (char[]){quote, '\0'});
}

static bool skip_list(const char **at)
{
    char ignored[32];
    for (int depth = 1; depth > 0;) {
        if (scan_string(at, ignored))
            continue;
        if (!**at)
            return false;
        depth += (**at == '[') - (**at == ']');
        (*at)++;
    }
    return true;
}

static bool scan_shape(const char **at, struct shape *shape, bool *too_deep)
{
    if (!text_accept(at, "("))
        return false;
    for (shape->rank = 0; !text_accept(at, ")");) {
        const bool is_digit = isdigit((unsigned char)**at);
        if (is_digit)
            *too_deep = shape->rank == TNSR_MAX_RANK;
        if (!is_digit || *too_deep)
            return false;
        shape->dims[shape->rank++] = strtoll(*at, (char **)at, 10);
        text_accept(at, "L"); /* Python 2's long integers */
        if (!text_accept(at, ",") && **at != ')')
            return false;
    }
    return true;
}

struct description {
    char code[32];           /* "<f4"; empty for a record that is not tnsr's */
    const char *start, *end; /* of its text */
    char field[32];          /* the name of a record's only field */
};

static bool scan_description(const char **at, struct description *type)
{
    if (!text_accept(at, "["))
        return scan_string(at, type->code);
    const char *record = *at;
    if (!(text_accept(&record, "(") && scan_string(&record, type->field) &&
          text_accept(&record, ",") && scan_string(&record, type->code) &&
          text_accept(&record, ")") && text_accept(&record, "]")))
        type->code[0] = '\0';
    return skip_list(at);
}

/* It must have descr, shape and fortran_order, in any order, and nothing else. */
static bool scan_dictionary(const char **at, struct description *type, struct tensor_entry *entry,
                            struct shape *shape, bool *too_deep)
{
    unsigned seen = 0;
    if (!text_accept(at, "{"))
        return false;
    while (!text_accept(at, "}")) {
        char key[32];
        if (!scan_string(at, key) || !text_accept(at, ":"))
            return false;
        const char *start = *at;
        if (strcmp(key, "descr") == 0 && scan_description(at, type)) {
            type->start = start;
            type->end = *at;
            seen |= 1;
        } else if (strcmp(key, "shape") == 0 && scan_shape(at, shape, too_deep)) {
            seen |= 2;
        } else if (strcmp(key, "fortran_order") == 0) {
            entry->storage.fortran = text_accept(at, "True");
            if (!entry->storage.fortran && !text_accept(at, "False"))
                return false;
            seen |= 4;
        } else {
            return false;
        }
        if (!text_accept(at, ",") && **at != '}')
            return false;
    }
    return seen == 7;
}

/* Returns why the type is not a tensor's, or NULL if it is. */
static const char *interpret(const struct description *type, struct tensor_entry *entry,
                             int64_t *size)
{
    const char *code = type->code + strspn(type->code, "<>|=");
    entry->storage.big_endian = type->code[0] == '>';
    if (!*code || !text_to_int(code + 1, size) || *size > 32)
        *size = -1;
    if (!*code || type->field[0]) {
        const bool is_ours = *code == 'u' && dtype_find(type->field, &entry->dtype) &&
                             !dtype_is_in_numpy(entry->dtype) && dtype_size(entry->dtype) == *size;
        return is_ours ? NULL : "structured dtype (records)";
    }
    const char *letter = strchr(npy_kind_letters, *code);
    if (letter && *size > 0 &&
        dtype_of_kind((tnsr_kind)(letter - npy_kind_letters), *size * 8, &entry->dtype))
        return NULL;
    if (*size > 0 && (*code == 'V' || (*code == 'f' && *size == 1))) {
        entry->opaque_bytes = (int)*size;
        return "opaque bytes with no dtype";
    }
    *size = -1;
    if (strchr("SUa", *code))
        return "string dtype";
    if (*code == 'O')
        return "object array (pickle)";
    if (strchr("Mm", *code))
        return "date or time dtype";
    if (strchr("fc", *code))
        return "extended-precision dtype";
    return "unknown dtype";
}

static tnsr_status parse_header(const char *text, const char *label, struct arena *arena,
                                struct tensor_entry *entry, int64_t *data_bytes, tnsr_error *error)
{
    struct description type = {0};
    struct shape shape = {0};
    bool too_deep = false;
    if (!scan_dictionary(&text, &type, entry, &shape, &too_deep))
        return too_deep
                   ? fail_data(error, "%s: its rank is above the limit of %d", label, TNSR_MAX_RANK)
                   : fail_data(error, "%s: the .npy header is damaged", label);
    if (shape_check(&shape, TNSR_ERROR_DATA, error) != TNSR_OK) {
        error_prefix(error, label);
        return TNSR_ERROR_DATA;
    }
    TRY(extents_keep(&entry->shape, arena, &shape, error));
    const char *code = type.code + strspn(type.code, "<>|=");
    if (!type.field[0] && npy_is_datetime64(code)) {
        entry->storage.big_endian = type.code[0] == '>';
        *data_bytes = ELEMENT_COUNT(&entry->shape) * dtype_size(TNSR_I64);
        return npy_describe_datetime64(code, arena, entry, error);
    }
    int64_t size;
    const char *why = interpret(&type, entry, &size);
    *data_bytes = size < 0 || size > 16 ? -1 : size * ELEMENT_COUNT(&entry->shape);
    if (!why)
        return TNSR_OK;
    entry->unsupported.reason =
        arena_printf(arena, "%s%s%s", why, type.code[0] ? " " : "", type.code);
    TRY_ALLOC(entry->unsupported.reason, error);
    entry->format_data =
        ARENA_COPY(arena, (struct npy_entry){arena_text(arena, type.start, type.end - type.start)});
    TRY_ALLOC(npy_type_text(entry), error);
    entry->is_text = text_starts_with(why, "string");
    entry->is_record = text_starts_with(why, "structured");
    entry->unsupported.is_native = strpbrk(type.code, "OMm") != NULL;
    return npy_list_fields(entry, arena, error);
}

tnsr_status npy_read_header(struct bytes *bytes, struct arena *arena, struct tensor_entry *entry,
                            int64_t *header_bytes, int64_t *data_bytes, tnsr_error *error)
{
    unsigned char start[8];
    uint32_t length = 0;
    TRY(bytes->read(bytes, 0, start, 8, error));
    if (memcmp(start, "\x93NUMPY", 6) != 0)
        return fail_data(error, "%s: not an .npy file", bytes->label);
    if (start[6] < 1 || start[6] > 3)
        return fail_data(error, "%s: unknown .npy version %d.%d", bytes->label, start[6], start[7]);
    const int length_bytes = start[6] == 1 ? 2 : 4;
    TRY(bytes->read(bytes, 8, &length, length_bytes, error));
    if (length > NPY_MAX_HEADER)
        return fail_data(error, "%s: its header of %" PRIu32 " bytes is past the limit of %d",
                         bytes->label, length, NPY_MAX_HEADER);
    *header_bytes = 8 + length_bytes + (int64_t)length;
    char *text = calloc(length + 1, 1);
    TRY_ALLOC(text, error);
    tnsr_status status = bytes->read(bytes, 8 + length_bytes, text, length, error);
    if (status == TNSR_OK)
        status = parse_header(text, bytes->label, arena, entry, data_bytes, error);
    free(text);
    return status;
}

int64_t npy_format_header(char header[NPY_WRITTEN_HEADER], const struct tensor_entry *entry)
{
    enum { PREFIX = 10, ALIGNMENT = 64, MOST_DIGITS = 19, ROOM = NPY_WRITTEN_HEADER - PREFIX };
    const int size = dtype_size(entry->dtype);
    const char order = size == 1 ? '|' : '<';
    char *text = header + PREFIX;
    if (npy_datetime64_unit(entry))
        snprintf(text, ROOM, "{'descr': '<M8[%s]'", npy_datetime64_unit(entry));
    else if (dtype_is_in_numpy(entry->dtype))
        snprintf(text, ROOM, "{'descr': '%c%c%d'", order,
                 npy_kind_letters[dtype_table[entry->dtype].kind], size);
    else
        snprintf(text, ROOM, "{'descr': [('%s', '%cu%d')]", dtype_name(entry->dtype), order, size);
    text_append(text, ROOM, ", 'fortran_order': False, 'shape': (");
    for (int i = 0; i < entry->shape.rank; i++)
        text_append(text, ROOM, "%s%" PRId64, i ? ", " : "", entry->shape.dims[i]);
    text_append(text, ROOM, "%s), }", entry->shape.rank == 1 ? "," : "");
    const int64_t used = PREFIX + (int64_t)strlen(text),
                  total = round_up(used + 1 + (entry->unlimited & 1 ? MOST_DIGITS : 0), ALIGNMENT);
    const uint16_t length = (uint16_t)(total - PREFIX);
    memset(header + used, ' ', (size_t)(total - used));
    header[total - 1] = '\n';
    copy_bytes(header, "\x93NUMPY\1\0", 8);
    copy_bytes(header + 8, &length, 2);
    return total;
}

int64_t npy_data_bytes(const struct tensor_entry *entry)
{
    return ELEMENT_COUNT(&entry->shape) * dtype_size(entry->dtype);
}
