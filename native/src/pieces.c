/* The vocabulary's hash tables, and WordPiece on them. */
#include "pieces.h"

#include <stdlib.h>

enum { MAX_PIECE_BYTES = 4 * TB_MAX_WORD, SLOTS_PER_PIECE = 2 };

TB_INLINE tb_slot any_key(const uint8_t *word, size_t size) {
    if (size <= KEY_BYTES) return short_key(word, size);
    uint64_t hash = load64(word + size - 8);
    for (size_t at = 0; at + 8 < size; at += 8) {
        hash *= HASH_MULTIPLIER;
        hash ^= hash >> 32 ^ load64(word + at);
    }
    tb_slot key = {hash, 0xFF000000u | (uint32_t)size, 0}; /* UTF-8 has no byte 0xFF */
    return key;
}

/* Most prefixes that WordPiece tries are not pieces. The filter rejects them without a look at the
 * slots, which are 16 times its size and less likely to be in cache. */
TB_INLINE unsigned filter_bits(const tb_piece_table *table, tb_slot key) {
    uint64_t hash = hash_of(key) >> (table->shift - 6);
    return 1u << (hash & 7) | 1u << (hash >> 3 & 7);
}

TB_INLINE uint32_t find(const tb_tokeniser *tokeniser, const tb_piece_table *table,
                        const uint8_t *word, size_t size, bool is_likely) {
    tb_slot key = any_key(word, size);
    size_t at = home_slot(table, key);
    if (!is_likely && filter_bits(table, key) & ~table->filter[at]) return 0;
    for (;; at = (at + 1) & table->mask) {
        tb_slot slot = table->slots[at];
        if (!slot.id) return 0;
        if (same_key(slot, key) &&
            (size <= KEY_BYTES ||
             !memcmp(word, tokeniser->pieces + tokeniser->piece_starts[slot.id], size)))
            return slot.id;
    }
}

size_t tb_spell(const tb_tokeniser *tokeniser, const uint8_t *word, size_t size, uint32_t *ids) {
    const tb_piece_table *table = &tokeniser->initials;
    size_t n = 0;
    while (size) {
        size_t end = size < table->longest ? size : table->longest;
        uint32_t id = 0;
        for (; end; end--) {
            if (end < size && (word[end] & 0xC0) == 0x80) continue; /* inside a character */
            if ((id = find(tokeniser, table, word, end, !n && end == size))) break;
        }
        ids[n++] = id ? id : TB_UNK;
        if (!id) break;
        word += end;
        size -= end;
        table = &tokeniser->continuations;
    }
    return n;
}

void tb_add_words(const tb_tokeniser *tokeniser, const uint8_t *words, const uint8_t *sizes,
                  size_t n, tb_sink *sink) {
    const tb_piece_table *table = &tokeniser->initials;
    for (size_t i = 0, at = 0; i < n; at += sizes[i++])
        TB_PREFETCH(table->slots + home_slot(table, any_key(words + at, sizes[i])));
    if (sink->n >= TB_CHUNK) sink->empty(sink);
    uint32_t *ids = sink->ids + sink->n;
    for (size_t i = 0; i < n; words += sizes[i++])
        ids = add_spelt(tokeniser, words, sizes[i], sink, ids);
    sink->n = (size_t)(ids - sink->ids);
}

static bool allocate(tb_piece_table *table, size_t n_pieces) {
    unsigned bits = 4;
    while (((size_t)1 << bits) < SLOTS_PER_PIECE * n_pieces) bits++;
    table->mask = ((size_t)1 << bits) - 1;
    table->shift = 64 - bits;
    table->slots = calloc(table->mask + 1, sizeof *table->slots);
    table->filter = calloc(table->mask + 1, sizeof *table->filter);
    return table->slots && table->filter;
}

static void insert(tb_piece_table *table, const uint8_t *piece, size_t size, uint32_t id) {
    if (!size || size > MAX_PIECE_BYTES) return; /* no word could match it */
    uint8_t padded[MAX_PIECE_BYTES + KEY_BYTES] = {0};
    memcpy(padded, piece, size);
    tb_slot slot = any_key(padded, size);
    slot.id = id;
    size_t at = home_slot(table, slot);
    table->filter[at] |= (uint8_t)filter_bits(table, slot);
    while (table->slots[at].id) at = (at + 1) & table->mask;
    table->slots[at] = slot;
    if (size > table->longest) table->longest = size;
}

/* Every piece ends with a newline, so this never reads past the vocabulary. */
static bool continues(const uint8_t *piece) { return piece[0] == '#' && piece[1] == '#'; }

static bool folding_is_valid(const tb_tokeniser *tokeniser, size_t n_expansions) {
    bool valid = true;
    for (size_t code = 0; code < TB_N_CHARACTERS; code++) {
        uint32_t entry = tokeniser->characters[code];
        valid &= TB_START(entry) + TB_LENGTH(entry) <= n_expansions;
    }
    for (size_t at = 0; at < n_expansions; at++)
        valid &= tokeniser->expansions[at] < TB_N_CHARACTERS;
    return valid;
}

static bool has_usual_ascii(const uint32_t *characters) {
    for (unsigned c = '!'; c <= '~'; c++) {
        bool joins = (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9');
        if (!TB_MAPPED(characters[c]) && joins != (TB_JOINS(characters[c]) != 0)) return false;
    }
    return true;
}

tb_status tb_tokeniser_init(tb_tokeniser *tokeniser, const uint8_t *pieces, size_t pieces_size,
                            const uint32_t *characters, const uint32_t *expansions,
                            size_t n_expansions, unsigned skips) {
    *tokeniser = (tb_tokeniser){.pieces = pieces, .characters = characters,
                                .expansions = expansions, .skips = skips};
    if (!pieces_size || pieces_size > INT32_MAX || pieces[pieces_size - 1] != '\n' ||
        !folding_is_valid(tokeniser, n_expansions))
        return TB_INVALID;
    tokeniser->usual_ascii = has_usual_ascii(characters);

    const uint8_t *end = pieces + pieces_size;
    size_t n_continuations = 0;
    for (const uint8_t *piece = pieces; piece < end; tokeniser->n_pieces++) {
        n_continuations += continues(piece);
        piece = (const uint8_t *)memchr(piece, '\n', (size_t)(end - piece)) + 1;
    }
    if (tokeniser->n_pieces <= TB_UNK) return TB_INVALID;
    tokeniser->piece_starts = calloc(tokeniser->n_pieces, sizeof *tokeniser->piece_starts);
    if (!tokeniser->piece_starts ||
        !allocate(&tokeniser->initials, tokeniser->n_pieces - n_continuations) ||
        !allocate(&tokeniser->continuations, n_continuations))
        return TB_NO_MEMORY;

    const uint8_t *piece = pieces;
    for (uint32_t id = 0; id < tokeniser->n_pieces; id++) {
        const uint8_t *newline = memchr(piece, '\n', (size_t)(end - piece));
        tb_piece_table *table = &tokeniser->initials;
        if (continues(piece)) {
            table = &tokeniser->continuations;
            piece += 2;
        }
        tokeniser->piece_starts[id] = (uint32_t)(piece - pieces);
        if (id > TB_UNK) insert(table, piece, (size_t)(newline - piece), id);
        piece = newline + 1;
    }
    return TB_OK;
}

void tb_tokeniser_free(tb_tokeniser *tokeniser) {
    free(tokeniser->piece_starts);
    free(tokeniser->initials.slots);
    free(tokeniser->initials.filter);
    free(tokeniser->continuations.slots);
    free(tokeniser->continuations.filter);
}
