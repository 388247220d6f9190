/* Pooling, and the order of the steps that read a text, compiled once for each kernel.
 *
 * The including file defines TARGET and three kinds of vector:
 *   `shorts`, of SHORT_LANES int16, with shorts_load, _store, _fill, _add (which wraps), _max,
 *     _widen (from int8 in memory) and _widen_eight (from the bytes of an int64);
 *   `floats`, of FLOAT_LANES, with floats_zero, _load, _add, _add_products and _store_totals;
 *   `ints`, of int32, with ints_zero, _add_products (of SCREEN_RUN weights, at most 128) and
 *     _store_totals.
 * _store_totals writes the total of each of four vectors, and sums them all in the same order.
 * POOLED_VECTORS is how many `shorts` of filters to pool at once, with three registers for each. */

#include "conversion_template.h"
#include "head_template.h"
#include "ngram_template.h"
#include "screen_template.h"

/* The members of a tb_kernel that these templates provide. */
#define SCORING read_text, finish, apply_head, apply_screen, shortlist, activate

enum { POOLED_LANES = POOLED_VECTORS * SHORT_LANES };

/* Rows to fetch into the cache while pooling, one per position. Most n-gram rows are not in
 * cache, and prefetching them at a steady pace hides more of the wait than a burst does. */
typedef struct {
    const int8_t *rows;
    const uint32_t *starts, *token_starts;
} wanted_rows;

/* Pools POOLED_LANES filters at `n` positions. Tap j of position t is in the row starts[t + j].
 *
 * relu(x + bias) is max(x, -bias) + bias, so the biases are added only when the totals are used. */
TARGET TB_INLINE void pool_filters(tb_reading *reading, size_t filter, const int8_t *taps,
                                   const uint32_t *starts, size_t n, size_t width,
                                   wanted_rows wanted) {
    const int8_t *token_rows = reading->model->order_rows[0];
    int16_t *all_peaks = reading->peaks + filter, *all_totals = reading->totals + filter;
    shorts floors[POOLED_VECTORS], peaks[POOLED_VECTORS], totals[POOLED_VECTORS];
    for (size_t k = 0; k < POOLED_VECTORS; k++) {
        floors[k] = shorts_load(reading->floors + filter + k * SHORT_LANES);
        peaks[k] = shorts_load(all_peaks + k * SHORT_LANES);
        totals[k] = shorts_load(all_totals + k * SHORT_LANES);
    }
    for (size_t t = 0; t < n; t++) {
        TB_PREFETCH_L2(wanted.rows + wanted.starts[t]);
        if (width == 1) TB_PREFETCH_L2(token_rows + wanted.token_starts[t]); /* the lightest pass */
        for (size_t k = 0; k < POOLED_VECTORS; k++) {
            const int8_t *tap = taps + k * SHORT_LANES;
            shorts x = shorts_widen(tap + starts[t]);
            for (size_t j = 1; j < width; j++)
                x = shorts_add(x, shorts_widen(tap + starts[t + j] + j * TB_LANES));
            x = shorts_max(x, floors[k]);
            peaks[k] = shorts_max(peaks[k], x);
            totals[k] = shorts_add(totals[k], x);
        }
    }
    for (size_t k = 0; k < POOLED_VECTORS; k++) {
        shorts_store(all_peaks + k * SHORT_LANES, peaks[k]);
        shorts_store(all_totals + k * SHORT_LANES, totals[k]);
    }
}

/* Pools `n` positions of the chunk, from position `first`. */
TARGET TB_NOINLINE void pool(tb_reading *reading, size_t first, size_t n) {
    const tb_tables *model = reading->model;
    const int8_t *taps = model->rows;
    size_t order = model->order_steps[2] ? 2 : 1; /* each pass fetches an order, longest first */
    for (size_t block = 0; block < model->n_blocks; block++) {
        const size_t width = (size_t)model->block_widths[block];
        const uint32_t *starts = reading->row_starts + first + model->max_width - width;
        for (size_t lane = 0; lane < TB_LANES; lane += POOLED_LANES) {
            const wanted_rows wanted = {model->order_rows[order],
                                        reading->ngram_starts[order] + first,
                                        reading->ngram_starts[0] + first};
            order -= order > 0;
#define POOL(width) \
    pool_filters(reading, block * TB_LANES + lane, taps + lane, starts, n, width, wanted)
            switch (width) { /* a constant width unrolls the loop over taps */
                case 1: POOL(1); break;
                case 2: POOL(2); break;
                case 3: POOL(3); break;
                case 4: POOL(4); break;
                case 5: POOL(5); break;
                default: POOL(width);
            }
#undef POOL
        }
        taps += width * TB_LANES;
    }
    reading->n_uncarried_positions += n;
}

TARGET static void carry_totals(tb_reading *reading) {
    const size_t n_filters = reading->model->n_blocks * TB_LANES;
    const size_t n = reading->n_uncarried_positions;
    const int16_t *biases = reading->model->biases, *totals = reading->totals;
    double *carried = reading->carried_totals;
    for (size_t i = 0; i < n_filters; i++) carried[i] += sum_of(totals[i], biases[i], n);
    memset(reading->totals, 0, n_filters * sizeof *totals);
    reading->n_uncarried_positions = 0;
}

