/* The C core: from a text to probabilities or a score. It knows nothing of Python.
 *
 * A text goes through these steps:
 *   1. It is folded: by fold_template.h where that is simple, else by tokenise.c. A tokeniser may
 *      skip the mark-up, links and signatures that clutter.c recognises.
 *   2. split_template.h finds its words, and writes their token ids to a buffer, the sink.
 *   3. Whenever the sink fills, score_template.h adds up the ids' table rows and pools them.
 *      ngram_template.h adds up the rows of the n-gram term.
 *   4. head_template.h applies the head, and turns the logits into probabilities. Where only labels
 *      are wanted, screen_template.h first rules out most of them with a rounded copy of the head.
 * Each kernel_*.c compiles the templates for one instruction set, and dispatch.c picks one.
 *
 * text/tokeniser.py and runtime/reference.py specify the results. A tokeniser and a model are
 * read-only once built and all scratch belongs to the call, so threads can share them. */
#ifndef TB_CORE_H
#define TB_CORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../include/textblend.h"
#include "arrays.h"

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The C core needs a little-endian processor."
#endif

#if defined(__x86_64__) || defined(_M_X64)
#define TB_X86
#elif (defined(__aarch64__) && defined(__ARM_NEON)) || defined(_M_ARM64)
#define TB_NEON
#elif defined(__wasm_simd128__)
#define TB_WASM
#endif

enum {
    TB_LANES = 64,       /* filters in a block */
    TB_NGRAM_LANES = 16, /* features that a narrower n-gram term is padded to */
    TB_MAX_NGRAM_DIM = 256,
    TB_MAX_ENTRIES = 256,            /* in a row of a sparse table */
    TB_PADDING = 4 * TB_MAX_ENTRIES, /* zeros after a table of the n-gram term */
    TB_REPEAT_BITS = 16,             /* the top bits of a hash, by which a repeat is recognised */
    TB_LAST_COUNTED = 128,           /* the last occurrence of a token that can add its row */
    TB_MAX_ORDER = 3,    /* tokens in an n-gram */
    TB_MAX_WIDTH = 8,
    TB_MAX_BIAS = 1024,
    TB_MAX_WORD = 32, /* characters */
    TB_UNK = 1,
    TB_NEWEST_FOLDING = 2,
    TB_WINDOW = 64,    /* bytes classified at once */
    TB_STRETCH = 1472, /* bytes of text looked up at once, and so the most ids added at once */
    TB_CHUNK = 40,     /* ids that a sink collects before it is emptied */
    TB_GROUP = 16,     /* ids that are hashed at once */
    TB_QUEUE = 16,     /* texts that share one pass over the head */
    TB_HEAD_LABELS = 4, /* labels that are scored at once */
    TB_SCREEN_WEIGHT = 31, /* the largest: eight products with int8 then sum within int16 */
    TB_TEXT_AHEAD = 512,         /* bytes of a text that are fetched before they are read */
    TB_USUAL_ROW = 4 * TB_LANES, /* bytes: the default student has blocks of widths 1 and 3 */
    TB_SINK_IDS = TB_CHUNK + TB_STRETCH + TB_MAX_WIDTH + TB_GROUP,
};

/* The n-gram hash multiplies a token's id + 1 by the first, the previous token's by the next. */
static const uint32_t TB_NGRAM_FACTORS[TB_MAX_ORDER] = {0x9E3779B1u, 0x85EBCA77u, 0xC2B2AE3Du};

typedef enum { TB_OK, TB_INVALID, TB_NO_MEMORY } tb_status;

enum { TB_N_TASKS = TB_SCORE + 1 };

/* The kinds of clutter, as bits in the order of KINDS in text/clutter.py. */
enum { TB_MARKUP = 1, TB_LINKS = 2, TB_SIGNATURE = 4 };

typedef struct {
    const uint8_t *start, *end;
    uint8_t character; /* what an entity such as &amp; stands for, or 0 */
} tb_clutter;

static inline bool is_visible(int byte) { return byte > ' ' && byte <= '~'; }

/* A character as it is written in the folded text: see characters.h. */
typedef struct {
    uint8_t bytes[6];
    uint16_t size : 3, first_class : 6, last_class : 6;
} tb_form;

