/* Splitting folded text into words, and looking them up.
 *
 * Many words are found before any is looked up, so that their slots are fetched together. */

enum { MAX_WORDS = 448 };

/* Words that have been found. Each field has its own array, which compilers fill more quickly. */
typedef struct {
    uint64_t lows[MAX_WORDS]; /* with `highs`, their keys */
    uint32_t highs[MAX_WORDS];
    const tb_slot *homes[MAX_WORDS];
    uint16_t firsts[MAX_WORDS];
    uint8_t sizes[MAX_WORDS];
} word_list;

TARGET TB_INLINE void add_word(const tb_piece_table *table, const uint8_t *folded,
                               size_t first, size_t size, word_list *words, size_t index) {
    const tb_slot key = short_key(folded + first, size);
    TB_PREFETCH(words->homes[index] = table->slots + home_slot(table, key));
    words->lows[index] = key.low;
    words->highs[index] = key.high;
    words->firsts[index] = (uint16_t)first;
    words->sizes[index] = (uint8_t)size;
}

/* The places from which at least TB_MAX_WORD bits in a row are set. */
TB_INLINE uint64_t long_runs(uint64_t bits) {
    for (size_t n = 1; n < TB_MAX_WORD; n *= 2) bits &= bits >> n;
    return bits;
}

/* Finds up to MAX_WORDS words from `*done`, moves that past them, and counts them. */
TARGET TB_INLINE size_t find_words(const tb_tokeniser *tokeniser, const uint8_t *folded,
                                   size_t size, size_t *done, word_list *words) {
    const tb_piece_table table = tokeniser->initials; /* a copy, which can stay in registers */
    size_t n = 0, at = *done;
    uint8_t unused[TB_WINDOW];
    byte_classes is = classify(folded + at, TB_WINDOW, unused);
    while (at < size && n + TB_WINDOW <= MAX_WORDS) {
        uint64_t joiner = is.joiner | is.beyond_ascii;
        size_t used = size - at;
        if (used > TB_WINDOW) used = ~joiner ? highest_bit(~joiner) + 1 : 0; /* not half a word */
        joiner &= low_bits(used);
        const uint64_t alone = is.visible & ~joiner & low_bits(used), too_long = long_runs(joiner);
        uint64_t firsts = (joiner & ~(joiner << 1)) | alone;
        uint64_t lasts = (joiner & ~(joiner >> 1)) | alone;
        if (!TB_LIKELY(used && !too_long)) { /* stop at the long run or, if it is first, cut it */
            used = too_long ? lowest_bit(too_long) : 0;
            firsts &= low_bits(used);
            if (!used) {
                used = (size_t)(word_end(folded + at, folded + size) - (folded + at));
                add_word(&table, folded, at, used, words, n++);
            }
        }
        /* The end of the loop below is mispredicted, and the next window is ready by then. */
        if (at + used < size) is = classify(folded + at + used, TB_WINDOW, unused);
        for (; firsts; firsts &= firsts - 1, lasts &= lasts - 1) {
            const size_t first = lowest_bit(firsts), length = lowest_bit(lasts) + 1 - first;
            add_word(&table, folded, at + first, length, words, n++);
        }
        at += used;
    }
    *done = at;
    return n;
}

TB_INLINE void fetch_row(const int8_t *rows, size_t row_bytes, uint32_t id) {
    for (size_t at = 0; at < row_bytes; at += TB_LANES) TB_PREFETCH_L2(rows + id * row_bytes + at);
}

/* WordPiece. Writes at most one id for each character, and returns their end. Every joiner is a
 * piece in both tables, so only a word of one character can be unknown. */
TARGET TB_NOINLINE uint32_t *spell(const tb_tokeniser *tokeniser, const uint8_t *word, size_t size,
                                   uint32_t *ids) {
    if ((*ids = find(tokeniser, &tokeniser->initials, any_key(word, size), word, size)))
        return ids + 1;
    size_t done = take_piece(tokeniser, &tokeniser->initials, SHORT_INITIAL, word, size - 1, ids++);
    while (done && done < size)
        done += take_piece(tokeniser, &tokeniser->continuations, SHORT_CONTINUATION, word + done,
                           size - done, ids++);
    return ids;
}

/* Adds the ids of `n` words to the sink, whose row_bytes is given so that it can be a constant. */
TARGET TB_INLINE void add_ids(const tb_tokeniser *tokeniser, const uint8_t *folded,
                              const word_list *words, size_t n, tb_sink *sink, size_t row_bytes) {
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
        const uint32_t *end = spell(tokeniser, folded + words->firsts[i], size, ids);
        while (ids < end) fetch_row(rows, row_bytes, *ids++);
    }
    sink->n = (size_t)(ids - sink->ids);
}

TARGET static void split(const tb_tokeniser *tokeniser, const uint8_t *folded, size_t size,
                         tb_sink *sink) {
    word_list words;
    for (size_t done = 0; done < size;) {
        const size_t n = find_words(tokeniser, folded, size, &done, &words);
        if (sink->has_ended || sink->n >= TB_CHUNK) sink->empty(sink);
        if (sink->row_bytes == TB_USUAL_ROW)
            add_ids(tokeniser, folded, &words, n, sink, TB_USUAL_ROW);
        else
            add_ids(tokeniser, folded, &words, n, sink, sink->row_bytes);
    }
}
