/* The vocabulary's hash tables, and WordPiece on them. */
#include "pieces.h"

#include <stdlib.h>

#include "characters.h"

enum { MAX_PIECE_BYTES = 4 * TB_MAX_WORD, SLOTS_PER_PIECE = 2 };

TB_INLINE tb_slot any_key(const uint8_t *word, size_t size) {
    if (size <= KEY_BYTES) return short_key(word, size);
    uint64_t hash = load64(word + size - 8);
    for (size_t at = 0; at + 8 < size; at += 8) {
        hash *= HASH_MULTIPLIER;
        hash ^= hash >> 32 ^ load64(word + at);
    }
    tb_slot key = {hash, 0xFF000000u | (uint32_t)size, 0}; /* UTF-8 has no byte 0xFF */
    return key;
}

/* Most prefixes that WordPiece tries are not pieces. The filter rejects them without a look at the
 * slots, which are 16 times its size and less likely to be in cache. */
TB_INLINE unsigned filter_bits(const tb_piece_table *table, tb_slot key) {
    uint64_t hash = hash_of(key) >> (table->shift - 6);
    return 1u << (hash & 7) | 1u << (hash >> 3 & 7);
}

TB_INLINE uint32_t find(const tb_tokeniser *tokeniser, const tb_piece_table *table,
                        const uint8_t *word, size_t size, bool is_likely) {
    tb_slot key = any_key(word, size);
    size_t at = home_slot(table, key);
    if (!is_likely && filter_bits(table, key) & ~table->filter[at]) return 0;
    for (;; at = (at + 1) & table->mask) {
        tb_slot slot = table->slots[at];
        if (!slot.id) return 0;
        if (same_key(slot, key) &&
            (size <= KEY_BYTES ||
             !memcmp(word, tokeniser->pieces + tokeniser->piece_starts[slot.id], size)))
            return slot.id;
    }
}

size_t tb_spell(const tb_tokeniser *tokeniser, const uint8_t *word, size_t size, uint32_t *ids) {
    const tb_piece_table *table = &tokeniser->initials;
    size_t n = 0;
    while (size) {
        size_t end = size < table->longest ? size : table->longest;
        uint32_t id = 0;
        for (; end; end--) {
            if (end < size && (word[end] & 0xC0) == 0x80) continue; /* inside a character */
            if ((id = find(tokeniser, table, word, end, !n && end == size))) break;
        }
        ids[n++] = id ? id : TB_UNK;
        if (!id) break;
        word += end;
        size -= end;
        table = &tokeniser->continuations;
    }
    return n;
}

void tb_add_words(const tb_tokeniser *tokeniser, const uint8_t *words, const uint8_t *sizes,
                  size_t n, tb_sink *sink) {
    const tb_piece_table *table = &tokeniser->initials;
    for (size_t i = 0, at = 0; i < n; at += sizes[i++])
        TB_PREFETCH(table->slots + home_slot(table, any_key(words + at, sizes[i])));
    if (sink->n >= TB_CHUNK) sink->empty(sink);
    uint32_t *ids = sink->ids + sink->n;
    for (size_t i = 0; i < n; words += sizes[i++])
        ids = add_spelt(tokeniser, words, sizes[i], sink, ids);
    sink->n = (size_t)(ids - sink->ids);
}

static bool allocate(tb_piece_table *table, size_t n_pieces) {
    unsigned bits = 4;
    while (((size_t)1 << bits) < SLOTS_PER_PIECE * n_pieces) bits++;
    table->mask = ((size_t)1 << bits) - 1;
    table->shift = 64 - bits;
    table->slots = calloc(table->mask + 1, sizeof *table->slots);
    table->filter = calloc(table->mask + 1, sizeof *table->filter);
    return table->slots && table->filter;
}

/* Returns false if the piece is there already. */
static bool insert(tb_tokeniser *tokeniser, tb_piece_table *table, const uint8_t *piece,
                   size_t size, uint32_t id) {
    uint8_t padded[2 * KEY_BYTES] = {0};
    if (size <= KEY_BYTES) piece = memcpy(padded, piece, size);
    if (find(tokeniser, table, piece, size, true)) return false;
    tb_slot slot = any_key(piece, size);
    slot.id = id;
    size_t at = home_slot(table, slot);
    table->filter[at] |= (uint8_t)filter_bits(table, slot);
    while (table->slots[at].id) at = (at + 1) & table->mask;
    table->slots[at] = slot;
    if (size > table->longest && size <= MAX_PIECE_BYTES) table->longest = size;
    return true;
}

/* Every piece ends with a newline, so this never reads past the vocabulary. */
static bool continues(const uint8_t *piece) { return piece[0] == '#' && piece[1] == '#'; }

