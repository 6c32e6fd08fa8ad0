/* Keeps a header's world coordinates true of a result. FITS numbers axes from 1, beginning with the
 * last. A card such as CD1_2A is of world axis 1, pixel axis 2, and the alternative system A. */
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/fits/fits.h"

enum { MOST_AXES = 99 };

/* What becomes of each axis, by its number in the source. */
struct move {
    int number; /* 0 where it is gone */
    double start, step;
};

struct wcs_card {
    const char *stem;
    int axis, second; /* the second is 0 where there is none */
    const char *system;
};

static const char *const of_one_axis = "CRPIX CRVAL CDELT CTYPE CUNIT CROTA CNAME CRDER CSYER";
static const char *const distortions[] = {"CPDIS", "CQDIS", "CPERR", "D2IM",     "DP1",
                                          "DP2",   "AMD",   "PLT",   "PPO",      "CNPIX",
                                          "WAT",   "PC00",  "CD00",  "XPIXELSZ", "YPIXELSZ"};
static const char *const polynomials[] = {"A_", "B_", "AP_", "BP_"};
static const char *const sections[] = {"LTV",     "LTM",    "DATASEC", "BIASSEC",
                                       "TRIMSEC", "CCDSEC", "WCSAXES"};

#define STARTS_WITH_ANY(name, starts) starts_with_any(name, starts, COUNT_OF(starts))

static bool starts_with_any(const char *name, const char *const *starts, int count)
{
    while (count > 0 && !text_starts_with(name, starts[count - 1]))
        count--;
    return count > 0;
}

static bool parse_card(const char *name, char stem[8], struct wcs_card *card)
{
    const size_t length = strcspn(name, "0123456789");
    char *end;
    if (length > 5 || strlen(name) > 8 || !name[length] || name[length] == '0')
        return false;
    *(char *)mempcpy(stem, name, length) = '\0';
    const bool has_two = text_find_word("CD PC PV PS", ' ', stem) >= 0;
    *card = (struct wcs_card){stem, (int)strtol(name + length, &end, 10)};
    if (has_two && *end == '_')
        card->second = (int)strtol(end + 1, &end, 10);
    else if (has_two || text_find_word(of_one_axis, ' ', stem) < 0)
        return false;
    card->system = end;
    return card->axis <= MOST_AXES && card->second >= 0 && card->second <= MOST_AXES &&
           (!*end || (*end >= 'A' && *end <= 'Z' && !end[1]));
}

static bool is_matrix(const struct wcs_card *card)
{
    return strcmp(card->stem, "CD") == 0 || strcmp(card->stem, "PC") == 0;
}

bool fits_has_wcs(const struct attributes *attributes)
{
    return attributes_find(attributes, "CRPIX1") || attributes_find(attributes, "CTYPE1");
}

/* A longitude and a latitude, such as RA---TAN, mean nothing apart. */
static bool is_celestial(const char *type)
{
    return type && strlen(type) >= 4 &&
           (text_starts_with(type, "RA--") || text_starts_with(type, "DEC-") ||
            text_starts_with(type + 1, "LON") || text_starts_with(type + 1, "LAT") ||
            text_starts_with(type + 2, "LN") || text_starts_with(type + 2, "LT"));
}

static bool can_follow(const struct attributes *attributes, const struct move *moves)
{
    const bool keeps_plane = moves[1].number == 1 && moves[2].number == 2;
    int celestial[2] = {0}; /* axes that are gone, and that stay */
    for (const struct attribute *own = attributes->items;
         own < attributes->items + attributes->count; own++) {
        struct wcs_card card;
        char stem[8];
        if (STARTS_WITH_ANY(own->name, distortions) ||
            (text_ends_with(own->name, "_ORDER") && STARTS_WITH_ANY(own->name, polynomials) &&
             !(keeps_plane && moves[1].step == 1 && moves[2].step == 1)))
            return false;
        if (!parse_card(own->name, stem, &card))
            continue;
        const bool is_zero = !own->texts && attributes_number(attributes, own->name, 0) == 0;
        if (is_matrix(&card) && !is_zero && moves[card.axis].number && !moves[card.second].number)
            return false;
        if (strcmp(stem, "CROTA") == 0 && !is_zero && !keeps_plane)
            return false;
        if (strcmp(stem, "CTYPE") == 0 && own->texts && is_celestial(own->texts[0]))
            celestial[moves[card.axis].number != 0]++;
    }
    return !(celestial[0] && celestial[1]);
}

static const char *name_of(const struct wcs_card *card, bool has_second, struct arena *arena)
{
    return has_second ? arena_printf(arena, "%s%d_%d%s", card->stem, card->axis, card->second,
                                     card->system)
                      : arena_printf(arena, "%s%d%s", card->stem, card->axis, card->system);
}