/* Reads the ids in the sink, and then `n_outside` positions past the end of the text. */
TARGET TB_INLINE void read_chunk(tb_reading *reading, size_t n_outside) {
    const tb_tables *model = reading->model;
    const size_t n = reading->sink.n, n_positions = n + n_outside;
    const uint32_t row_bytes = (uint32_t)model->row_bytes, zero_row = model->tokeniser->n_pieces;
    uint32_t *starts = reading->row_starts + model->max_width - 1;
    for (size_t t = 0; t < (n_positions + TB_GROUP - 1) / TB_GROUP * TB_GROUP; t++) {
        const uint32_t id = reading->sink.ids[t];
        starts[t] = ((uint32_t)t < (uint32_t)n ? id : zero_row) * row_bytes;
    }
    if (model->n_term_sums) {
        if (model->damps_repeats) place_ngrams(reading, true);
        else place_ngrams(reading, false);
        if (model->damps_repeats) skip_repeats(reading);
        prefetch_long_rows(reading);
    }
    for (size_t done = 0; done < n_positions;) {
        if (reading->n_uncarried_positions == model->span) carry_totals(reading);
        const size_t room = model->span - reading->n_uncarried_positions, left = n_positions - done;
        pool(reading, done, left < room ? left : room);
        done += left < room ? left : room;
    }
    if (reading->scope_weights) {
        double sum = 0;
        for (size_t i = 0; i < n; i++) sum += reading->scope_weights[reading->sink.ids[i]];
        reading->scope_sum += sum;
    }

    if (!reading->sink.has_ended)
        memmove(reading->row_starts, reading->row_starts + n, TB_MAX_WIDTH * sizeof(uint32_t));
    reading->n_tokens += n;
    reading->sink.n = 0;
}

/* Writes each filter's maximum and then each filter's mean, and clears them for the next text. */
TARGET TB_INLINE void take_features(tb_reading *reading, uint64_t n_positions, float *features) {
    const size_t n_filters = reading->model->n_blocks * TB_LANES;
    const size_t n = reading->n_uncarried_positions;
    const int16_t *biases = reading->model->biases;
    const int16_t *peaks = reading->peaks, *totals = reading->totals;
    const float scale = n_positions ? 1 / (float)n_positions : 1;
    float *means = features + n_filters;
    scale_sums(features, peaks, biases, 1, 1, n_filters);
    if (n == n_positions) {
        scale_sums(means, totals, biases, n, scale, n_filters);
    } else {
        carry_totals(reading);
        for (size_t i = 0; i < n_filters; i++) means[i] = (float)reading->carried_totals[i] * scale;
        memset(reading->carried_totals, 0, n_filters * sizeof(double));
    }
}

TARGET TB_INLINE void start_text(tb_reading *reading) {
    const tb_tables *model = reading->model;
    reading->n_skipped = reading->n_uncarried_positions = 0;
    reading->scope_sum = 0;
    if (model->damps_repeats) renew_stamp(reading);
    for (size_t t = 0; t < TB_MAX_WIDTH; t++)
        reading->row_starts[t] = (uint32_t)(model->tokeniser->n_pieces * model->row_bytes);
    memset(reading->earlier_ids, 0, sizeof reading->earlier_ids);
    const int16_t *floors = reading->floors;
    int16_t *peaks = reading->peaks, *totals = reading->totals;
    for (size_t i = 0, n = model->n_blocks * TB_LANES; i < n; i += SHORT_LANES) {
        shorts_store(peaks + i, shorts_load(floors + i));
        shorts_store(totals + i, shorts_fill(0));
    }
}

/* Sums the n-gram rows that are pending, and hands the term to their text if they were its last. */
TARGET static void sum_pending(tb_reading *reading) {
    const tb_tables *model = reading->model;
    const tb_queued *text = reading->unsummed;
    sum_ngrams(reading);
    if (!text) return;
    if (model->label_scales) {
        const float *biases = model->head_bias, *scales = model->label_scales;
        float *logits = text->logits;
        take_term(reading, text, logits, model->n_labels);
        for (size_t i = 0, n = model->n_labels; i < n; i++)
            logits[i] = biases[i] + logits[i] * scales[i];
    } else {
        float *term = text->features + 2 * model->n_blocks * TB_LANES;
        take_term(reading, text, term, model->n_term_sums);
    }
    reading->unsummed = NULL;
}

TARGET static void empty_sink(tb_sink *sink) {
    tb_reading *reading = (tb_reading *)sink;
    const size_t n_outside = sink->has_ended ? reading->model->max_width - 1 : 0;
    if (reading->n_pending || reading->unsummed) sum_pending(reading);
    if (!reading->n_tokens) start_text(reading);
    read_chunk(reading, n_outside);
    if (!sink->has_ended) return;

    tb_queued *text = reading->ended;
    take_features(reading, reading->n_tokens + n_outside, text->features);
    text->n_tokens = reading->n_tokens;
    text->n_skipped = reading->n_skipped;
    text->scope_sum = reading->scope_sum;
    if (reading->model->n_term_sums) reading->unsummed = text;
    reading->n_tokens = 0;
    sink->has_ended = false;
}

TARGET static void read_text(tb_reading *reading, tb_queued *text) {
    const tb_tables *model = reading->model;
    tb_sink *sink = &reading->sink;
    sink->empty = empty_sink;
    tb_tokenise(model->tokeniser, model->kernel, text->text, text->size, sink);
    if (sink->has_ended) empty_sink(sink); /* this text is blank */
    sink->has_ended = true;
    reading->ended = text;
}

TARGET static void finish(tb_reading *reading) {
    if (reading->sink.has_ended) empty_sink(&reading->sink);
    if (reading->unsummed) sum_pending(reading);
}