static const uint8_t *piece_end(const uint8_t *piece) {
    while (*piece != '\n') piece++;
    return piece;
}

/* Whether it is UTF-8 that starts with the two special pieces, and has no empty piece and no space
 * or control. */
static bool is_vocabulary(const uint8_t *pieces, size_t size) {
    static const char first[] = "[PAD]\n[UNK]\n";
    if (size < sizeof first - 1 || size > INT32_MAX || memcmp(pieces, first, sizeof first - 1) ||
        pieces[size - 1] != '\n')
        return false;
    for (const uint8_t *at = pieces, *end = pieces + size; at < end;) {
        const uint8_t *start = at;
        const uint32_t code = decode(&at, end);
        if (code <= ' ' && (code != '\n' || start[-1] == '\n')) return false;
        if (code == REPLACEMENT && (at - start != 3 || *start != 0xEF)) return false;
        if (code >= 0xD800 && code <= 0xDFFF) return false;
    }
    return true;
}

static tb_status index_pieces(tb_tokeniser *tokeniser, const uint8_t *end) {
    size_t n_continuations = 0;
    for (const uint8_t *piece = tokeniser->pieces; piece < end; piece = piece_end(piece) + 1) {
        tokeniser->n_pieces++;
        n_continuations += continues(piece);
    }
    tokeniser->piece_starts = calloc(tokeniser->n_pieces, sizeof *tokeniser->piece_starts);
    if (!tokeniser->piece_starts ||
        !allocate(&tokeniser->initials, tokeniser->n_pieces - n_continuations) ||
        !allocate(&tokeniser->continuations, n_continuations))
        return TB_NO_MEMORY;

    const uint8_t *piece = piece_end(tokeniser->pieces) + 1; /* [PAD] has no slot */
    for (uint32_t id = TB_UNK; id < tokeniser->n_pieces; id++) {
        const uint8_t *newline = piece_end(piece);
        if (newline - piece == 5 && !memcmp(piece, "[PAD]", 5)) return TB_INVALID;
        tb_piece_table *table = continues(piece) ? &tokeniser->continuations : &tokeniser->initials;
        piece += continues(piece) ? 2 : 0;
        tokeniser->piece_starts[id] = (uint32_t)(piece - tokeniser->pieces);
        if (!insert(tokeniser, table, piece, (size_t)(newline - piece), id)) return TB_INVALID;
        piece = newline + 1;
    }
    return TB_OK;
}

/* Marks each character c for which the vocabulary has both c and ##c. */
static tb_status find_joiners(tb_tokeniser *tokeniser, const uint8_t *end) {
    for (const uint8_t *piece = tokeniser->pieces; piece < end; piece = piece_end(piece) + 1) {
        const uint8_t *after = piece;
        const uint32_t code = decode(&after, end);
        if (*after != '\n') continue;
        uint8_t bytes[KEY_BYTES] = {0};
        if (!find(tokeniser, &tokeniser->continuations, bytes, encode(code, bytes), true)) continue;
        if (code == '#') return TB_INVALID;
        uint32_t *entry = tb_own_entry(&tokeniser->characters, code);
        if (!entry) return TB_NO_MEMORY;
        *entry |= JOINS;
    }
    return TB_OK;
}

static bool has_usual_ascii(const tb_characters *characters) {
    for (unsigned c = '!'; c <= '~'; c++) {
        const uint32_t entry = entry_of(characters, c);
        bool joins = (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9');
        if (!TB_MAPPED(entry) && joins != (TB_JOINS(entry) != 0)) return false;
    }
    return true;
}

tb_status tb_tokeniser_init(tb_tokeniser *tokeniser, const uint8_t *pieces, size_t pieces_size,
                            unsigned folding_version, unsigned skips) {
    *tokeniser = (tb_tokeniser){.pieces = pieces, .skips = skips};
    if (!is_vocabulary(pieces, pieces_size)) return TB_INVALID;
    tb_status status = tb_characters_init(&tokeniser->characters, folding_version);
    if (!status) status = index_pieces(tokeniser, pieces + pieces_size);
    if (!status) status = find_joiners(tokeniser, pieces + pieces_size);
    if (!status) tokeniser->usual_ascii = has_usual_ascii(&tokeniser->characters);
    return status;
}

void tb_tokeniser_free(tb_tokeniser *tokeniser) {
    tb_characters_free(&tokeniser->characters);
    free(tokeniser->piece_starts);
    free(tokeniser->initials.slots);
    free(tokeniser->initials.filter);
    free(tokeniser->continuations.slots);
    free(tokeniser->continuations.filter);
}
