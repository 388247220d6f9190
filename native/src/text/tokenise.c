/* The steps of tokenising a text, and folding the rare text that a kernel does not. */
#include "pieces.h"

enum {
    END = N_CHARACTERS,
    NO_CLASS = 64,
    /* From here, the buffer may have no room for a window's forms and a space. */
    FULL = TB_STRETCH - TB_WINDOW * sizeof((tb_form *)0)->bytes - 1,
};

/* Folded text that has not yet been split. It starts at the start of a word. */
typedef struct {
    _Alignas(64) uint8_t bytes[TB_STRETCH + 2 * TB_WINDOW];
    uint8_t *end;
    const tb_tokeniser *tokeniser;
    const tb_scanner *scanner;
    tb_sink *sink;
} buffer;

/* A place in the text, which may be inside the expansion of one character. */
typedef struct {
    const uint8_t *text, *end;
    const uint32_t *pending;
    uint32_t n_pending;
} cursor;

/* Splits all but the last word, which may go on. */
static void drain(buffer *folded) {
    const uint8_t *last = folded->end;
    while (last > folded->bytes && is_joiner(last[-1])) last--;
    for (const uint8_t *next; (next = word_end(last, folded->end)) < folded->end;) last = next;
    const size_t n_kept = (size_t)(folded->end - last);
    folded->scanner->split(folded->tokeniser, folded->bytes, (size_t)(last - folded->bytes),
                           folded->sink);
    memmove(folded->bytes, last, n_kept);
    folded->end = folded->bytes + n_kept;
}

TB_INLINE bool is_full(const buffer *folded) { return folded->end >= folded->bytes + FULL; }

/* Adds a character that folds to itself. */
static void add_character(buffer *folded, uint32_t code) {
    const tb_characters *characters = &folded->tokeniser->characters;
    const tb_form *form = &characters->forms[place_of(characters, code)];
    memcpy(folded->end, form->bytes, sizeof form->bytes);
    folded->end += form->size;
    if (is_full(folded)) drain(folded);
}

/* The next folded character, marks not yet in order, or END. */
static uint32_t next(const tb_characters *characters, cursor *at) {
    while (!at->n_pending) {
        if (at->text == at->end) return END;
        const uint32_t code = decode(&at->text, at->end);
        const uint32_t entry = characters->entries[place_of(characters, code)];
        if (!(entry & MAPPED)) return code;
        at->pending = characters->expansions + TB_START(entry);
        at->n_pending = TB_LENGTH(entry);
    }
    at->n_pending--;
    return *at->pending++;
}

static uint32_t class_of(const tb_characters *characters, uint32_t code) {
    return code == END ? 0 : TB_CLASS(characters->entries[place_of(characters, code)]);
}

/* Adds the run of marks at `start` in canonical order and returns its end. The run is read once
 * per class in it, so that one of any length needs no buffer. */
static cursor add_marks(buffer *folded, cursor start, uint32_t previous) {
    const tb_characters *characters = &folded->tokeniser->characters;
    cursor after = start;
    for (uint32_t wanted = 0, following; wanted != NO_CLASS; wanted = following) {
        following = NO_CLASS;
        for (cursor at = start;;) {
            after = at;
            const uint32_t code = next(characters, &at), rank = class_of(characters, code);
            if (!rank) break;
            if (rank > wanted && rank < following) following = rank;
            if (rank == wanted && !(code == DOT_ABOVE && previous == 'i'))
                add_character(folded, previous = code);
        }
    }
    return after;
}

/* Folds any text a character at a time, for a window or a little more. Returns where it stopped. */
static const uint8_t *fold_slowly(buffer *folded, const uint8_t *text, const uint8_t *end) {
    const tb_characters *characters = &folded->tokeniser->characters;
    cursor at = {.text = text, .end = end - text > TB_WINDOW ? text + TB_WINDOW : end};
    while (!can_cut(characters, at.end, end)) at.end++;
    for (uint32_t previous = ' ';;) {
        const cursor before = at;
        const uint32_t code = next(characters, &at);
        if (code == END) return at.end;
        if (class_of(characters, code)) at = add_marks(folded, before, previous);
        else add_character(folded, previous = code);
    }
}

TB_INLINE void add_text(buffer *folded, const uint8_t *text, const uint8_t *end) {
    const tb_tokeniser *tokeniser = folded->tokeniser;
    while (text < end) {
        if (tokeniser->usual_ascii)
            folded->end = folded->scanner->fold(&tokeniser->characters, &text, end, folded->end,
                                                folded->bytes + FULL);
        if (is_full(folded)) drain(folded);
        else if (text < end) text = fold_slowly(folded, text, end);
    }
}

/* Adds some text that clutter follows. */
static void add_part(buffer *folded, const uint8_t *text, const uint8_t *end) {
    add_text(folded, text, end);
    add_character(folded, ' ');
}

void tb_tokenise(const tb_tokeniser *tokeniser, const tb_kernel *kernel, const uint8_t *text,
                 size_t size, tb_sink *sink) {
    const tb_scanner *scanner = kernel->scanner;
    buffer folded;
    folded.end = folded.bytes;
    folded.tokeniser = tokeniser;
    folded.scanner = scanner;
    folded.sink = sink;

    const uint8_t *end = text + size, *unread = text, *at = text;
    if (tokeniser->skips & TB_SIGNATURE) end = tb_signature_start(text, end);
    /* Mark-up or a link can start only in a run of visible ASCII that has one of their signs. */
    while (tokeniser->skips & (TB_MARKUP | TB_LINKS) && (at = scanner->find_sign(at, end)) < end) {
        if (*at != '<' && *at != '&') /* only a link's sign comes after its start */
            while (at > unread && is_visible(at[-1])) at--;
        tb_clutter found = tb_find_clutter(tokeniser->skips, at > text ? at[-1] : 0, at, end);
        at = found.start;
        if (!found.end) continue;
        add_part(&folded, unread, found.start);
        if (found.character) add_part(&folded, &found.character, &found.character + 1);
        unread = at = found.end;
    }
    add_text(&folded, unread, end);
    scanner->split(tokeniser, folded.bytes, (size_t)(folded.end - folded.bytes), sink);
}