/* What a tokeniser knows of each character. */
typedef struct {
    uint16_t *pages;      /* for each page of code points, its place among the pages of `entries` */
    uint32_t *entries;    /* the first page stands for all that have only unknown characters */
    tb_form *forms;       /* one for each entry */
    uint32_t *expansions; /* the code points that characters fold to, end to end */
    size_t n_pages, n_expansions;
} tb_characters;

/* A hash table entry. The key is the piece itself if that fits: see pieces.h. */
typedef struct {
    uint64_t low;
    uint32_t high;
    uint32_t id; /* 0, which is [PAD], marks an empty slot */
} tb_slot;

typedef struct {
    tb_slot *slots;
    uint64_t *filter; /* a Bloom filter, with a byte for each slot */
    size_t mask;
    unsigned shift;
    size_t longest; /* the size of the longest piece that a word could have, in bytes */
    uint32_t *spilled; /* the ids of the pieces that found no slot near their own, sorted */
    size_t n_spilled;
} tb_piece_table;

typedef struct {
    tb_memory memory;
    tb_characters characters;
    uint32_t n_pieces;
    tb_piece_table initials, continuations; /* the pieces without and with "##" */
    uint8_t *long_pieces;                   /* those spilled or too long for a key, end to end */
    uint32_t *piece_starts;                 /* (n_pieces + 1,): where each of those is */
    bool usual_ascii; /* the ASCII joiners are the letters and digits, so ASCII needs no symbols */
    unsigned skips;   /* the kinds of clutter that are not read */
} tb_tokeniser;

/* A buffer for token ids. When it fills, `empty` consumes ids[0..n) and sets n to 0. */
typedef struct tb_sink {
    void (*empty)(struct tb_sink *);
    const int8_t *rows; /* each id's row is fetched into the cache as soon as the id is known */
    size_t row_bytes;   /* 0 if there are no rows */
    bool has_ended;     /* the ids end an earlier text, so it is emptied before more are added */
    size_t n;
    uint32_t ids[TB_SINK_IDS];
} tb_sink;

typedef struct tb_kernel tb_kernel;

/* An entry of a sparse table, which adds its weight to one label's sum. */
typedef struct {
    uint16_t label;
    int8_t weight, unused;
} tb_entry;

/* A head rounded to six bits, and how far each logit may be from the estimate that it gives.
 * screen_template.h derives the bound. The labels are padded to a multiple of TB_HEAD_LABELS. */
typedef struct {
    int8_t *weights;     /* (n_labels, n_used_features), or NULL if the model has no screen */
    float *steps;        /* (n_labels,): the weight that 1 stands for */
    float *errors;       /* (n_labels,): at least the length of the vector of rounding errors */
    float *half_weights; /* (n_labels,): at least half the sum of the weights' sizes */
} tb_screen;

/* runtime/tables.py describes the arrays. In a sparse term, ngram_dim is 0, and the rows of its
 * two tables have token_entries and ngram_entries of tb_entry. */
typedef struct {
    const tb_tokeniser *tokeniser;
    const tb_kernel *kernel;
    const int8_t *rows;          /* (n_pieces + 1, sum of block_widths, TB_LANES) */
    const int32_t *block_widths; /* (n_blocks,) */
    const int16_t *biases;       /* (n_blocks, TB_LANES) */
    const int8_t *ngram_rows;    /* (2**ngram_bits, ngram_dim), then TB_PADDING zeros */
    const int8_t *token_rows;    /* (n_pieces or 0, ngram_dim), then TB_PADDING zeros */
    const float *head;           /* (n_labels, n_features) */
    const float *head_bias;      /* (n_labels,) */
    const float *label_scales;   /* (n_labels,), or NULL if the head reads the n-gram term */
    const float *scope;          /* (n_pieces + 2,), or NULL: see Scope in abstention.py */
    size_t n_blocks, n_labels;
    unsigned ngram_dim, token_entries, ngram_entries;
    unsigned ngram_bits, ngram_order_mask, damps_repeats, task;
    /* Set by tb_tables_prepare: */
    size_t row_bytes, n_features, max_width;
    size_t n_used_features; /* without the padding that stands for an absent n-gram term */
    size_t n_term_sums;     /* the n-gram term's columns, with padding, or its labels if sparse */
    tb_screen screen;
    tb_memory memory;
    /* (n_pieces, ngram_dim), then TB_PADDING zeros: hashed order 1, copied into id order */
    int8_t *unigram_rows;
    const int8_t *order_rows[TB_MAX_ORDER]; /* each n-gram order's table and its rows' size; */
    uint32_t order_steps[TB_MAX_ORDER];     /* for an order that is not used, zeros and 0 */
    uint32_t order_ends[TB_MAX_ORDER];      /* where the zeros after each table start */
    size_t span; /* positions whose activations are sure to sum within 16 bits */
} tb_tables;

