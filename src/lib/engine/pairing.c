#include "engine/pairing.h"

#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "engine/walk.h"

enum { MOST_LISTED = 6 };

struct matching {
    struct pairing *pairing;
    struct session *session;
    int fault_count;
    char faults[MOST_LISTED][320];
};

const char *pattern_fill(struct arena *arena, const char *pattern, const char *text)
{
    for (size_t done = 0; pattern && strstr(pattern + done, "{}"); done += strlen(text)) {
        done = (size_t)(strstr(pattern + done, "{}") - pattern);
        pattern = arena_printf(arena, "%.*s%s%s", (int)done, pattern, text, pattern + done + 2);
    }
    return pattern;
}

struct key {
    const char *text; /* NULL where the name does not match */
    size_t length;
};

/* Every {} stands for the same text, so the lengths say which. */
static struct key key_of(const struct operand *operand, const char *name)
{
    const char *pattern = operand->pattern;
    name = walk_relative_name(operand->pick.selection, name);
    if (!pattern)
        return (struct key){name, strlen(name)};
    size_t marks = 0;
    for (const char *at = pattern; (at = strstr(at, "{}")); at += 2)
        marks++;
    const size_t fixed = strlen(pattern) - 2 * marks, length = strlen(name);
    if (length < fixed || marks == 0 || (length - fixed) % marks)
        return (struct key){0};
    const struct key key = {name + (strstr(pattern, "{}") - pattern), (length - fixed) / marks};
    while (*pattern) {
        const bool is_mark = text_starts_with(pattern, "{}");
        if (is_mark ? memcmp(name, key.text, key.length) != 0 : *name != *pattern)
            return (struct key){0};
        name += is_mark ? key.length : 1;
        pattern += is_mark ? 2 : 1;
    }
    return key;
}

static const char *name_for(struct arena *arena, const struct operand *operand, struct key key)
{
    const char *text = arena_text(arena, key.text, (int64_t)key.length);
    return text && operand->pattern ? pattern_fill(arena, operand->pattern, text) : text;
}

static bool counts(const struct tensor_entry *entry)
{
    return !entry->unsupported || entry->is_fault;
}

static tnsr_status open_operand(struct session *session, struct operand *operand)
{
    struct selection *selection;
    if (source_is_literal(operand->text))
        return TNSR_OK;
    TRY(session_select_pattern(session, operand->text, &selection, &operand->pattern));
    if (!(operand->is_paired = selection->is_whole))
        return selection_single(session, selection, &operand->pick);
    operand->pick.selection = selection;
    for (int i = 0; i < selection->count; i++) {
        for (int k = 0; counts(selection->entries[i]) && k <= selection->entries[i]->alias_count;
             k++) {
            const struct key key = key_of(operand, entry_name(selection->entries[i], k));
            void **place =
                key.text ? table_place(&operand->by_key, &session->arena, key.text, key.length)
                         : &(void *){0};
            TRY_ALLOC(place, session->error);
            *place = selection->entries[i];
        }
    }
    if (operand->by_key.count > 0)
        return TNSR_OK;
    error_set(session->error, TNSR_ERROR_DATA, "%s: it %s no tensor", operand->text,
              operand->pattern ? "matches" : "holds");
    entries_hint(selection->entries, selection->count, session->error);
    return TNSR_ERROR_DATA;
}

static void note_fault(struct matching *m, const struct operand *owner, const char *name,
                       const struct operand *lacker, struct key key)
{
    struct arena scratch = {0};
    char *line = m->faults[min64(m->fault_count, MOST_LISTED - 1)];
    if (m->fault_count++ >= MOST_LISTED)
        return;
    const char *wanted = lacker ? name_for(&scratch, lacker, key) : NULL;
    text_append(line, sizeof *m->faults, "%s:%s ", owner->pick.selection->ref.file, name);
    if (wanted)
        text_append(line, sizeof *m->faults, "has no partner %s:%s",
                    lacker->pick.selection->ref.file, wanted);
    else
        text_append(line, sizeof *m->faults, "matches no operand");
    arena_free(&scratch);
}

static tnsr_status find_partners(struct matching *m, struct pair *pair, struct key key)
{
    const struct pairing *p = m->pairing;
    const struct operand *lacker = NULL;
    int found = 0;
    TRY_ALLOC(pair->entries =
                  ARENA_NEW(&m->session->arena, const struct tensor_entry *, p->operand_count),
              m->session->error);
    for (int i = 0; i < p->operand_count; i++) {
        const struct operand *operand = &p->operands[i];
        pair->entries[i] = operand->is_paired ? table_find(&operand->by_key, key.text, key.length)
                                              : operand->pick.entry;
        lacker = operand->is_paired && !pair->entries[i] && !lacker ? operand : lacker;
        found += operand->is_paired && pair->entries[i];
    }
    /* Even under --keep-rest, half of an adapter is a fault. */
    if (lacker && (found > 1 || !m->session->settings.keep_rest))
        note_fault(m, p->lead, pair->name, lacker, key);
    for (int i = 0; i < p->operand_count && !lacker; i++)
        if (pair->entries[i] && pair->entries[i]->unsupported)
            return pick_refuse((struct pick){p->operands[i].pick.selection, pair->entries[i]},
                               m->session->error);
    pair->entries = lacker ? NULL : pair->entries;
    return TNSR_OK;
}

