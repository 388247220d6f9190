/* Folding a window of text at a time: ASCII is copied, and each other character is replaced by its
 * form. That is right unless marks are out of order or a form is not simple. */

/* Reads a character beyond ASCII from a window. The usual sizes come first, with fewer tests. */
TARGET TB_INLINE uint32_t decode_in(const uint8_t *window, size_t size, size_t *at) {
    const uint32_t x = load32(window + *at);
    if ((x & 0xC0E0) == 0x80C0 && x & 0x1E) {
        *at += 2;
        return (x & 0x1F) << 6 | (x >> 8 & 0x3F);
    }
    if ((x & 0xC0C0F0) == 0x8080E0 && x & 0x200F) {
        *at += 3;
        return (x & 0x0F) << 12 | (x >> 2 & 0xFC0) | (x >> 16 & 0x3F);
    }
    const uint8_t *after = window + *at;
    const uint32_t code = decode(&after, window + size);
    *at = (size_t)(after - window);
    return code;
}

/* Folds `size` bytes of a window in lower case, of which `beyond` marks those beyond ASCII. It may
 * read and write TB_WINDOW more. Returns the end of what it wrote, or NULL if it is not simple. */
TARGET TB_INLINE uint8_t *fold_window(const tb_characters *characters, const uint8_t *window,
                                      size_t size, uint64_t beyond, uint8_t *out) {
    const tb_characters table = *characters; /* a copy, which writing to `out` cannot change */
    const tb_form *previous = table.forms;   /* the last that was not dropped */
    size_t done = 0;
    while (beyond) {
        const size_t at = lowest_bit(beyond), n_ascii = at - done;
        memcpy(out, window + done, 16);
        if (!TB_LIKELY(n_ascii <= 16)) memcpy(out, window + done, TB_WINDOW);
        out += n_ascii;
        done = at;
        const tb_form *form = &table.forms[place_of(&table, decode_in(window, size, &done))];
        beyond &= ~UINT64_C(1) << (done - 1);
        if (!TB_LIKELY(!form->first_class)) {
            if (n_ascii) previous = table.forms;
            if (form->first_class == DROPPED) continue;
            if (form->first_class == NOT_SIMPLE || form->first_class < previous->last_class)
                return NULL;
        }
        const size_t n_bytes = form->size;
        memcpy(out, form, sizeof *form);
        out += n_bytes;
        previous = form;
    }
    memcpy(out, window + done, TB_WINDOW);
    return out + (size - done);
}

TARGET static uint8_t *fold(const tb_characters *characters, const uint8_t **text,
                            const uint8_t *end, uint8_t *out, const uint8_t *full) {
    const uint8_t *at = *text;
    while (at < end && out < full) {
        const size_t left = (size_t)(end - at);
        size_t size = left < TB_WINDOW ? left : TB_WINDOW;
        const uint64_t beyond = classify(at, size, out).beyond_ascii;
        if (TB_LIKELY(!beyond && (size == left || at[size] < 0x80))) {
            at += size;
            out += size;
            continue;
        }
        _Alignas(64) uint8_t window[2 * TB_WINDOW];
        memcpy(window, out, TB_WINDOW);
        window[TB_WINDOW] = 0; /* so that no character runs on */
        while (size && !can_cut(characters, at + size, end)) size--;
        uint8_t *after = fold_window(characters, window, size, beyond & low_bits(size), out);
        if (!size || !after) break;
        at += size;
        out = after;
    }
    *text = at;
    return out;
}