/* The sizes of a model's arrays, in bytes. */
typedef struct {
    size_t rows, biases, ngram_rows, token_rows, head, label_scales, scope;
} tb_sizes;

/* What has occurred in the text, for a model that damps repeats.
 *
 * Each text has a stamp, and an entry with an older one counts as empty. So the arrays are cleared
 * only when the stamps run out, and a short text does not pay for their size. */
typedef struct {
    /* For each token of the chunk and each order, its index in the arrays below. Once it has been
     * counted, that is replaced by what was there before. */
    uint32_t chunk[TB_MAX_ORDER][TB_SINK_IDS];
    uint8_t ngrams[TB_MAX_ORDER - 1][1 << TB_REPEAT_BITS]; /* stamps, for orders 2 and 3 */
    uint8_t stamp;
    uint16_t tokens[]; /* (n_pieces,): stamp * 256 + count */
} tb_occurrences;

/* A text that has been read, and is waiting for the head. */
typedef struct {
    const uint8_t *text;
    size_t size;
    uint64_t n_tokens, n_skipped;
    double scope_sum;
    float *features; /* (n_features,) */
    float *logits;   /* (n_labels,): the caller's outputs, or `own_logits` */
    float *own_logits;
    /* For the screen: see screen_template.h. */
    int8_t *levels; /* (n_features,) */
    float unit, length;
    int32_t *dots; /* (n_labels,) */
} tb_queued;

/* Scratch for one thread, mostly the running totals of the text that is being read.
 *
 * The totals are narrow, for speed. Before they could overflow, they are carried into doubles,
 * which hold whole numbers exactly at any length.
 *
 * A text's last steps wait until the next text's words are found, and its n-gram term until those
 * are pooled. So the table rows that each step needs are fetched while there is other work. */
typedef struct {
    tb_sink sink; /* first, so that `empty` can find the rest */
    const tb_tables *model;
    tb_queued *ended;    /* the text whose last ids are in the sink, if that `has_ended` */
    tb_queued *unsummed; /* the text whose last n-gram rows are pending, or NULL */
    uint64_t n_tokens;
    const float *scope_weights; /* NULL if the scope term is not wanted for the queued texts */
    double scope_sum;

    /* Pooling. The arrays are (n_blocks, TB_LANES), and the first two leave out the biases. */
    uint32_t row_starts[TB_MAX_WIDTH + TB_SINK_IDS]; /* max_width - 1 earlier, then the chunk's */
    int16_t *peaks, *totals;
    int16_t *floors; /* the biases, negated */
    double *carried_totals;
    size_t n_uncarried_positions;

    /* The n-gram term. The sums are (n_term_sums,). */
    uint32_t earlier_ids[TB_MAX_ORDER - 1];
    uint32_t ngram_starts[TB_MAX_ORDER][TB_SINK_IDS]; /* the chunk's rows of each order */
    size_t n_pending; /* tokens whose rows are being fetched, to be summed later */
    uint64_t n_skipped;          /* tokens whose rows were left out as repeats */
    tb_occurrences *occurrences; /* NULL unless the model damps repeats */
    int32_t *term_sums;
    double *carried_term_sums;
    size_t n_uncarried_tokens;

    tb_queued queue[TB_QUEUE];
    size_t n_queued, n_taken;
    bool is_backward; /* the order in which the head last went through the labels */

    /* For one text's shortlist, all (n_labels,). */
    float *bounds;
    uint8_t *flags;
    uint32_t *labels;
} tb_reading;

/* A kernel's part in tokenising. */
typedef struct {
    /* The first byte that may be a sign of mark-up or a link, or `end`. */
    const uint8_t *(*find_sign)(const uint8_t *text, const uint8_t *end);
    /* Folds text to `out` until that reaches `full` or the text is not simple. Moves `*text` past
     * what it read, and returns the end of what it wrote. */
    uint8_t *(*fold)(const tb_characters *, const uint8_t **text, const uint8_t *end, uint8_t *out,
                     const uint8_t *full);
    /* Adds the ids of up to TB_STRETCH folded bytes to the sink. It may read 2 * TB_WINDOW more. */
    void (*split)(const tb_tokeniser *, const uint8_t *folded, size_t size, tb_sink *);
} tb_scanner;

