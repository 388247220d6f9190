/* Building the table of characters: entries from the packed folding tables, and then forms. */
#include "characters.h"

#include <stdlib.h>

#include "folding_data.h"

enum { MAX_EXPANSION = 18, IOTA_SUBSCRIPT = 0x345, IOTA = 0x3B9 };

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

static bool expand(tb_characters *characters, uint32_t code, const uint32_t *to, size_t n) {
    const size_t start = characters->n_expansions;
    uint32_t *entry = tb_own_entry(characters, code);
    if (!entry || !reserve(&characters->expansions, start, n)) return false;
    memcpy(characters->expansions + start, to, n * sizeof *to);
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
    uint32_t code = 0, numbers[MAX_EXPANSION] = {0};
    for (uint32_t n_rows; (n_rows = unpack_number(&at));)
        for (const uint8_t *steps = at; n_rows; n_rows--) {
            at = steps;
            code += unpack_number(&at);
            const size_t n = unpack_number(&at);
            for (size_t i = 0; i < n; i++) numbers[i] += unpack_number(&at);
            if (!(has_classes ? set_class(characters, code, numbers[0])
                              : expand(characters, code, numbers, n)))
                return false;
        }
    return true;
}

/* A Hangul syllable folds to its initial, its vowel and, if it has one, its final. */
static bool add_hangul(tb_characters *characters) {
    uint32_t code = 0xAC00, parts[3];
    for (parts[0] = 0x1100; parts[0] <= 0x1112; parts[0]++)
        for (parts[1] = 0x1161; parts[1] <= 0x1175; parts[1]++)
            for (parts[2] = 0x11A7; parts[2] <= 0x11C2; parts[2]++)
                if (!expand(characters, code++, parts, parts[2] == 0x11A7 ? 2 : 3)) return false;
    return true;
}

tb_status tb_characters_init(tb_characters *characters, unsigned folding_version) {
    static const uint8_t *const tables[] = {MARK_CLASSES, FOLDING_1, FOLDING_2};
    _Static_assert(sizeof tables / sizeof *tables == 1 + TB_NEWEST_FOLDING, "one for each version");
    *characters = (tb_characters){0};
    if (!folding_version || folding_version > TB_NEWEST_FOLDING) return TB_INVALID;
    characters->pages = calloc(N_CHARACTERS / PAGE, sizeof *characters->pages);
    bool done = characters->pages && add_page(characters) && add_hangul(characters);
    for (size_t i = 0; done && i <= folding_version; i++) done = unpack(characters, tables[i]);
    return done ? TB_OK : TB_NO_MEMORY;
}

/* Symbol 0 is for unknown characters. */
static tb_form symbol(uint32_t number) {
    tb_form form = {.bytes = {(uint8_t)(0x80 + number % (MORE - 0x80))}, .size = 1};
    for (number /= MORE - 0x80; number; number /= 0x100 - MORE) {
        memmove(form.bytes + 1, form.bytes, form.size++);
        form.bytes[0] = (uint8_t)(MORE + number % (0x100 - MORE));
    }
    return form;
}

tb_form tb_name_character(tb_characters *characters, uint32_t code, uint32_t *n_symbols) {
    const size_t place = place_of(characters, code);
    tb_form *form = &characters->forms[place];
    if (form->size) return *form;
    if (code < 0x80 && is_ascii_joiner(code) == TB_JOINS(characters->entries[place]))
        return *form = (tb_form){.bytes = {(uint8_t)code}, .size = 1};
    return *form = symbol(++*n_symbols);
}

static tb_form own_form(tb_form name, uint32_t entry) {
    tb_form form = name.size ? name : symbol(0);
    if (!TB_JOINS(entry) && form.bytes[0] >= 0x80) {
        memmove(form.bytes + 1, form.bytes, 4);
        form.bytes[0] = form.bytes[form.size + 1] = ' ';
        form.size += 2;
    }
    form.first_class = form.last_class = TB_CLASS(entry);
    return form;
}

static tb_form expanded_form(const tb_characters *characters, uint32_t entry) {
    const uint32_t *codes = characters->expansions + TB_START(entry);
    tb_form form = {.first_class = DROPPED};
    for (size_t i = 0; i < TB_LENGTH(entry); i++) {
        const size_t place = place_of(characters, codes[i]);
        const tb_form part = characters->forms[place];
        const unsigned rank = TB_CLASS(characters->entries[place]);
        if (!i) form.first_class = part.first_class;
        if (form.size + part.size > (int)sizeof form.bytes || (rank && rank < form.last_class) ||
            (codes[i] == DOT_ABOVE && form.first_class))
            return (tb_form){.first_class = NOT_SIMPLE};
        form.last_class = rank;
        if (codes[i] == DOT_ABOVE && codes[i - 1] == 'i') continue;
        memcpy(form.bytes + form.size, part.bytes, part.size);
        form.size += part.size;
    }
    return form;
}

void tb_finish_forms(tb_characters *characters) {
    const size_t n = characters->n_pages * PAGE;
    const uint32_t *entries = characters->entries;
    tb_form *forms = characters->forms;
    const tb_form unknown = own_form((tb_form){0}, 0);
    for (size_t i = 0; i < n; i++)
        if (!(entries[i] & MAPPED))
            forms[i] = entries[i] || forms[i].size ? own_form(forms[i], entries[i]) : unknown;

    forms[place_of(characters, ' ')] = (tb_form){.bytes = {' '}, .size = 1};
    forms[place_of(characters, DOT_ABOVE)].first_class = NOT_SIMPLE; /* it is dropped after i */
    const size_t subscript = place_of(characters, IOTA_SUBSCRIPT); /* it is sorted as a mark */
    forms[subscript] = forms[place_of(characters, IOTA)];
    forms[subscript].first_class = forms[subscript].last_class = TB_CLASS(entries[subscript]);

    for (size_t i = 0; i < n; i++)
        if (entries[i] & MAPPED) forms[i] = expanded_form(characters, entries[i]);
}

void tb_characters_free(tb_characters *characters) {
    free(characters->pages);
    free(characters->entries);
    free(characters->expansions);
}