/* A CRPIX or a CDELT that was left to its default must be stated before it can change. */
static bool state_defaults(struct attributes *attributes, const struct move *moves,
                           struct arena *arena)
{
    for (int i = 0, count = attributes->count; i < count; i++) {
        struct wcs_card card;
        char stem[8];
        if (!parse_card(attributes->items[i].name, stem, &card) ||
            text_find_word("CTYPE CRVAL CRPIX CDELT", ' ', stem) < 0 || !moves[card.axis].number)
            continue;
        const struct move move = moves[card.axis];
        bool has_matrix = false;
        for (int k = 1; k <= 9; k++) {
            const char *name =
                name_of(&(struct wcs_card){"CD", card.axis, k, card.system}, true, arena);
            has_matrix |= name && attributes_find(attributes, name);
        }
        const char *pixel = name_of(&(struct wcs_card){"CRPIX", card.axis, 0, card.system}, false,
                                    arena),
                   *step = name_of(&(struct wcs_card){"CDELT", card.axis, 0, card.system}, false,
                                   arena);
        if (!pixel || !step ||
            ((move.start != 0 || move.step != 1) && !attributes_find(attributes, pixel) &&
             !attributes_set_number(attributes, arena, pixel, TNSR_F64, 0)) ||
            (move.step != 1 && !has_matrix && !attributes_find(attributes, step) &&
             !attributes_set_number(attributes, arena, step, TNSR_F64, 1)))
            return false;
    }
    return true;
}

static double move_value(const struct wcs_card *card, const struct move *moves, double value)
{
    const struct move own = moves[card->axis];
    if (strcmp(card->stem, "CRPIX") == 0)
        return own.start == 0 && own.step == 1 ? value : (value - 1 - own.start) / own.step + 1;
    if (strcmp(card->stem, "CDELT") == 0)
        return value * own.step;
    if (strcmp(card->stem, "CD") == 0)
        return value * moves[card->second].step + 0.0;
    return strcmp(card->stem, "PC") == 0 ? value * (moves[card->second].step / own.step) + 0.0
                                         : value;
}

/* Adds the card as it becomes, unless its axis is gone. */
static bool add_moved(struct attributes *to, const struct attribute *own, struct wcs_card card,
                      const struct move *moves, struct arena *arena)
{
    struct attribute moved = *own;
    double value;
    if (!moves[card.axis].number || (is_matrix(&card) && !moves[card.second].number))
        return true;
    const bool changes =
        attributes_numbers(&(struct attributes){&moved, 1}, own->name, 1, &value) &&
        move_value(&card, moves, value) != value;
    if (changes) {
        value = move_value(&card, moves, value);
        moved.dtype = TNSR_F64;
        moved.numbers = ARENA_COPY(arena, value);
    }
    card.axis = moves[card.axis].number;
    card.second = is_matrix(&card) ? moves[card.second].number : card.second;
    moved.name = name_of(&card, strchr(own->name, '_'), arena);
    return moved.name && (moved.numbers || !changes) && attributes_add(to, arena, &moved);
}

/* Returns whether all are in place. */
static bool find_moves(const struct lineage *lineage, struct move *moves)
{
    const int rank = lineage->source->shape.rank;
    const struct hdu *hdu = lineage->source->format_data;
    bool is_in_place = true;
    for (int number = 1; number <= rank; number++) {
        const int axis = lineage_find_axis(lineage, rank - number);
        if (axis >= 0)
            moves[number] = (struct move){lineage->shape.rank - axis, lineage->axes[axis].start,
                                          lineage->axes[axis].step};
        /* A series has an axis that its files lack. */
        is_in_place &=
            number > hdu->entry->shape.rank ||
            (moves[number].number == number && lineage_keeps_axis(lineage, rank - number));
    }
    return is_in_place;
}

tnsr_status fits_follow(const struct lineage *lineage, struct attributes *attributes,
                        struct arena *arena, tnsr_error *error)
{
    struct move moves[MOST_AXES + 1] = {0};
    struct attributes moved = {0};
    if (!lineage->keeps_format)
        attributes_remove_named(attributes, "CHECKSUM");
    if (!lineage->keeps_units)
        attributes_remove_named(attributes, "BUNIT units");
    if (!lineage->keeps_values ||
        shape_count(&lineage->shape) != ELEMENT_COUNT(&lineage->source->shape))
        attributes_remove_named(attributes, "DATAMIN DATAMAX");
    if (find_moves(lineage, moves))
        return TNSR_OK;
    const bool follows = can_follow(attributes, moves);
    TRY_ALLOC(!follows || state_defaults(attributes, moves, arena), error);
    for (const struct attribute *own = attributes->items;
         own < attributes->items + attributes->count; own++) {
        struct wcs_card card;
        char stem[8];
        if (parse_card(own->name, stem, &card))
            TRY_ALLOC(!follows || add_moved(&moved, own, card, moves, arena), error);
        else if (!STARTS_WITH_ANY(own->name, sections) &&
                 !STARTS_WITH_ANY(own->name, distortions) &&
                 ((follows && moves[1].number == 1) || !STARTS_WITH_ANY(own->name, polynomials)))
            TRY_ALLOC(attributes_add(&moved, arena, own), error);
    }
    *attributes = moved;
    return TNSR_OK;
}
