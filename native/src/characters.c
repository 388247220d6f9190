/* Building the table of characters from the packed folding tables. */
#include "characters.h"

#include <stdlib.h>

#include "folding_data.h"

enum { MAX_FORM = 18 }; /* characters in a folded form */

/* Makes room for `n_more` items after `n`. An array's capacity is always a power of two. */
static bool reserve(uint32_t **array, size_t n, size_t n_more) {
    if (n && highest_bit(n) == highest_bit(n + n_more)) return true;
    uint32_t *larger = realloc(*array, sizeof *larger << (highest_bit(n + n_more + 1) + 1));
    if (larger) *array = larger;
    return larger != NULL;
}

static bool add_page(tb_characters *characters) {
    const size_t n = characters->n_pages++ * PAGE;
    if (!reserve(&characters->entries, n, PAGE)) return false;
    memset(characters->entries + n, 0, PAGE * sizeof *characters->entries);
    return true;
}

uint32_t *tb_own_entry(tb_characters *characters, uint32_t code) {
    uint16_t *page = &characters->pages[code / PAGE];
    if (!*page) {
        *page = (uint16_t)characters->n_pages;
        if (!add_page(characters)) return NULL;
    }
    return characters->entries + (size_t)*page * PAGE + code % PAGE;
}

static bool set_form(tb_characters *characters, uint32_t code, const uint32_t *form, size_t n) {
    const size_t start = characters->n_expansions;
    uint32_t *entry = tb_own_entry(characters, code);
    if (!entry || !reserve(&characters->expansions, start, n)) return false;
    memcpy(characters->expansions + start, form, n * sizeof *form);
    characters->n_expansions += n;
    *entry = (uint32_t)(MAPPED | n << LENGTH_SHIFT | start << START_SHIFT);
    return true;
}

static bool set_class(tb_characters *characters, uint32_t code, uint32_t rank) {
    uint32_t *entry = tb_own_entry(characters, code);
    if (entry) *entry = rank;
    return entry != NULL;
}

/* A number in signed LEB128. A negative one wraps. */
static uint32_t unpack_number(const uint8_t **at) {
    for (uint32_t number = 0, shift = 0;; shift += 7) {
        const uint32_t byte = *(*at)++;
        number += (byte & 0x7F) << shift;
        if (byte < 0x80) return number - ((byte & 0x40) << (shift + 1));
    }
}

static bool unpack(tb_characters *characters, const uint8_t *at) {
    const bool has_classes = at == MARK_CLASSES;
    uint32_t code = 0, numbers[MAX_FORM] = {0};
    for (uint32_t n_rows; (n_rows = unpack_number(&at));)
        for (const uint8_t *steps = at; n_rows; n_rows--) {
            at = steps;
            code += unpack_number(&at);
            const size_t n = unpack_number(&at);
            for (size_t i = 0; i < n; i++) numbers[i] += unpack_number(&at);
            if (!(has_classes ? set_class(characters, code, numbers[0])
                              : set_form(characters, code, numbers, n)))
                return false;
        }
    return true;
}

/* A Hangul syllable folds to its initial, its vowel and, if it has one, its final. */
static bool add_hangul(tb_characters *characters) {
    uint32_t code = 0xAC00, form[3];
    for (form[0] = 0x1100; form[0] <= 0x1112; form[0]++)
        for (form[1] = 0x1161; form[1] <= 0x1175; form[1]++)
            for (form[2] = 0x11A7; form[2] <= 0x11C2; form[2]++)
                if (!set_form(characters, code++, form, form[2] == 0x11A7 ? 2 : 3)) return false;
    return true;
}

tb_status tb_characters_init(tb_characters *characters, unsigned folding_version) {
    static const uint8_t *const tables[1 + TB_NEWEST_FOLDING] = {MARK_CLASSES, FOLDING_1, FOLDING_2};
    *characters = (tb_characters){0};
    if (!folding_version || folding_version > TB_NEWEST_FOLDING) return TB_INVALID;
    characters->pages = calloc(N_CHARACTERS / PAGE, sizeof *characters->pages);
    bool done = characters->pages && add_page(characters) && add_hangul(characters);
    for (size_t i = 0; done && i <= folding_version; i++) done = unpack(characters, tables[i]);
    return done ? TB_OK : TB_NO_MEMORY;
}

void tb_characters_free(tb_characters *characters) {
    free(characters->pages);
    free(characters->entries);
    free(characters->expansions);
}
