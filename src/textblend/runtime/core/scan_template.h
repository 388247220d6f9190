/* The tokeniser's path for ASCII, compiled once for each kernel.
 *
 * The including file defines TARGET and
 *   byte_classes classify(const uint8_t *text, size_t size, uint8_t *lowered)
 * which reads `size` bytes, at most TB_WINDOW, as if zeros followed, and writes TB_WINDOW. */

/* A word that has been found but not yet looked up. */
typedef struct {
    tb_slot key; /* of its first KEY_BYTES, with its home slot in place of an id */
    uint32_t first, size;
} found_word;

/* Finds the words of up to TB_STRETCH bytes and starts fetching their slots. Moves `*text` past
 * them, and sets `*stuck` if what follows is not for this path. */
TARGET TB_INLINE found_word *find_words(const tb_piece_table *table, const uint8_t **text,
                                        const uint8_t *end, uint8_t *lowered, found_word *words,
                                        bool *stuck) {
    size_t at = 0, size = (size_t)(end - *text);
    while (at < size && at + TB_WINDOW <= TB_STRETCH && !*stuck) {
        size_t left = size - at, used = left < TB_WINDOW ? left : TB_WINDOW;
        /* Among so many scattered reads, the processor does not see that the text is a stream. */
        TB_PREFETCH(*text + at + (left > TB_TEXT_AHEAD ? TB_TEXT_AHEAD : 0));
        byte_classes is = classify(*text + at, used, lowered + at);
        if (is.beyond_ascii || left > TB_WINDOW) {
            /* Leave out the last word of the ASCII, which may go on. */
            uint64_t breaks = ~is.joiner & ~is.beyond_ascii & (is.beyond_ascii - 1);
            used = breaks ? highest_bit(breaks) + 1 : 0;
            *stuck = is.beyond_ascii || !used;
        }
        uint64_t joiner = is.joiner & low_bits(used);
        uint64_t alone = is.visible & ~is.joiner & low_bits(used);
        uint64_t firsts = (joiner & ~(joiner << 1)) | alone;
        uint64_t lasts = (joiner & ~(joiner >> 1)) | alone;
        for (; firsts; firsts &= firsts - 1, lasts &= lasts - 1) {
            size_t first = lowest_bit(firsts), length = lowest_bit(lasts) + 1 - first;
            tb_slot key = short_key(lowered + at + first, length < KEY_BYTES ? length : KEY_BYTES);
            key.id = (uint32_t)home_slot(table, key);
            TB_PREFETCH(table->slots + key.id);
            *words++ = (found_word){key, (uint32_t)(at + first), (uint32_t)length};
        }
        at += used;
    }
    *text += at;
    return words;
}

TARGET static const uint8_t *scan(const tb_tokeniser *tokeniser, const uint8_t *text,
                                  const uint8_t *end, tb_sink *sink) {
    const tb_piece_table initials = tokeniser->initials;
    _Alignas(64) uint8_t lowered[TB_STRETCH + KEY_BYTES];
    found_word words[TB_STRETCH];

    for (bool stuck = false; text < end && !stuck;) {
        const found_word *last = find_words(&initials, &text, end, lowered, words, &stuck);
        if (sink->n >= TB_CHUNK) sink->empty(sink);
        uint32_t *ids = sink->ids + sink->n;
        for (const found_word *word = words; word < last; word++) {
            /* Common words went into the table first, so they are in their home slots. */
            tb_slot slot = initials.slots[word->key.id];
            if (TB_LIKELY(word->size <= KEY_BYTES && same_key(slot, word->key))) {
                fetch_row(sink, *ids++ = slot.id);
                continue;
            }
            for (size_t at = 0; at < word->size; at += TB_MAX_WORD) {
                size_t size = word->size - at < TB_MAX_WORD ? word->size - at : TB_MAX_WORD;
                ids = add_spelt(tokeniser, lowered + word->first + at, size, sink, ids);
            }
        }
        sink->n = (size_t)(ids - sink->ids);
    }
    return text;
}
