/* Looking words of the folded text up in the vocabulary.
 *
 * A piece of up to KEY_BYTES is its own key, padded with zeros, so one load of a slot both finds
 * and confirms it. A longer piece has a hash for its key and is compared with the vocabulary.
 * A search stops after MAX_PROBES slots and bisects a list of the pieces that found no room, so a
 * vocabulary whose hashes collide slows neither loading nor predicting by much.
 * Every word passed here must be followed by KEY_BYTES readable bytes. */
#ifndef TB_PIECES_H
#define TB_PIECES_H

#include "characters.h"

enum {
    KEY_BYTES = 12,
    MAX_PROBES = 32,
    MAX_WORD_BYTES = 4 * TB_MAX_WORD,
    /* Most pieces that words are split into have at most this many bytes. */
    SHORT_INITIAL = 8,
    SHORT_CONTINUATION = 4,
    /* The parts of a hash that choose its two bits in a word of the filter. */
    FIRST_BIT = 32,
    SECOND_BIT = 38,
};

#define HASH_MULTIPLIER UINT64_C(0x9E3779B97F4A7C15)

/* The key of a word's first KEY_BYTES. `size` is at most MAX_WORD_BYTES. */
TB_INLINE tb_slot short_key(const uint8_t *word, size_t size) {
    static const int64_t ones[MAX_WORD_BYTES / 8 + 2] = {-1, -1, -1, -1, -1, -1, -1, -1,
                                                         -1, -1, -1, -1, -1, -1, -1, -1};
    const uint8_t *mask = (const uint8_t *)ones + MAX_WORD_BYTES - size;
    tb_slot key = {load64(word) & load64(mask), load32(word + 8) & load32(mask + 8), 0};
    return key;
}

TB_INLINE tb_slot any_key(const uint8_t *word, size_t size) {
    if (size <= KEY_BYTES) return short_key(word, size);
    uint64_t hash = load64(word + size - 8);
    for (size_t at = 0; at + 8 < size; at += 8) {
        hash *= HASH_MULTIPLIER;
        hash ^= hash >> 32 ^ load64(word + at);
    }
    /* No short key has a zero byte before one that is not. */
    tb_slot key = {hash << 8, (uint32_t)size, 0};
    return key;
}

TB_INLINE uint64_t hash_of(tb_slot key) { return (key.low + key.high) * HASH_MULTIPLIER; }

/* What the filter has if a piece starts with these `size` bytes, at most 8, and goes on. */
TB_INLINE uint64_t hash_of_start(const uint8_t *word, size_t size) {
    return ~((load64(word) & low_bits(8 * size)) * HASH_MULTIPLIER);
}

TB_INLINE size_t home_slot(const tb_piece_table *table, tb_slot key) {
    return (size_t)(hash_of(key) >> table->shift);
}

TB_INLINE bool same_key(tb_slot a, tb_slot b) { return !((a.low ^ b.low) | (a.high ^ b.high)); }

/* Most prefixes that WordPiece tries are not pieces. The filter rejects them without a look at the
 * slots, which are 16 times its size and less likely to be in cache. */
TB_INLINE unsigned may_have(const tb_piece_table *table, uint64_t hash) {
    const uint64_t bits = table->filter[hash >> (table->shift + 3)];
    return bits >> (hash >> FIRST_BIT & 63) & bits >> (hash >> SECOND_BIT & 63) & 1;
}

uint32_t tb_find_spilled(const tb_tokeniser *, const tb_piece_table *, const uint8_t *piece,
                         size_t size);

/* The piece's id, or 0. */
TB_INLINE uint32_t find(const tb_tokeniser *tokeniser, const tb_piece_table *table, tb_slot key,
                        const uint8_t *piece, size_t size) {
    for (size_t at = home_slot(table, key), end = at + MAX_PROBES; at < end; at++) {
        const tb_slot slot = table->slots[at & table->mask];
        if (same_key(slot, key) &&
            (size <= KEY_BYTES ||
             !memcmp(piece, tokeniser->long_pieces + tokeniser->piece_starts[slot.id], size)))
            return slot.id;
        if (!slot.id) return 0;
    }
    return tb_find_spilled(tokeniser, table, piece, size);
}

/* Writes the id of the longest piece that `size` bytes start with, and returns its size. If there
 * is none, it writes TB_UNK and returns 0.
 *
 * The filter is asked about every short size at once, with no branch to mispredict. */
TB_INLINE size_t take_piece(const tb_tokeniser *tokeniser, const tb_piece_table *table,
                            size_t n_short, const uint8_t *word, size_t size, uint32_t *id) {
    uint64_t sizes = 0;
    for (size_t n = n_short; n > 1; n--)
        sizes = 2 * sizes + may_have(table, (load64(word) & low_bits(8 * n)) * HASH_MULTIPLIER);
    if ((size > n_short) & may_have(table, hash_of_start(word, n_short)))
        for (size_t n = size < table->longest ? size : table->longest; n > n_short; n--) {
            const tb_slot key = any_key(word, n);
            if (may_have(table, hash_of(key)) && (*id = find(tokeniser, table, key, word, n)))
                return n;
        }
    for (sizes = (2 * sizes + 1) & low_bits(size); sizes;) {
        const size_t n = highest_bit(sizes) + 1;
        if ((*id = find(tokeniser, table, short_key(word, n), word, n))) return n;
        sizes ^= UINT64_C(1) << (n - 1);
    }
    *id = TB_UNK;
    return 0;
}

/* The end of the word of joiners that starts here. */
TB_INLINE const uint8_t *word_end(const uint8_t *at, const uint8_t *end) {
    for (size_t n = 0; n < TB_MAX_WORD && at < end && is_joiner(*at); at++) n += *at < MORE;
    return at;
}

#endif