struct tb_kernel {
    const char *name;
    const tb_scanner *scanner;
    /* Writes a text's features. With label scales, it starts the logits as the biases and term.
     * The texts that have been read are complete only after `finish`. */
    void (*read)(tb_reading *, tb_queued *);
    void (*finish)(tb_reading *);
    /* Completes the logits of `n` texts. */
    void (*apply_head)(tb_reading *, const tb_queued *, size_t n);
    /* Prepares them for `shortlist`: by the screen or, if the model has none, by the head. */
    void (*apply_screen)(tb_reading *, tb_queued *, size_t n);
    /* Lists in `labels` those whose logits may reach their `floors`, completes those logits, and
     * counts them. With no floors, it only lists those that have or nearly have the largest. */
    size_t (*shortlist)(tb_reading *, const tb_queued *, const float *floors);
    /* Turns `n` logits into the task's outputs, in place. For a model with a scope term, it returns
     * the logarithm of the sum of their exponentials. */
    float (*activate)(const tb_tables *, float *logits, size_t n);
};

/* Sorts indices into `items`. Unlike qsort, it never allocates, and no input makes it slow. */
void tb_sort(uint32_t *indices, size_t n, const void *items,
             bool (*is_before)(const void *items, uint32_t a, uint32_t b));

/* The kernels that run on this processor, slowest first, then NULL. */
const tb_kernel *tb_kernel_at(size_t index);

/* `pieces` is UTF-8 with a newline after each piece. It is checked as text/tokeniser.py checks a
 * vocabulary, and is not kept. Call tb_tokeniser_free whatever the result. */
tb_status tb_tokeniser_init(tb_tokeniser *, const uint8_t *pieces, size_t pieces_size,
                            unsigned folding_version, unsigned skips);
void tb_tokeniser_free(tb_tokeniser *);

/* Where the text's signature starts, or `end`. */
const uint8_t *tb_signature_start(const uint8_t *text, const uint8_t *end);
/* The first mark-up or link that starts in the run of visible ASCII at `at`. `previous` is the
 * byte before, or 0. If there is none, `start` is where the run ends, and `end` is NULL. */
tb_clutter tb_find_clutter(unsigned skips, int previous, const uint8_t *at, const uint8_t *end);

/* `text` is any bytes, read as `decode` in characters.h says. The last ids are left in the sink. */
void tb_tokenise(const tb_tokeniser *, const tb_kernel *, const uint8_t *text, size_t size,
                 tb_sink *);

/* Checks the model against the sizes of its arrays, and sets its derived fields. Call
 * tb_tables_free whatever the result. */
tb_status tb_tables_prepare(tb_tables *, tb_sizes);
void tb_tables_free(tb_tables *);

/* Scratch for one thread's calls; NULL if memory is short. Release it by free(). */
tb_reading *tb_reading_new(const tb_tables *);

void tb_read_outputs(tb_reading *, const uint8_t *text, size_t size, float *outputs);
/* The same, but quicker for many texts: `outputs` is complete only after tb_flush_outputs, which
 * must come before any other call with this scratch. */
void tb_queue_outputs(tb_reading *, const uint8_t *text, size_t size, float *outputs);
void tb_flush_outputs(tb_reading *);

/* The probability that each label must reach. */
typedef struct {
    const double *thresholds; /* (n_labels,) */
    const float *floors;      /* (n_labels,): tb_logit_floor of each */
} tb_rule;

/* A logit below which a sigmoid is sure not to reach `threshold`. */
float tb_logit_floor(double threshold);
/* Lists in the scratch's `labels` what the outputs would give under the rule, most probable first
 * and in their own order in a tie, and returns how many. The model must not be a score model. */
size_t tb_read_labels(tb_reading *, tb_rule, const uint8_t *text, size_t size);
/* The same in two steps, which is quicker for many texts. Queue up to TB_QUEUE, and then take the
 * labels of them all, in order. */
void tb_queue_labels(tb_reading *, tb_rule, const uint8_t *text, size_t size);
size_t tb_take_labels(tb_reading *, tb_rule);

#endif
