/* Pooling, and the order of the steps that score a text, compiled once for each kernel.
 *
 * The including file defines TARGET; `shorts`, a vector of SHORT_LANES int16 with shorts_widen,
 * _load, _store, _fill, _add (which wraps) and _max; and `floats`, a vector of FLOAT_LANES with
 * floats_zero, _add, _add_products and _total. */

#include "head_template.h"
#include "ngram_template.h"

enum { PAIR = 2 * SHORT_LANES }; /* filters pooled in one pass, their totals in registers */

/* Rows to fetch into the cache while pooling, one per position. Most n-gram rows are not in
 * cache, and prefetching them at a steady pace hides more of the wait than a burst does. */
typedef struct {
    const int8_t *rows;
    const uint32_t *starts;
} wanted_rows;

/* Positions of the chunk to count while pooling, so that both wait for memory at once. Those past
 * the text's end are counted too, which is harmless because no token follows them. */
typedef struct {
    tb_occurrences *seen;
    size_t first;
    uint32_t stamp;
} counting;

/* Pools PAIR filters over `n` positions. Tap j of position t is in the row at starts[t + j].
 *
 * relu(x + bias) is max(x, -bias) + bias, so the bias is added once, after the loop. */
TARGET TB_INLINE void pool_pair(const int8_t *taps, const uint32_t *starts, size_t n, size_t width,
                                const int16_t *biases, int16_t *peaks, double *sums,
                                wanted_rows wanted, const counting *count) {
    int16_t negated[PAIR], totals[PAIR];
    for (size_t i = 0; i < PAIR; i++) negated[i] = (int16_t)-biases[i];
    const shorts floor0 = shorts_load(negated), floor1 = shorts_load(negated + SHORT_LANES);
    shorts peak0 = floor0, peak1 = floor1, total0 = shorts_fill(0), total1 = total0;
    for (size_t t = 0; t < n; t++) {
        TB_PREFETCH_L2(wanted.rows + wanted.starts[t]);
        if (count) count_position(count->seen, count->first + t, count->stamp);
        const int8_t *tap = taps + starts[t];
        shorts x0 = shorts_widen(tap), x1 = shorts_widen(tap + SHORT_LANES);
        for (size_t j = 1; j < width; j++) {
            tap = taps + starts[t + j] + j * TB_LANES;
            x0 = shorts_add(x0, shorts_widen(tap));
            x1 = shorts_add(x1, shorts_widen(tap + SHORT_LANES));
        }
        peak0 = shorts_max(peak0, x0);
        peak1 = shorts_max(peak1, x1);
        total0 = shorts_add(total0, shorts_max(x0, floor0));
        total1 = shorts_add(total1, shorts_max(x1, floor1));
    }
    peak0 = shorts_add(peak0, shorts_load(biases));
    peak1 = shorts_add(peak1, shorts_load(biases + SHORT_LANES));
    shorts_store(peaks, shorts_max(peak0, shorts_load(peaks)));
    shorts_store(peaks + SHORT_LANES, shorts_max(peak1, shorts_load(peaks + SHORT_LANES)));
    shorts_store(totals, total0);
    shorts_store(totals + SHORT_LANES, total1);
    for (size_t i = 0; i < PAIR; i++) sums[i] += (uint16_t)(totals[i] + biases[i] * (int16_t)n);
}

/* As pool_pair, for the filters from `filter`. A constant width unrolls the loop over taps. */
TARGET TB_INLINE void pool_pass(tb_reading *reading, const int8_t *taps, const uint32_t *starts,
                                size_t n, size_t width, size_t filter, wanted_rows wanted,
                                const counting *count) {
#define POOL(width)                                                                            \
    pool_pair(taps, starts, n, width, reading->model->biases + filter, reading->peaks + filter, \
              reading->sums + filter, wanted, count)
    switch (width) {
        case 1: POOL(1); break;
        case 2: POOL(2); break;
        case 3: POOL(3); break;
        case 4: POOL(4); break;
        case 5: POOL(5); break;
        default: POOL(width);
    }
#undef POOL
}

/* Pools `n` positions of the chunk, from position `first`. */
TARGET TB_INLINE void pool(tb_reading *reading, size_t first, size_t n, bool damps_repeats) {
    const counting count = {reading->occurrences, first, reading->stamp};
    const tb_tables *model = reading->model;
    const uint32_t *row_starts = reading->row_starts + first;
    const int8_t *block_taps = model->rows;
    size_t n_passes = model->n_blocks * (TB_LANES / PAIR);
    for (size_t block = 0; block < model->n_blocks; block++) {
        size_t width = (size_t)model->block_widths[block];
        const uint32_t *starts = row_starts + model->max_width - width;
        for (size_t lane = 0; lane < TB_LANES; lane += PAIR) {
            /* The last passes, whose filters are widest, fetch the trigrams and the bigrams. */
            size_t filter = block * TB_LANES + lane, order = n_passes--; /* counting from 0 */
            wanted_rows wanted = {model->rows, starts}; /* already fetched, so a no-op */
            if (order < TB_MAX_ORDER) {
                wanted.rows = model->order_rows[order];
                wanted.starts = reading->ngram_starts[order] + first;
            }
            if (damps_repeats && !n_passes)
                pool_pass(reading, block_taps + lane, starts, n, width, filter, wanted, &count);
            else
                pool_pass(reading, block_taps + lane, starts, n, width, filter, wanted, NULL);
        }
        block_taps += width * TB_LANES;
    }
}

