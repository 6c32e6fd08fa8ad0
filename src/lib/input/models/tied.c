/* Finds a model's head and embedding, and gives several models the same names for them. */
#include "input/models/tied.h"

#include "base/sizes.h"
#include "base/text.h"
#include "input/coordinate_match.h"

static bool has_last_words(const char *name, const char *const *endings, int count)
{
    for (int i = 0; i < count; i++) {
        const size_t length = strlen(name), own = strlen(endings[i]);
        if (text_ends_with(name, endings[i]) && (length == own || name[length - own - 1] == '.'))
            return true;
    }
    return false;
}

bool name_is_of_head(const char *name)
{
    static const char *const endings[] = {"lm_head.weight", "embed_out.weight",
                                          "lm_head.decoder.weight", "predictions.decoder.weight"};
    return has_last_words(name, endings, COUNT_OF(endings));
}

bool name_is_of_embedding(const char *name)
{
    static const char *const endings[] = {"embed_tokens.weight",    "wte.weight",
                                          "word_embeddings.weight", "embed_in.weight",
                                          "shared.weight",          "tok_embeddings.weight",
                                          "embeddings.weight"};
    return has_last_words(name, endings, COUNT_OF(endings));
}

/* The halves of an encoder and decoder may each have a copy of one that they share. */
struct tie tie_find(const struct model *model)
{
    const cJSON *setting = json_find_member(model->configuration, "tie_word_embeddings");
    const struct tensor_entry *shared = NULL;
    struct tie tie = {.is_denied = cJSON_IsFalse(setting)};
    int embeddings = 0;
    for (int i = 0; i < model->count; i++) {
        const struct tensor_entry *entry = model->entries[i];
        if (!entry || !entry_is_tensor(entry) || !text_ends_with(entry->name, ".weight"))
            continue;
        tie.head = !tie.head && name_is_of_head(entry->name) ? entry : tie.head;
        if (!name_is_of_embedding(entry->name))
            continue;
        shared = text_ends_with(entry->name, "shared.weight") ? entry : shared;
        tie.embedding = embeddings++ ? NULL : entry;
    }
    tie.embedding = shared ? shared : tie.embedding;
    tie.is_stated = cJSON_IsTrue(setting) && tie.embedding;
    return tie;
}

tnsr_status tie_add_head(struct model *model, const char *name, const struct tensor_entry *entry)
{
    const struct shape shape = model_shape(model, entry);
    TRY(model_index(model));
    return model_derive(model, name, entry->dtype, &shape,
                        &(struct derivation){"x", {model_part(model, "x", entry)}});
}

tnsr_status tie_for_comparing(struct session *session, struct selection *sides[2])
{
    struct model models[2];
    struct tie ties[2];
    if (!selection_checkpoint(sides[0]) && !selection_checkpoint(sides[1]))
        return TNSR_OK;
    for (int i = 0; i < 2; i++) {
        TRY(model_open(&models[i], session, sides[i]));
        ties[i] = tie_find(&models[i]);
    }
    for (int i = 0; i < 2; i++) {
        if (ties[i].is_stated && !ties[i].head && ties[1 - i].head)
            TRY(tie_add_head(&models[i], ties[1 - i].head->name, ties[i].embedding));
        TRY(model_close(&models[i], &sides[i]));
    }
    return TNSR_OK;
}

struct comparing {
    struct tensor_ref head, embedding;
    bool *are_equal;
};

static tnsr_status compare_head(struct session *session, void *context)
{
    const struct comparing *c = context;
    struct node *head = source_node(session, c->head),
                *embedding = source_node(session, c->embedding);
    TRY_NODE(session, head && embedding);
    return coordinate_values_agree(session, head, embedding, false, c->are_equal);
}

tnsr_status tie_compare(const struct model *model, struct tie tie, bool *is_copy)
{
    *is_copy =
        tie.embedding && shape_equal(SHAPE_OF(&tie.head->shape), SHAPE_OF(&tie.embedding->shape));
    return *is_copy ? session_evaluate_now(model->session, compare_head,
                                           &(struct comparing){{model->stored, tie.head},
                                                               {model->stored, tie.embedding},
                                                               is_copy})
                    : TNSR_OK;
}

struct side {
    struct model model;
    struct tie tie;
};

tnsr_status tie_for_pairing(struct session *session, struct selection ***selections, int count,
                            struct tie *lead, bool *follows)
{
    struct side *sides = ARENA_NEW(&session->arena, struct side, count);
    const char *name = NULL;
    bool has_checkpoint = false, is_any_tied = false;
    TRY_ALLOC(sides, session->error);
    for (int i = 0; i < count; i++)
        has_checkpoint |= selection_checkpoint(*selections[i]) != NULL;
    for (int i = 0; has_checkpoint && i < count; i++) {
        TRY(model_open(&sides[i].model, session, *selections[i]));
        sides[i].tie = tie_find(&sides[i].model);
        name = !name && sides[i].tie.head ? sides[i].tie.head->name : name;
        is_any_tied |= sides[i].tie.is_stated;
    }
    if (!name || !is_any_tied)
        return TNSR_OK;
    *follows = sides->tie.is_stated || (!sides->tie.head && sides->tie.embedding);
    for (int i = 0; i < count && *follows; i++)
        if (sides[i].tie.head)
            TRY(tie_compare(&sides[i].model, sides[i].tie, follows));
    const bool needs_heads = sides->tie.head || !*follows;
    for (struct side *side = sides; side < sides + count; side++) {
        TRY(model_index(&side->model));
        if (needs_heads && !side->tie.head && side->tie.is_stated)
            TRY(tie_add_head(&side->model, name, side->tie.embedding));
        if (!needs_heads && side->tie.head)
            model_remove(&side->model, side->tie.head);
        TRY(model_close(&side->model, selections[side - sides]));
    }
    *lead = tie_find(&sides->model);
    return TNSR_OK;
}
