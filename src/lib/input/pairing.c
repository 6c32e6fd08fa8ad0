/* Gives each tensor of --each's first container its partners, and reports those that have none. */
#include "input/pairing.h"

#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "input/folder.h"
#include "input/matching.h"
#include "input/models/tied.h"
#include "input/walk.h"

enum { MOST_LISTED = 6 };

struct pairer {
    struct pairing *pairing;
    struct session *session;
    struct match_side *sides; /* one for each operand */
    int lead;                 /* its index */
    struct matching matching;
    int fault_count;
    char faults[MOST_LISTED][320];
};

static const char *name_for(struct arena *arena, const struct operand *operand, const char *key)
{
    return operand->pattern ? pattern_fill(arena, operand->pattern, key) : key;
}

static bool counts(const struct tensor_entry *entry)
{
    return entry_is_tensor(entry) || entry->unsupported.is_fault;
}

static tnsr_status open_operand(struct session *session, struct operand *operand,
                                struct match_side *side)
{
    struct selection *selection;

    if (source_is_literal(operand->text))
        return TNSR_OK;
    TRY(selection_open_pattern(session, operand->text, &selection, &operand->pattern));
    operand->is_paired = selection->is_whole;
    if (!operand->is_paired)
        return selection_single(session, selection, &operand->tensor);
    /* A NAME with {} in it takes the codes or the scales on purpose. */
    if (!operand->pattern)
        TRY(model_see_plain(session, &selection));
    operand->tensor.selection = selection;
    *side = (struct match_side){selection, operand->pattern, .takes = counts};
    for (int i = 0; i < selection->count; i++)
        for (int k = 0; counts(selection->entries[i]) && k <= selection->entries[i]->alias_count;
             k++)
            if (match_key_of(side, entry_name(selection->entries[i], k)).text)
                return TNSR_OK;
    error_set(session->error, TNSR_ERROR_DATA, "%s: it %s no tensor", operand->text,
              operand->pattern ? "matches" : "holds");
    entries_hint(selection->entries, selection->count, session->error);
    return TNSR_ERROR_DATA;
}

static void note_fault(struct pairer *m, const struct operand *owner, const char *name,
                       const struct operand *lacker, const char *key)
{
    struct arena scratch = {0};
    char *line = m->faults[min64(m->fault_count, MOST_LISTED - 1)];
    if (m->fault_count++ >= MOST_LISTED)
        return;
    const char *wanted = lacker ? name_for(&scratch, lacker, key) : NULL;
    text_append(line, sizeof *m->faults, "%s:%s ", owner->tensor.selection->ref.file, name);
    if (wanted)
        text_append(line, sizeof *m->faults, "has no partner %s:%s",
                    lacker->tensor.selection->ref.file, wanted);
    else
        text_append(line, sizeof *m->faults, "matches no operand");
    arena_free(&scratch);
}

static tnsr_status find_partners(struct pairer *m, struct pair *pair, const struct match_row *row)
{
    const struct pairing *p = m->pairing;
    const struct operand *lacker = NULL;
    int found = 0;
    pair->entries = ARENA_NEW(&m->session->arena, const struct tensor_entry *, p->operand_count);
    TRY_ALLOC(pair->entries, m->session->error);
    for (int i = 0; i < p->operand_count; i++) {
        const struct operand *operand = &p->operands[i];
        pair->entries[i] = row->items[i] ? row->items[i]->entry : operand->tensor.entry;
        lacker = operand->is_paired && !pair->entries[i] && !lacker ? operand : lacker;
        found += operand->is_paired && pair->entries[i];
    }
    /* Even under --keep-rest, half of an adapter is a fault. */
    if (lacker && (found > 1 || !m->session->settings->keep_rest))
        note_fault(m, p->lead, pair->name, lacker, row->key);
    for (int i = 0; i < p->operand_count && !lacker; i++)
        if (pair->entries[i] && !entry_is_tensor(pair->entries[i]))
            return tensor_ref_refuse(
                (struct tensor_ref){p->operands[i].tensor.selection, pair->entries[i]},
                m->session->error);
    pair->entries = lacker ? NULL : pair->entries;
    return TNSR_OK;
}

static tnsr_status pair_name(struct pairer *m, const struct match_item *item)
{
    struct session *session = m->session;
    struct pairing *p = m->pairing;
    const struct tensor_ref lead = {p->lead->tensor.selection, item->entry};
    const char *name = item->name;
    const bool fits = item->row || match_key_of(&m->sides[m->lead], name).text;
    struct name_match match = {0};
    TRY_ALLOC(ARENA_GROW(&session->arena, p->pairs, p->count), session->error);
    struct pair *pair = &p->pairs[p->count++];
    *pair = (struct pair){name, lead.entry};
    walk_match_name(session, lead, name, &match);
    /* Coordinates and their kin are no data: they go along with the results. */
    if (!fits || !name_match_takes(match) || entry_is_descriptive(lead.entry) ||
        (lead.entry->is_text && entry_names_its_axis(lead.entry)))
        return TNSR_OK;
    if (!item->row) /* it fits, so it is no tensor */
        return session->settings->keep_rest ? TNSR_OK : selection_skip(session, lead);
    return find_partners(m, pair, item->row);
}

static bool shares_file(const struct operand *a, const struct operand *b)
{
    return a->tensor.selection && b->tensor.selection &&
           identity_equal(a->tensor.selection->file->status.identity,
                          b->tensor.selection->file->status.identity);
}

/* Whether some operand accounts for a tensor of this one's file, which its pattern does not match.
 * Of several patterns on one file, the first reports what none matches. */
