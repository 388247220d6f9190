/* The tokeniser's path for ASCII, compiled once for each kernel.
 *
 * The including file defines TARGET and
 *   byte_classes classify(const uint8_t *text, size_t size, uint8_t *lowered)
 * which reads `size` bytes, at most TB_WINDOW, as if zeros followed, and writes TB_WINDOW. */

/* A word of ASCII that is not in its home slot. */
static size_t spell_ascii(const tb_tokeniser *tokeniser, const uint8_t *word, size_t size,
                          uint32_t *ids) {
    size_t first = size < TB_MAX_WORD ? size : TB_MAX_WORD;
    size_t n = tb_spell(tokeniser, word, first, ids);
    return size > first ? n + tb_spell(tokeniser, word + first, size - first, ids + n) : n;
}

TARGET static const uint8_t *scan(const tb_tokeniser *tokeniser, const uint8_t *text,
                                  const uint8_t *end, tb_sink *sink) {
    const tb_piece_table initials = tokeniser->initials;
    _Alignas(64) uint8_t lowered[TB_WINDOW + KEY_BYTES];
    memset(lowered + TB_WINDOW, 0, KEY_BYTES);

    while (text < end) {
        if (sink->n >= TB_CHUNK) sink->empty(sink);
        size_t left = (size_t)(end - text), used = left < TB_WINDOW ? left : TB_WINDOW;
        byte_classes is = classify(text, used, lowered);
        if (is.beyond_ascii || left > TB_WINDOW) {
            /* Leave out the last word of the ASCII, which may go on. */
            uint64_t breaks = ~is.joiner & ~is.beyond_ascii & (is.beyond_ascii - 1);
            if (!breaks) break;
            used = highest_bit(breaks) + 1;
        }
        uint64_t joiner = is.joiner & low_bits(used);
        uint64_t alone = is.visible & ~is.joiner & low_bits(used);
        uint64_t firsts = (joiner & ~(joiner << 1)) | alone;
        uint64_t lasts = (joiner & ~(joiner >> 1)) | alone;

        uint32_t *ids = sink->ids + sink->n;
        for (; firsts; firsts &= firsts - 1, lasts &= lasts - 1) {
            size_t first = lowest_bit(firsts), size = lowest_bit(lasts) + 1 - first;
            uint32_t id = find_at_home(&initials, lowered + first, size);
            if (TB_LIKELY(id))
                *ids++ = id;
            else
                ids += spell_ascii(tokeniser, lowered + first, size, ids);
        }
        sink->n = (size_t)(ids - sink->ids);
        text += used;
        if (is.beyond_ascii) break;
    }
    return text;
}
