/* Reading UTF-8, and the table that says how each character is written in the folded text.
 *
 * The folded text is not UTF-8, but is made so that words are short and easy to find. Letters,
 * digits and punctuation of ASCII are themselves. Each other character of the vocabulary has a
 * symbol of one to four bytes from 0x80, of which only the last is below MORE. Common joiners have
 * the shortest. Any byte of a symbol joins, so a word by itself is put between spaces. */
#ifndef TB_CHARACTERS_H
#define TB_CHARACTERS_H

#include "../core.h"
#include "../portable.h"

enum { N_CHARACTERS = 0x110000, PAGE = 64, MORE = 0xE0 };
enum { DOT_ABOVE = 0x307, REPLACEMENT = 0xFFFD };

/* A character's entry: its combining class, whether the vocabulary has c and ##c, and whether and
 * where it has an expansion. */
enum { STARTS = 0x80, CONTINUES = 0x100, MAPPED = 0x200, LENGTH_SHIFT = 10, START_SHIFT = 15 };
#define TB_CLASS(entry) ((entry) & 0x3Fu)
#define TB_JOINS(entry) ((entry) & STARTS && (entry) & CONTINUES)
#define TB_LENGTH(entry) ((entry) >> LENGTH_SHIFT & 0x1Fu)
#define TB_START(entry) ((entry) >> START_SHIFT)

/* A form's first_class, if it is empty, or if it is too long or depends on what is before it. */
enum { DROPPED = 62, NOT_SIMPLE = 63 };

/* The index of a character's entry and form. */
TB_INLINE size_t place_of(const tb_characters *characters, uint32_t code) {
    return (size_t)characters->pages[code / PAGE] * PAGE + code % PAGE;
}

TB_INLINE bool is_ascii_joiner(uint32_t code) { return code - 'a' < 26 || code - '0' < 10; }

/* Whether a byte of the folded text joins. */
TB_INLINE bool is_joiner(uint8_t byte) { return byte >= 0x80 || is_ascii_joiner(byte); }

/* Reads one character and moves past it. What is not UTF-8 gives REPLACEMENT, as often as it does
 * in Python and in browsers, except that the three bytes of a surrogate are one character. */
TB_INLINE uint32_t decode(const uint8_t **text, const uint8_t *end) {
    const uint32_t first = *(*text)++;
    if (first < 0x80) return first;
    if (first < 0xC2 || first > 0xF4) return REPLACEMENT;
    unsigned n_left = first < 0xE0 ? 1 : first < 0xF0 ? 2 : 3;
    uint32_t code = first & 0x3Fu >> n_left;
    /* The second byte shows whether the form is too long, or the code too large. */
    unsigned lowest = first == 0xE0 ? 0xA0 : first == 0xF0 ? 0x90 : 0x80;
    unsigned highest = first == 0xF4 ? 0x8F : 0xBF;
    for (; n_left; n_left--, lowest = 0x80, highest = 0xBF) {
        if (*text == end || **text < lowest || **text > highest) return REPLACEMENT;
        code = code << 6 | (*(*text)++ & 0x3Fu);
    }
    return code;
}

/* Whether the text can be folded in two parts that meet here, since no mark could move past. */
TB_INLINE bool can_cut(const tb_characters *characters, const uint8_t *at, const uint8_t *end) {
    if (at == end || *at < 0x80) return true;
    return *at >= 0xC0 && !characters->forms[place_of(characters, decode(&at, end))].first_class;
}

/* Fills in the entries' folding. Call tb_characters_free whatever the result. */
tb_status tb_characters_init(tb_characters *, unsigned folding_version);
void tb_characters_free(tb_characters *);
/* An entry that may be changed until the next call, or NULL if memory is short. */
uint32_t *tb_own_entry(tb_characters *, uint32_t code);
/* The form of a character that has its own entry. It is given a bare symbol if it has none. */
tb_form tb_name_character(tb_characters *, uint32_t code, uint32_t *n_symbols);
/* Completes every form, once the vocabulary's characters are named. */
void tb_finish_forms(tb_characters *);

#endif