static tnsr_status pair_name(struct matching *m, struct pick lead, const char *name)
{
    struct session *session = m->session;
    struct pairing *p = m->pairing;
    const struct key key = key_of(p->lead, name);
    struct choice choice = {0};
    TRY_ALLOC(ARENA_GROW(&session->arena, p->pairs, p->count), session->error);
    struct pair *pair = &p->pairs[p->count++];
    *pair = (struct pair){name, lead.entry};
    walk_weigh(session, lead, name, &choice);
    /* Coordinates and their kin are no data: they go along with the results. */
    if (!key.text || !choice_takes(choice) || entry_is_descriptive(lead.entry) ||
        (lead.entry->is_text && entry_names_its_axis(lead.entry)))
        return TNSR_OK;
    if (!counts(lead.entry))
        return session->settings.keep_rest ? TNSR_OK : selection_skip(session, lead);
    return find_partners(m, pair, key);
}

static bool shares_file(const struct operand *a, const struct operand *b)
{
    return a->pick.selection && b->pick.selection &&
           identity_equal(a->pick.selection->file->status.identity,
                          b->pick.selection->file->status.identity);
}

/* Whether some operand accounts for a tensor of this one's file, which its pattern does not match.
 * Of several patterns on one file, the first reports what none matches. */
static bool is_accounted_for(const struct pairing *p, const struct operand *own, const char *name)
{
    for (const struct operand *other = p->operands; other < p->operands + p->operand_count; other++)
        if (shares_file(own, other) &&
            (other == p->lead || !other->pattern || other < own || key_of(other, name).text))
            return true;
    return false;
}

static tnsr_status check_stray(struct matching *m, const struct operand *operand,
                               const struct tensor_entry *entry, const char *name)
{
    struct session *session = m->session;
    const struct operand *lead = m->pairing->lead;
    const struct key key = key_of(operand, name);
    struct choice own = {0}, as_lead = {.is_included = !key.text};
    if (entry_is_descriptive(entry))
        return TNSR_OK;
    if (key.text ? table_find(&lead->by_key, key.text, key.length) != NULL
                 : is_accounted_for(m->pairing, operand, name))
        return TNSR_OK;
    if (!counts(entry))
        return key.text ? selection_skip(session, (struct pick){operand->pick.selection, entry})
                        : TNSR_OK;
    walk_weigh(session, (struct pick){operand->pick.selection, entry}, name, &own);
    if (key.text) {
        const char *wanted = name_for(&session->arena, lead, key);
        TRY_ALLOC(wanted, session->error);
        chooser_weigh(session->chooser, wanted, entry, &as_lead);
    }
    if (!own.is_excluded && choice_takes(as_lead))
        note_fault(m, operand, name, key.text ? lead : NULL, key);
    return TNSR_OK;
}

static tnsr_status match(struct matching *m)
{
    const struct pairing *p = m->pairing;
    struct selection *lead = p->lead->pick.selection;
    for (int i = 0; i < lead->count; i++)
        for (int k = 0; k <= lead->entries[i]->alias_count; k++)
            TRY(pair_name(m, (struct pick){lead, lead->entries[i]},
                          entry_name(lead->entries[i], k)));
    for (const struct operand *operand = p->lead + 1; operand < p->operands + p->operand_count;
         operand++) {
        const struct selection *selection = operand->pick.selection;
        for (int i = 0; operand->is_paired && i < selection->count; i++)
            for (int k = 0; k <= selection->entries[i]->alias_count; k++)
                TRY(check_stray(m, operand, selection->entries[i],
                                entry_name(selection->entries[i], k)));
    }
    TRY(chooser_finish(m->session->chooser, &m->session->notifier, m->session->error));
    if (m->fault_count == 0)
        return TNSR_OK;
    error_set(m->session->error, TNSR_ERROR_DATA, "--each: %d %s not pair up: %s", m->fault_count,
              m->fault_count > 1 ? "tensors do" : "tensor does", m->faults[0]);
    error_hint(m->session->error, "--exclude leaves tensors out, and --keep-rest copies those of "
                                  "the first operand that have no partners");
    for (int i = 1; i < min64(m->fault_count, MOST_LISTED); i++)
        error_hint(m->session->error, "also: %s", m->faults[i]);
    return TNSR_ERROR_DATA;
}

tnsr_status pairing_make(struct pairing *pairing, struct session *session, struct words operands)
{
    *pairing =
        (struct pairing){.operands = ARENA_NEW(&session->arena, struct operand, operands.count),
                         .operand_count = operands.count};
    TRY_ALLOC(pairing->operands, session->error);
    for (int i = 0; i < operands.count; i++) {
        struct operand *operand = &pairing->operands[i];
        operand->text = operands.items[i];
        TRY(open_operand(session, operand));
        pairing->lead = !pairing->lead && operand->is_paired ? operand : pairing->lead;
    }
    if (!pairing->lead)
        return fail_usage(
            session->error,
            "--each: no operand is a whole container, a group, or a NAME with {} in it");
    session->first_folder = pairing->lead->pick.selection->folder;
    return match(&(struct matching){.pairing = pairing, .session = session});
}
