/* The tokeniser's path for ASCII, compiled once for each kernel.
 *
 * The including file defines TARGET and
 *   byte_classes classify(const uint8_t *text, size_t size, uint8_t *lowered)
 * which reads `size` bytes, at most TB_WINDOW, as if zeros followed, and writes TB_WINDOW, and
 *   const uint8_t *pass_plain(const uint8_t *text, const uint8_t *end)
 * which goes as far as it quickly can without passing a byte for which `is_sign` holds. */

enum { MAX_WORDS = 448 };

/* The words in up to TB_STRETCH bytes of text, found but not yet looked up. */
typedef struct {
    _Alignas(64) uint8_t lowered[TB_STRETCH + KEY_BYTES];
    uint64_t lows[MAX_WORDS]; /* with `highs`, their keys */
    uint32_t highs[MAX_WORDS];
    const tb_slot *homes[MAX_WORDS];
    const uint8_t *firsts[MAX_WORDS];
    uint8_t sizes[MAX_WORDS];
} stretch;

/* Finds the words of up to TB_STRETCH bytes, starts fetching their slots and counts them. Moves
 * `*text` past them, and sets `*stuck` if what follows needs the general path in tokenise.c. */
TARGET TB_INLINE size_t find_words(const tb_piece_table *table, const uint8_t **text,
                                   const uint8_t *end, stretch *words, bool *stuck) {
    size_t n = 0, at = 0, size = (size_t)(end - *text);
    while (at < size && at + TB_WINDOW <= TB_STRETCH && n + TB_WINDOW <= MAX_WORDS && !*stuck) {
        size_t left = size - at, used = left < TB_WINDOW ? left : TB_WINDOW;
        /* Among so many scattered reads, the hardware prefetcher misses this sequential one. */
        TB_PREFETCH(*text + at + (left > TB_TEXT_AHEAD ? TB_TEXT_AHEAD : 0));
        uint8_t *lowered = words->lowered + at;
        byte_classes is = classify(*text + at, used, lowered);
        if (is.beyond_ascii || left > TB_WINDOW) {
            /* Leave out the last ASCII word, which may continue past this point. */
            uint64_t breaks = ~is.joiner & ~is.beyond_ascii & (is.beyond_ascii - 1);
            used = breaks ? highest_bit(breaks) + 1 : 0;
            *stuck = is.beyond_ascii || !used;
        }
        uint64_t joiner = is.joiner & low_bits(used);
        uint64_t alone = is.visible & ~is.joiner & low_bits(used);
        uint64_t firsts = (joiner & ~(joiner << 1)) | alone;
        uint64_t lasts = (joiner & ~(joiner >> 1)) | alone;
        for (; firsts; firsts &= firsts - 1, lasts &= lasts - 1, n++) {
            size_t first = lowest_bit(firsts), length = lowest_bit(lasts) + 1 - first;
            tb_slot key = short_key(lowered + first, length);
            TB_PREFETCH(words->homes[n] = table->slots + home_slot(table, key));
            words->lows[n] = key.low;
            words->highs[n] = key.high;
            words->firsts[n] = lowered + first;
            words->sizes[n] = (uint8_t)length;
        }
        at += used;
    }
    *text += at;
    return n;
}

/* Adds the ids of `n` words to the sink, whose row_bytes is given so that it can be a constant. */
TARGET TB_INLINE void look_up(const tb_tokeniser *tokeniser, const stretch *words, size_t n,
                              tb_sink *sink, size_t row_bytes) {
    const int8_t *rows = sink->rows;
    uint32_t *ids = sink->ids + sink->n;
    for (size_t i = 0; i < n; i++) {
        /* Common words went into the table first, so they are in their home slots. */
        const tb_slot slot = *words->homes[i], key = {words->lows[i], words->highs[i], 0};
        const size_t size = words->sizes[i];
        if (TB_LIKELY(size <= KEY_BYTES && same_key(slot, key))) {
            fetch_row(rows, row_bytes, *ids++ = slot.id);
            continue;
        }
        for (size_t at = 0; at < size; at += TB_MAX_WORD) {
            size_t part = size - at < TB_MAX_WORD ? size - at : TB_MAX_WORD;
            ids = add_spelt(tokeniser, words->firsts[i] + at, part, sink, ids);
        }
    }
    sink->n = (size_t)(ids - sink->ids);
}

TARGET static const uint8_t *scan(const tb_tokeniser *tokeniser, const uint8_t *text,
                                  const uint8_t *end, tb_sink *sink) {
    const tb_piece_table initials = tokeniser->initials;
    stretch words;
    for (bool stuck = false; text < end && !stuck;) {
        size_t n = find_words(&initials, &text, end, &words, &stuck);
        if (sink->n >= TB_CHUNK) sink->empty(sink);
        if (sink->row_bytes == TB_USUAL_ROW)
            look_up(tokeniser, &words, n, sink, TB_USUAL_ROW);
        else
            look_up(tokeniser, &words, n, sink, sink->row_bytes);
    }
    return text;
}

TARGET static const uint8_t *find_sign(const uint8_t *text, const uint8_t *end) {
    for (text = pass_plain(text, end); end - text > 1; text++)
        if (is_sign(text)) return text;
    return end;
}
