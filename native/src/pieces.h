/* Looking words up in the vocabulary.
 *
 * A piece of up to KEY_BYTES is its own key, padded with zeros, so one load of a slot both finds
 * and confirms it. A longer piece has a hash for its key and is compared with the vocabulary.
 * Every word passed here must be followed by KEY_BYTES readable bytes. */
#ifndef TB_PIECES_H
#define TB_PIECES_H

#include "core.h"
#include "portable.h"

enum { KEY_BYTES = 12 };

#define HASH_MULTIPLIER UINT64_C(0x9E3779B97F4A7C15)

/* The key of a word's first KEY_BYTES. `size` is at most TB_WINDOW. */
TB_INLINE tb_slot short_key(const uint8_t *word, size_t size) {
    static const int64_t ones[TB_WINDOW / 8 + 2] = {-1, -1, -1, -1, -1, -1, -1, -1};
    const uint8_t *mask = (const uint8_t *)ones + TB_WINDOW - size;
    tb_slot key = {load64(word) & load64(mask), load32(word + 8) & load32(mask + 8), 0};
    return key;
}

TB_INLINE uint64_t hash_of(tb_slot key) { return (key.low + key.high) * HASH_MULTIPLIER; }

TB_INLINE size_t home_slot(const tb_piece_table *table, tb_slot key) {
    return (size_t)(hash_of(key) >> table->shift);
}

TB_INLINE bool same_key(tb_slot a, tb_slot b) { return !((a.low ^ b.low) | (a.high ^ b.high)); }

/* WordPiece. Writes at most one id per character and returns how many. */
size_t tb_spell(const tb_tokeniser *, const uint8_t *word, size_t size, uint32_t *ids);

TB_INLINE void fetch_row(const int8_t *rows, size_t row_bytes, uint32_t id) {
    for (size_t at = 0; at < row_bytes; at += TB_LANES) TB_PREFETCH_L2(rows + id * row_bytes + at);
}

/* Writes the ids of any word and returns their end. */
TB_INLINE uint32_t *add_spelt(const tb_tokeniser *tokeniser, const uint8_t *word, size_t size,
                              const tb_sink *sink, uint32_t *ids) {
    for (size_t n = tb_spell(tokeniser, word, size, ids); n; n--)
        fetch_row(sink->rows, sink->row_bytes, *ids++);
    return ids;
}

/* Adds `n` words, which lie end to end in at most TB_STRETCH bytes, to the sink. */
void tb_add_words(const tb_tokeniser *, const uint8_t *words, const uint8_t *sizes, size_t n,
                  tb_sink *);

#endif
