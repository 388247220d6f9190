/* Reading UTF-8, and the table that says how each character folds and whether it joins. */
#ifndef TB_CHARACTERS_H
#define TB_CHARACTERS_H

#include "core.h"
#include "portable.h"

enum { N_CHARACTERS = 0x110000, PAGE = 64, REPLACEMENT = 0xFFFD };

/* A character's entry: its combining class, two flags, and where its folded form is. */
enum { JOINS = 0x100, MAPPED = 0x200, LENGTH_SHIFT = 10, START_SHIFT = 15 };
#define TB_CLASS(entry) ((entry) & 0xFFu)
#define TB_JOINS(entry) ((entry) & JOINS)
#define TB_MAPPED(entry) ((entry) & MAPPED)
#define TB_LENGTH(entry) ((entry) >> LENGTH_SHIFT & 0x1Fu)
#define TB_START(entry) ((entry) >> START_SHIFT)

TB_INLINE uint32_t entry_of(const tb_characters *characters, uint32_t code) {
    return characters->entries[(size_t)characters->pages[code / PAGE] * PAGE + code % PAGE];
}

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

TB_INLINE size_t encode(uint32_t code, uint8_t *b) {
    if (code < 0x80) {
        b[0] = (uint8_t)code;
        return 1;
    }
    if (code < 0x800) {
        b[0] = (uint8_t)(0xC0 | code >> 6);
        b[1] = (uint8_t)(0x80 | (code & 0x3F));
        return 2;
    }
    if (code < 0x10000) {
        b[0] = (uint8_t)(0xE0 | code >> 12);
        b[1] = (uint8_t)(0x80 | (code >> 6 & 0x3F));
        b[2] = (uint8_t)(0x80 | (code & 0x3F));
        return 3;
    }
    b[0] = (uint8_t)(0xF0 | code >> 18);
    b[1] = (uint8_t)(0x80 | (code >> 12 & 0x3F));
    b[2] = (uint8_t)(0x80 | (code >> 6 & 0x3F));
    b[3] = (uint8_t)(0x80 | (code & 0x3F));
    return 4;
}

/* Fills in the folding, but not what joins. Call tb_characters_free whatever the result. */
tb_status tb_characters_init(tb_characters *, unsigned folding_version);
void tb_characters_free(tb_characters *);
/* An entry that may be changed until the next call, or NULL if memory is short. */
uint32_t *tb_own_entry(tb_characters *, uint32_t code);

#endif
