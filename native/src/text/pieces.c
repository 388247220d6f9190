/* Checking a vocabulary, and building a tokeniser from it. */
#include "pieces.h"

#define PAD "[PAD]\n"

enum { SLOTS_PER_PIECE = 2 };

static bool continues(const uint8_t *piece) { return piece[0] == '#' && piece[1] == '#'; }

/* Whether `decode` gave this character for a proper one that a piece may hold. */
static bool suits_piece(uint32_t code, const uint8_t *start, const uint8_t *end) {
    if (code == REPLACEMENT) return *start == 0xEF && end - start == 3;
    return code > ' ' && (code < 0xD800 || code > 0xDFFF);
}

/* Checks and counts the pieces, gives each of their characters an entry, and notes there whether
 * the vocabulary has c and ##c. */
static tb_status read_pieces(tb_tokeniser *tokeniser, const uint8_t *at, const uint8_t *end,
                             size_t *n_initials) {
    for (; at < end; at++, tokeniser->n_pieces++) {
        if (*at == '\n') return TB_INVALID;
        const uint8_t *first = continues(at) ? at + 2 : at;
        const uint32_t flag = continues(at) ? CONTINUES : STARTS;
        *n_initials += flag == STARTS;
        while (*at != '\n') {
            const uint8_t *start = at;
            const uint32_t code = decode(&at, end);
            if (!suits_piece(code, start, at)) return TB_INVALID;
            uint32_t *entry = tb_own_entry(&tokeniser->characters, code);
            if (!entry) return TB_NO_MEMORY;
            if (start == first && *at == '\n') *entry |= flag;
        }
    }
    return TB_OK;
}

static bool joins(const tb_characters *characters, uint32_t code) {
    return TB_JOINS(characters->entries[place_of(characters, code)]);
}

static bool has_usual_ascii(const tb_characters *characters) {
    for (uint32_t code = '!'; code <= '~'; code++)
        if (code - 'A' >= 26 && joins(characters, code) != is_ascii_joiner(code)) return false;
    return true;
}

/* Gives a table its size, and returns the bytes that it needs, which are whole cache lines. */
static uint64_t plan_table(tb_piece_table *table, size_t n_pieces) {
    unsigned bits = 6;
    while ((UINT64_C(1) << bits) < (uint64_t)SLOTS_PER_PIECE * n_pieces) bits++;
    table->mask = (size_t)low_bits(bits);
    table->shift = 64 - bits;
    return (uint64_t)(sizeof(tb_slot) + 1) << bits;
}

static void place_table(tb_piece_table *table, void *memory) {
    table->slots = memory;
    table->filter = (uint64_t *)(table->slots + table->mask + 1);
}

/* What is read at random goes in one array, so that one huge page can hold it all. */
static bool allocate(tb_tokeniser *tokeniser, size_t n_initials) {
    const uint64_t first = plan_table(&tokeniser->initials, n_initials);
    const uint64_t both =
        first + plan_table(&tokeniser->continuations, tokeniser->n_pieces - n_initials);
    const uint64_t size = both + tokeniser->characters.n_pages * PAGE * sizeof(tb_form);
    char *memory = size <= INT32_MAX ? tb_allocate_table(&tokeniser->memory, (size_t)size) : NULL;
    if (!memory) return false;
    place_table(&tokeniser->initials, memory);
    place_table(&tokeniser->continuations, memory + first);
    tokeniser->characters.forms = (tb_form *)(memory + both);
    const size_t ids_size = tokeniser->n_pieces * sizeof(uint32_t);
    uint32_t *spilled = tb_allocate(&tokeniser->memory, ids_size);
    tokeniser->piece_starts = tb_allocate(&tokeniser->memory, ids_size + sizeof(uint32_t));
    if (!spilled || !tokeniser->piece_starts) return false;
    tokeniser->initials.spilled = spilled;
    tokeniser->continuations.spilled = spilled + n_initials;
    return true;
}

static void add_to_filter(tb_piece_table *table, uint64_t hash) {
    table->filter[hash >> table->shift >> 3] |=
        UINT64_C(1) << (hash >> FIRST_BIT & 63) | UINT64_C(1) << (hash >> SECOND_BIT & 63);
}

/* Orders a spilled piece and another by size, and then by bytes. */
static int compare(const tb_tokeniser *tokeniser, uint32_t id, const uint8_t *piece, size_t size) {
    const uint32_t *starts = tokeniser->piece_starts + id, own_size = starts[1] - starts[0];
    if (own_size != size) return own_size < size ? -1 : 1;
    return memcmp(tokeniser->long_pieces + *starts, piece, size);
}

static bool is_before(const void *items, uint32_t a, uint32_t b) {
    const tb_tokeniser *tokeniser = items;
    const uint32_t *starts = tokeniser->piece_starts + b;
    return compare(tokeniser, a, tokeniser->long_pieces + *starts, starts[1] - starts[0]) < 0;
}

/* Returns false if a piece is there twice. */
static bool sort_spilled(const tb_tokeniser *tokeniser, tb_piece_table *table) {
    tb_sort(table->spilled, table->n_spilled, tokeniser, is_before);
    for (size_t i = 1; i < table->n_spilled; i++)
        if (!is_before(tokeniser, table->spilled[i - 1], table->spilled[i])) return false;
    return true;
}

