/* Folding and splitting any text, a character at a time. Kernels take over for plain ASCII. */
#include "characters.h"
#include "pieces.h"

enum {
    END = N_CHARACTERS,
    NO_CLASS = 256,
    DOT_ABOVE = 0x307,
    IOTA_SUBSCRIPT = 0x345,
    IOTA = 0x3B9,
};

/* A place in the folded text, which may be inside the folded form of one character. */
typedef struct {
    const uint8_t *text, *end;
    const uint32_t *pending;
    uint32_t n_pending;
} cursor;

/* The word being read, after some that have been read but not yet looked up. */
typedef struct {
    uint8_t *bytes; /* TB_STRETCH, then KEY_BYTES to spare */
    uint8_t *sizes;
    size_t n_words, start, end, n_characters;
    uint32_t previous;
} word;

/* The next folded character, marks not yet in order, or END. */
TB_INLINE uint32_t next(const tb_tokeniser *tokeniser, cursor *at) {
    while (!at->n_pending) {
        if (at->text == at->end) return END;
        uint32_t code = decode(&at->text, at->end), entry = entry_of(&tokeniser->characters, code);
        if (!TB_MAPPED(entry)) return code;
        at->pending = tokeniser->characters.expansions + TB_START(entry);
        at->n_pending = TB_LENGTH(entry);
    }
    at->n_pending--;
    return *at->pending++;
}

TB_INLINE void end_word(const tb_tokeniser *tokeniser, word *current, tb_sink *sink) {
    if (current->end == current->start) return;
    current->sizes[current->n_words++] = (uint8_t)(current->end - current->start);
    if (current->end + 4 * TB_MAX_WORD > TB_STRETCH) {
        tb_add_words(tokeniser, current->bytes, current->sizes, current->n_words, sink);
        current->n_words = current->end = 0;
    }
    current->start = current->end;
    current->n_characters = 0;
}

TB_INLINE void add(const tb_tokeniser *tokeniser, uint32_t code, word *current, tb_sink *sink) {
    bool joins = TB_JOINS(entry_of(&tokeniser->characters, code));
    current->previous = code;
    if (!joins) end_word(tokeniser, current, sink);
    if (code == ' ') return;
    current->end += encode(code, current->bytes + current->end);
    if (!joins || ++current->n_characters == TB_MAX_WORD) end_word(tokeniser, current, sink);
}

/* Adds the run of marks at `start` in canonical order and returns its end. The run is read once
 * per class in it, so that one of any length needs no buffer. */
TB_INLINE cursor add_marks(const tb_tokeniser *tokeniser, cursor start, word *current,
                           tb_sink *sink) {
    cursor after = start;
    for (uint32_t wanted = 0, following; wanted != NO_CLASS; wanted = following) {
        following = NO_CLASS;
        for (cursor at = start;;) {
            after = at;
            uint32_t code = next(tokeniser, &at);
            uint32_t rank = code == END ? 0 : TB_CLASS(entry_of(&tokeniser->characters, code));
            if (!rank) break;
            if (rank > wanted && rank < following) following = rank;
            if (rank == wanted && !(code == DOT_ABOVE && current->previous == 'i'))
                add(tokeniser, code == IOTA_SUBSCRIPT ? IOTA : code, current, sink);
        }
    }
    return after;
}

/* The fast path for letters that fold to themselves. It stops short of filling the word. */
TB_INLINE void add_plain(const tb_characters *characters, cursor *at, word *current) {
    while (at->end - at->text >= 4 && current->n_characters < TB_MAX_WORD - 1) {
        cursor after = *at;
        uint32_t code = decode(&after.text, after.end), entry = entry_of(characters, code);
        if (!TB_JOINS(entry) || TB_MAPPED(entry) || TB_CLASS(entry) || code == REPLACEMENT) return;
        memcpy(current->bytes + current->end, at->text, 4);
        current->end += (size_t)(after.text - at->text);
        current->n_characters++;
        current->previous = code;
        at->text = after.text;
    }
}

/* Tokenises up to the first space that ASCII follows; returns where it stopped. */
static const uint8_t *scan_any(const tb_tokeniser *tokeniser, const uint8_t *text,
                               const uint8_t *end, tb_sink *sink) {
    uint8_t bytes[TB_STRETCH + KEY_BYTES], sizes[TB_STRETCH];
    word current = {.bytes = bytes, .sizes = sizes};
    cursor at = {.text = text, .end = end};
    for (;;) {
        if (!at.n_pending) add_plain(&tokeniser->characters, &at, &current);
        cursor before = at;
        uint32_t code = next(tokeniser, &at);
        if (code == END) break;
        if (TB_CLASS(entry_of(&tokeniser->characters, code))) {
            at = add_marks(tokeniser, before, &current, sink);
            continue;
        }
        add(tokeniser, code, &current, sink);
        if (code == ' ' && !at.n_pending && at.text < end && *at.text < 0x80) break;
    }
    end_word(tokeniser, &current, sink);
    tb_add_words(tokeniser, bytes, sizes, current.n_words, sink);
    return at.text;
}

TB_INLINE void scan_all(const tb_tokeniser *tokeniser, const tb_kernel *kernel, const uint8_t *text,
                        const uint8_t *end, tb_sink *sink) {
    while (text < end) {
        if (tokeniser->usual_ascii) text = kernel->scan(tokeniser, text, end, sink);
        if (text < end) text = scan_any(tokeniser, text, end, sink);
    }
}

void tb_tokenise(const tb_tokeniser *tokeniser, const tb_kernel *kernel, const uint8_t *text,
                 size_t size, tb_sink *sink) {
    const uint8_t *end = text + size, *unread = text, *at = text;
    if (tokeniser->skips & TB_SIGNATURE) end = tb_signature_start(text, end);
    /* Mark-up or a link can start only in a run of visible ASCII that has one of their signs. */
    while (tokeniser->skips & (TB_MARKUP | TB_LINKS) && (at = kernel->find_sign(at, end)) < end) {
        while (at > unread && is_visible(at[-1])) at--;
        tb_clutter found = tb_find_clutter(tokeniser->skips, at > text ? at[-1] : 0, at, end);
        at = found.start;
        if (!found.end) continue;
        scan_all(tokeniser, kernel, unread, found.start, sink);
        if (found.character)
            scan_all(tokeniser, kernel, &found.character, &found.character + 1, sink);
        unread = at = found.end;
    }
    scan_all(tokeniser, kernel, unread, end, sink);
}