/* Reads the ids in the sink, and then `n_outside` positions past the end of the text. */
TARGET TB_INLINE void read_ids(tb_reading *reading, size_t n_outside, bool damps_repeats) {
    const tb_tables *model = reading->model;
    const size_t n = reading->sink.n, n_positions = n + n_outside;
    if (reading->n_pending) sum_ngrams(reading, model->term);
    place_rows(reading, n_positions, reading->row_starts + model->max_width - 1, damps_repeats);
    reading->n_pending = model->ngram_dim || model->token_entries ? n : 0;
    if (model->term != TB_NARROW) prefetch_wide_ngrams(reading);
    for (size_t done = 0; done < n_positions; done += model->span) {
        size_t left = n_positions - done;
        pool(reading, done, left < model->span ? left : model->span, damps_repeats);
    }
    if (damps_repeats) skip_repeats(reading);
    if (reading->scope_weights) {
        double sum = 0;
        for (size_t i = 0; i < n; i++) sum += reading->scope_weights[reading->sink.ids[i]];
        reading->scope_sum += sum;
    }

    memmove(reading->row_starts, reading->row_starts + n, TB_MAX_WIDTH * sizeof(uint32_t));
    reading->n_tokens += n;
    reading->sink.n = 0;
}

TARGET static void read_chunk(tb_reading *reading, size_t n_outside) {
    if (reading->model->damps_repeats) read_ids(reading, n_outside, true);
    else read_ids(reading, n_outside, false);
}

TARGET static void empty_sink(tb_sink *sink) { read_chunk((tb_reading *)sink, 0); }

/* Completes the features with the n-gram term, of `ngram_lanes` columns, and applies the head. */
TARGET TB_INLINE void finish(tb_reading *reading, tb_term term, size_t ngram_lanes, float *logits) {
    const tb_tables *model = reading->model;
    float *features = reading->features, *ngram_term = features + 2 * model->n_blocks * TB_LANES;
    const double scale = ngram_scale(reading);
    sum_ngrams(reading, term); /* last, to give their rows the longest to arrive */
    for (size_t i = 0; i < ngram_lanes; i++) {
        ngram_term[i] = (float)(reading->ngram_sums[i] * scale);
        reading->ngram_sums[i] = 0; /* for the next text */
    }
    apply_head(model, features, ngram_lanes % TB_LANES, logits);
}

TARGET static void finish_wide(tb_reading *reading, float *logits) {
    finish(reading, TB_WIDE, reading->model->ngram_dim, logits);
}

/* As finish, for a term that goes straight to the logits. Its rows arrive during the head. */
TARGET static void finish_by_label(tb_reading *reading, float *logits) {
    apply_large_head(reading, logits);
    sum_ngrams(reading, reading->model->term);
    add_label_sums(reading, logits);
}

TARGET static void score(tb_reading *reading, const uint8_t *text, size_t size, float *logits) {
    const tb_tables *model = reading->model;
    const size_t n_filters = model->n_blocks * TB_LANES, n_outside = model->max_width - 1;
    int16_t *peaks = reading->peaks;
    double *sums = reading->sums;
    float *features = reading->features;

    reading->sink.empty = empty_sink;
    reading->sink.rows = model->rows;
    reading->sink.row_bytes = model->row_bytes;
    reading->sink.n = 0;
    reading->n_tokens = reading->n_skipped = reading->n_pending = 0;
    if (model->damps_repeats) renew_stamp(reading);
    for (size_t t = 0; t < TB_MAX_WIDTH; t++)
        reading->row_starts[t] = (uint32_t)(model->tokeniser->n_pieces * model->row_bytes);
    memset(reading->earlier_ids, 0, sizeof reading->earlier_ids);
    memset(peaks, 0, n_filters * sizeof *peaks);
    memset(sums, 0, n_filters * sizeof *sums);

    tb_tokenise(model->tokeniser, model->kernel, text, size, &reading->sink);
    read_chunk(reading, n_outside);

    uint64_t n_positions = reading->n_tokens + n_outside;
    double mean_scale = n_positions ? 1 / (double)n_positions : 1;
    for (size_t i = 0; i < n_filters; i++) features[i] = peaks[i];
    for (size_t i = 0; i < n_filters; i++) features[n_filters + i] = (float)(sums[i] * mean_scale);
    /* A constant size unrolls the loops of the usual, narrow term. */
    if (model->term == TB_NARROW) finish(reading, TB_NARROW, TB_NGRAM_LANES, logits);
    else if (model->label_scales) finish_by_label(reading, logits);
    else finish_wide(reading, logits);
}