uint32_t tb_find_spilled(const tb_tokeniser *tokeniser, const tb_piece_table *table,
                         const uint8_t *piece, size_t size) {
    for (size_t low = 0, high = table->n_spilled; low < high;) {
        const size_t middle = low + (high - low) / 2;
        const int order = compare(tokeniser, table->spilled[middle], piece, size);
        if (!order) return table->spilled[middle];
        if (order < 0) low = middle + 1;
        else high = middle;
    }
    return 0;
}

/* Adds the piece that was written at its start, and keeps those bytes if a search will need them.
 * Returns false if the piece is found already. */
static bool insert(tb_tokeniser *tokeniser, bool is_initial, const uint8_t *piece, size_t size,
                   uint32_t id) {
    tb_piece_table *table = is_initial ? &tokeniser->initials : &tokeniser->continuations;
    tb_slot slot = any_key(piece, size);
    if (find(tokeniser, table, slot, piece, size)) return false;
    slot.id = id;
    const size_t home = home_slot(table, slot);
    size_t n_full = 0;
    while (n_full < MAX_PROBES && table->slots[(home + n_full) & table->mask].id) n_full++;
    if (n_full < MAX_PROBES) table->slots[(home + n_full) & table->mask] = slot;
    else table->spilled[table->n_spilled++] = id;
    const bool is_kept = size > KEY_BYTES || n_full == MAX_PROBES;
    tokeniser->piece_starts[id + 1] = tokeniser->piece_starts[id] + (is_kept ? (uint32_t)size : 0);
    add_to_filter(table, hash_of(slot));
    const size_t n_short = is_initial ? SHORT_INITIAL : SHORT_CONTINUATION;
    if (size > n_short) add_to_filter(table, hash_of_start(piece, n_short));
    if (size > table->longest && size <= MAX_WORD_BYTES) table->longest = size;
    return true;
}

/* Writes each piece as it would be in the folded text, and adds it to its table. */
static tb_status index_pieces(tb_tokeniser *tokeniser, const uint8_t *pieces, const uint8_t *end) {
    tb_characters *characters = &tokeniser->characters;
    uint32_t n_symbols = 0;
    for (const uint8_t *at = pieces; at < end;) { /* first, so that theirs are the short symbols */
        const uint32_t code = decode(&at, end);
        if (joins(characters, code)) tb_name_character(characters, code, &n_symbols);
    }
    size_t total = KEY_BYTES;
    for (const uint8_t *at = pieces; at < end && total <= INT32_MAX;)
        total += tb_name_character(characters, decode(&at, end), &n_symbols).size;
    if (total > INT32_MAX || !(tokeniser->long_pieces = tb_allocate(&tokeniser->memory, total)))
        return TB_NO_MEMORY;

    const uint8_t *at = pieces + sizeof PAD - 1; /* which has no slot */
    for (uint32_t id = TB_UNK; id < tokeniser->n_pieces; id++, at++) {
        if (end - at >= (int)sizeof PAD - 1 && !memcmp(at, PAD, sizeof PAD - 1)) return TB_INVALID;
        const bool is_initial = !continues(at);
        uint8_t *piece = tokeniser->long_pieces + tokeniser->piece_starts[id];
        size_t size = 0;
        for (at += is_initial ? 0 : 2; *at != '\n';) {
            const tb_form *form = &characters->forms[place_of(characters, decode(&at, end))];
            memcpy(piece + size, form->bytes, sizeof form->bytes);
            size += form->size;
        }
        if (!insert(tokeniser, is_initial, piece, size, id)) return TB_INVALID;
    }
    const bool are_distinct = sort_spilled(tokeniser, &tokeniser->initials) &&
                              sort_spilled(tokeniser, &tokeniser->continuations);
    return are_distinct ? TB_OK : TB_INVALID;
}

tb_status tb_tokeniser_init(tb_tokeniser *tokeniser, const uint8_t *pieces, size_t pieces_size,
                            unsigned folding_version, unsigned skips) {
    static const char first[] = PAD "[UNK]\n";
    *tokeniser = (tb_tokeniser){.skips = skips};
    if (pieces_size < sizeof first - 1 || pieces_size > INT32_MAX ||
        memcmp(pieces, first, sizeof first - 1) || pieces[pieces_size - 1] != '\n')
        return TB_INVALID;
    tb_characters *characters = &tokeniser->characters;
    size_t n_initials = 0;
    tb_status status = tb_characters_init(characters, folding_version);
    if (!status) status = read_pieces(tokeniser, pieces, pieces + pieces_size, &n_initials);
    if (status) return status;
    if (joins(characters, '#')) return TB_INVALID;
    tokeniser->usual_ascii = has_usual_ascii(characters);
    if (!allocate(tokeniser, n_initials)) return TB_NO_MEMORY;
    status = index_pieces(tokeniser, pieces, pieces + pieces_size);
    if (!status) tb_finish_forms(characters);
    return status;
}

void tb_tokeniser_free(tb_tokeniser *tokeniser) {
    tb_characters_free(&tokeniser->characters);
    tb_release(&tokeniser->memory);
}