static bool is_accounted_for(const struct pairer *m, int own, const char *name)
{
    const struct operand *operands = m->pairing->operands;
    for (int i = 0; i < m->pairing->operand_count; i++)
        if (shares_file(&operands[own], &operands[i]) &&
            (i == m->lead || !operands[i].pattern || i < own ||
             match_key_of(&m->sides[i], name).text))
            return true;
    return false;
}

/* A later operand's tensor that has no partner in the lead is a fault, unless it is left out under
 * its own name or under the one that its partner would have. */
static tnsr_status check_stray(struct pairer *m, int side, const struct match_item *item,
                               struct arena *arena)
{
    struct session *session = m->session;
    const struct operand *lead = m->pairing->lead, *operand = &m->pairing->operands[side];
    const struct tensor_ref tensor = {operand->tensor.selection, item->entry};
    const struct match_key key = match_key_of(&m->sides[side], item->name);
    const struct match_row *row =
        key.text ? table_find(&m->matching.by_key, key.text, key.length) : NULL;
    struct name_match own = {0}, as_lead = {.is_included = !key.text};

    if (entry_is_descriptive(item->entry) || (row && row->items[m->lead]) ||
        (!key.text && is_accounted_for(m, side, item->name)))
        return TNSR_OK;
    if (!counts(item->entry))
        return key.text ? selection_skip(session, tensor) : TNSR_OK;
    walk_match_name(session, tensor, item->name, &own);
    if (row) {
        const char *wanted = name_for(arena, lead, row->key);
        TRY_ALLOC(wanted, session->error);
        name_filter_match(session->name_filter, wanted, item->entry, &as_lead);
    }
    if (!own.is_excluded && name_match_takes(as_lead))
        note_fault(m, operand, item->name, row ? lead : NULL, row ? row->key : NULL);
    return TNSR_OK;
}

static tnsr_status match(struct pairer *m, struct arena *scratch)
{
    const struct pairing *p = m->pairing;

    TRY(match_sides(m->session, m->sides, p->operand_count, scratch, &m->matching));
    for (int i = 0; i < m->sides[m->lead].count; i++)
        TRY(pair_name(m, &m->sides[m->lead].items[i]));
    for (int side = m->lead + 1; side < p->operand_count; side++)
        for (int i = 0; i < m->sides[side].count; i++)
            TRY(check_stray(m, side, &m->sides[side].items[i], scratch));
    TRY(name_filter_finish(m->session->name_filter, &m->session->notifier, m->session->error));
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

static struct pair *find_pair(const struct pairing *p, const struct tensor_entry *lead)
{
    for (struct pair *pair = p->pairs; pair < p->pairs + p->count; pair++)
        if (pair->lead == lead)
            return pair;
    return NULL;
}

/* A head that is a copy of the embedding gets that one's result. Where the two results may differ,
 * the new model is no longer tied. */
static void settle_head(const struct pairer *m, struct tie tie, bool follows)
{
    struct selection *lead = m->pairing->lead->tensor.selection;
    struct pair *head = find_pair(m->pairing, tie.head),
                *embedding = find_pair(m->pairing, tie.embedding);
    struct name_match match = {0};
    if (!tie.is_stated || !head || !embedding ||
        (!head->entries && !m->session->settings->keep_rest))
        return;
    walk_match_name(m->session, (struct tensor_ref){lead, tie.head}, head->name, &match);
    if (follows && embedding->entries && !match.is_excluded) {
        head->entries = embedding->entries;
        head->seed_name = embedding->name;
    }
    selection_checkpoint(lead)->checkpoint.changes.unties = head->entries != embedding->entries;
}

static tnsr_status match_models(struct pairer *m, struct arena *scratch)
{
    const struct pairing *p = m->pairing;
    struct selection ***wholes = ARENA_NEW(scratch, struct selection **, p->operand_count);
    struct tie tie = {0};
    bool follows = false;
    int count = 0;
    TRY_ALLOC(wholes, m->session->error);
    for (struct operand *own = p->lead; own < p->operands + p->operand_count; own++)
        if (own->is_paired && !own->pattern && !p->lead->pattern)
            wholes[count++] = &own->tensor.selection;
    TRY(tie_for_pairing(m->session, wholes, count, &tie, &follows));
    for (int i = 0; i < p->operand_count; i++)
        m->sides[i].selection = p->operands[i].is_paired ? p->operands[i].tensor.selection : NULL;
    TRY(match(m, scratch));
    settle_head(m, tie, follows);
    return TNSR_OK;
}

tnsr_status pairing_make(struct pairing *pairing, struct session *session, struct words operands)
{
    *pairing =
        (struct pairing){.operands = ARENA_NEW(&session->arena, struct operand, operands.count),
                         .operand_count = operands.count};
    struct match_side *sides = ARENA_NEW(&session->arena, struct match_side, operands.count);
    TRY_ALLOC(pairing->operands && sides, session->error);
    for (int i = 0; i < operands.count; i++) {
        struct operand *operand = &pairing->operands[i];
        operand->text = operands.items[i];
        TRY(open_operand(session, operand, &sides[i]));
        pairing->lead = !pairing->lead && operand->is_paired ? operand : pairing->lead;
    }
    if (!pairing->lead)
        return fail_usage(
            session->error,
            "--each: no operand is a whole container, a group, or a NAME with {} in it");

    struct arena scratch = {0};
    const tnsr_status status = match_models(
        &(struct pairer){pairing, session, sides, (int)(pairing->lead - pairing->operands)},
        &scratch);
    arena_free(&scratch);
    return status;
}
