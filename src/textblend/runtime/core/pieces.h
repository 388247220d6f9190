/* Looking words up in the vocabulary.
 *
 * A piece of up to KEY_BYTES is its own key, padded with zeros, so a single load of a slot finds
 * it and proves it. A longer piece has a hash for its key and is compared with the vocabulary.
 * Every word passed here must be followed by KEY_BYTES readable bytes. */
#ifndef TB_PIECES_H
#define TB_PIECES_H

#include "core.h"
#include "portable.h"

enum { KEY_BYTES = 12 };

#define HASH_MULTIPLIER UINT64_C(0x9E3779B97F4A7C15)

TB_INLINE tb_slot short_key(const uint8_t *word, size_t size) {
    static const uint8_t ones[2 * KEY_BYTES] = {255, 255, 255, 255, 255, 255,
                                                255, 255, 255, 255, 255, 255};
    const uint8_t *mask = ones + KEY_BYTES - size;
    tb_slot key = {load64(word) & load64(mask), load32(word + 8) & load32(mask + 8), 0};
    return key;
}

TB_INLINE size_t home_slot(const tb_piece_table *table, tb_slot key) {
    return (size_t)((key.low + key.high * UINT64_C(0x85EBCA77)) * HASH_MULTIPLIER >> table->shift);
}

TB_INLINE bool same_key(tb_slot a, tb_slot b) { return !((a.low ^ b.low) | (a.high ^ b.high)); }

/* The word's id if it is in its home slot, as common words are, having gone in first; else 0. */
TB_INLINE uint32_t find_at_home(const tb_piece_table *table, const uint8_t *word, size_t size) {
    if (!TB_LIKELY(size <= KEY_BYTES)) return 0;
    tb_slot key = short_key(word, size), slot = table->slots[home_slot(table, key)];
    return TB_LIKELY(same_key(slot, key)) ? slot.id : 0;
}

/* WordPiece. Writes at most one id per character and returns how many. */
size_t tb_spell(const tb_tokeniser *, const uint8_t *word, size_t size, uint32_t *ids);

#endif
