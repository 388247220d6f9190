/* Finding and summing the rows of the n-gram term, compiled once for each kernel.
 *
 * score_template.h lists what the including file defines. */

enum {
    SUMMED_TOKENS = 256 / TB_MAX_ORDER, /* at once: 256 int8 sum within int16 */
    /* The rows of this many tokens, and of one more sink of them, sum within int32. */
    CARRIED_TOKENS = INT32_MAX / (TB_MAX_ORDER * TB_MAX_ENTRIES * 128) - TB_SINK_IDS,
};

/* Forgets the last text's tokens and n-grams. */
TB_INLINE void renew_stamp(tb_reading *reading) {
    tb_occurrences *seen = reading->occurrences;
    if (++seen->stamp) return;
    memset(seen, 0, sizeof *seen + reading->model->tokeniser->n_pieces * sizeof *seen->tokens);
    seen->stamp = 1;
}

/* Records the chunk's `n` tokens, and the n-grams of up to `n_orders` tokens that end at them. */
TB_INLINE void count_chunk(tb_occurrences *seen, size_t n, size_t n_orders) {
    const uint32_t stamp = seen->stamp, none = stamp << 8;
    for (size_t t = 0; t < n; t++) {
        uint16_t *entry = &seen->tokens[seen->chunk[0][t]];
        const uint32_t count = *entry > none ? *entry : none;
        *entry = (uint16_t)(count + (count < none + TB_LAST_COUNTED));
        seen->chunk[0][t] = count;
        for (size_t order = 1; order < n_orders; order++) {
            uint8_t *last = &seen->ngrams[order - 1][seen->chunk[order][t]];
            seen->chunk[order][t] = *last;
            *last = (uint8_t)stamp;
        }
    }
}

/* Moves the rows that are not to be added to their tables' zeros. Closing the gaps instead would
 * make each step wait for the one before. */
TARGET static void skip_repeats(tb_reading *reading) {
    tb_occurrences *seen = reading->occurrences;
    const uint32_t n = (uint32_t)reading->sink.n, stamp = seen->stamp;
    if (reading->model->order_steps[2]) count_chunk(seen, n, 3);
    else count_chunk(seen, n, 2);
    uint32_t ends[TB_MAX_ORDER], n_skipped = 0;
    memcpy(ends, reading->model->order_ends, sizeof ends);
    const size_t n_grouped = (n + TB_GROUP - 1) / TB_GROUP * TB_GROUP;
    for (size_t t = 0; t < n_grouped; t++) {
        /* The count stops at TB_LAST_COUNTED, and that plus 1 is not a power of two. */
        const uint32_t n_earlier = seen->chunk[0][t] & 0xFF;
        const uint32_t is_skipped[] = {(n_earlier & (n_earlier + 1)) != 0,
                                       seen->chunk[1][t] == stamp, seen->chunk[2][t] == stamp};
        n_skipped += is_skipped[0] & ((uint32_t)t < n);
        for (size_t order = 0; order < TB_MAX_ORDER; order++) {
            uint32_t *start = &reading->ngram_starts[order][t];
            *start ^= (*start ^ ends[order]) & (0 - is_skipped[order]);
        }
    }
    reading->n_skipped += n_skipped;
}

/* Finds where the rows of the sink's tokens, and of the n-grams that end at them, start.
 *
 * It works in whole groups, which compilers vectorise with no remainder. What follows the ids in
 * the sink is older ids or zeros, so the surplus starts are harmless to fetch. */
TARGET TB_INLINE void place_ngrams(tb_reading *reading, bool damps_repeats) {
    const tb_tables *model = reading->model;
    const uint32_t shift = (32 - model->ngram_bits) % 32;
    const size_t n = reading->sink.n, n_grouped = (n + TB_GROUP - 1) / TB_GROUP * TB_GROUP;
    uint32_t steps[TB_MAX_ORDER], window[2 + TB_SINK_IDS];
    tb_occurrences *seen = reading->occurrences;
    memcpy(steps, model->order_steps, sizeof steps);
    memcpy(window, reading->earlier_ids, sizeof reading->earlier_ids);
    for (size_t t = 0; t < n; t += TB_GROUP)
        memcpy(window + 2 + t, reading->sink.ids + t, TB_GROUP * sizeof *window);
    memcpy(reading->earlier_ids, window + n, sizeof reading->earlier_ids);
    for (size_t t = 0; t < n_grouped; t++) {
        uint32_t id = window[t + 2];
        uint32_t two = TB_NGRAM_FACTORS[0] * (id + 1) + TB_NGRAM_FACTORS[1] * (window[t + 1] + 1);
        uint32_t three = two + TB_NGRAM_FACTORS[2] * (window[t] + 1);
        reading->ngram_starts[0][t] = id * steps[0];
        reading->ngram_starts[1][t] = (two >> shift) * steps[1];
        reading->ngram_starts[2][t] = (three >> shift) * steps[2];
        if (damps_repeats) {
            seen->chunk[0][t] = id;
            seen->chunk[1][t] = two >> (32 - TB_REPEAT_BITS);
            seen->chunk[2][t] = three >> (32 - TB_REPEAT_BITS);
        }
    }
    reading->n_pending = n;
}

/* Fetches every line of rows that may lie on more than one. `pool` fetches only a row's first. */
TARGET TB_INLINE void prefetch_long_rows(const tb_reading *reading) {
    const tb_tables *model = reading->model;
    for (size_t order = 0; order < TB_MAX_ORDER; order++) {
        const size_t size = model->order_steps[order];
        if (size <= 64 && !(size & (size - 1))) continue;
        for (size_t t = 0; t < reading->n_pending; t++) {
            const int8_t *row = model->order_rows[order] + reading->ngram_starts[order][t];
            for (size_t at = 0; at < size; at += 64) TB_PREFETCH_L2(row + at);
            TB_PREFETCH_L2(row + size - 1); /* a row need not start on a line */
        }
    }
}

/* Adds `n_columns` columns, from `first`, of each order's rows `from` to `from + SUMMED_TOKENS`.
 *
 * They are 8 or fewer, and then only they are read, as more could touch a line that is not in
 * cache. Or they fill up to 4 vectors, the last of which may reach into the next row. */
TARGET TB_INLINE void sum_columns(tb_reading *reading, size_t from, size_t first,
                                  size_t n_columns) {
    const size_t n_vectors = (n_columns + SHORT_LANES - 1) / SHORT_LANES;
    const size_t n = reading->n_pending, to = from + SUMMED_TOKENS < n ? from + SUMMED_TOKENS : n;
    shorts sums[4];
    for (size_t k = 0; k < n_vectors; k++) sums[k] = shorts_fill(0);
    const int8_t *const *rows = reading->model->order_rows;
    if (n_columns == 1) {
        int32_t sum = 0;
        for (size_t t = from; t < to; t++)
            for (size_t order = 0; order < TB_MAX_ORDER; order++)
                sum += rows[order][reading->ngram_starts[order][t]];
        reading->term_sums[0] += sum;
        return;
    }
    if (n_columns <= 8) {
        for (size_t t = from; t < to; t++)
            for (size_t order = 0; order < TB_MAX_ORDER; order++) {
                int64_t bytes = 0;
                memcpy(&bytes, rows[order] + reading->ngram_starts[order][t], n_columns);
                sums[0] = shorts_add(sums[0], shorts_widen_eight(bytes));
            }
    } else {
        for (size_t order = 0; order < TB_MAX_ORDER; order++) {
            if (!reading->model->order_steps[order]) continue;
            for (size_t t = from; t < to; t++) {
                const int8_t *row = rows[order] + first + reading->ngram_starts[order][t];
                for (size_t k = 0; k < n_vectors; k++)
                    sums[k] = shorts_add(sums[k], shorts_widen(row + k * SHORT_LANES));
            }
        }
    }
    int16_t totals[4 * SHORT_LANES];
    for (size_t k = 0; k < n_vectors; k++) shorts_store(totals + k * SHORT_LANES, sums[k]);
    for (size_t i = 0; i < n_columns; i++) reading->term_sums[first + i] += totals[i];
}

/* Adds the rows that were last placed. Constant numbers of columns keep the sums in registers. */
TARGET TB_INLINE void sum_dense_rows(tb_reading *reading) {
    const size_t dim = reading->model->ngram_dim;
    for (size_t from = 0; from < reading->n_pending; from += SUMMED_TOKENS) {
        size_t first = 0;
        switch (dim) {
            case 1: sum_columns(reading, from, 0, 1); continue;
            case 2: sum_columns(reading, from, 0, 2); continue;
            case 4: sum_columns(reading, from, 0, 4); continue;
            case 8: sum_columns(reading, from, 0, 8); continue;
        }
        for (; first + 4 * SHORT_LANES <= dim; first += 4 * SHORT_LANES)
            sum_columns(reading, from, first, 4 * SHORT_LANES);
        for (; first + 32 <= dim; first += 32) sum_columns(reading, from, first, 32);
        if (first < dim) sum_columns(reading, from, first, 16);
    }
}

/* Adds each entry of the sparse rows that were last placed to its label's sum. */
TARGET TB_INLINE void sum_sparse_rows(tb_reading *reading) {
    const tb_tables *model = reading->model;
    int32_t *sums = reading->term_sums;
    for (size_t order = 0; order < TB_MAX_ORDER; order++) {
        const size_t n_entries = model->order_steps[order] / sizeof(tb_entry);
        for (size_t t = 0; n_entries && t < reading->n_pending; t++) {
            const uint32_t start = reading->ngram_starts[order][t];
            if (start == model->order_ends[order]) continue; /* a repeat */
            const tb_entry *row = (const tb_entry *)(model->order_rows[order] + start);
            size_t k = 0;
            for (; k + 8 <= n_entries; k += 8)
                for (size_t i = 0; i < 8; i++) sums[row[k + i].label] += row[k + i].weight;
            for (; k < n_entries; k++) sums[row[k].label] += row[k].weight;
        }
    }
}

TARGET static void carry_term_sums(tb_reading *reading) {
    for (size_t i = 0; i < reading->model->n_term_sums; i++) {
        reading->carried_term_sums[i] += reading->term_sums[i];
        reading->term_sums[i] = 0;
    }
    reading->n_uncarried_tokens = 0;
}

/* Adds the rows that were last placed. */
TARGET static void sum_ngrams(tb_reading *reading) {
    if (reading->model->token_entries) sum_sparse_rows(reading);
    else sum_dense_rows(reading);
    reading->n_uncarried_tokens += reading->n_pending;
    reading->n_pending = 0;
    if (reading->n_uncarried_tokens >= CARRIED_TOKENS) carry_term_sums(reading);
}

/* Writes the first `n` sums of the whole text, scaled, and clears them all for the next text. */
TARGET TB_INLINE void take_term(tb_reading *reading, const tb_queued *text, float *term, size_t n) {
    const size_t n_sums = reading->model->n_term_sums;
    const uint64_t n_added = text->n_tokens - text->n_skipped;
    const float scale = n_added ? 1 / sqrtf((float)n_added) : 1;
    const int32_t *sums = reading->term_sums;
    if (reading->n_uncarried_tokens == text->n_tokens) {
        for (size_t i = 0; i < n; i++) term[i] = (float)sums[i] * scale;
    } else {
        for (size_t i = 0; i < n; i++)
            term[i] = (float)(reading->carried_term_sums[i] + sums[i]) * scale;
        memset(reading->carried_term_sums, 0, n_sums * sizeof(double));
    }
    memset(reading->term_sums, 0, n_sums * sizeof *sums);
    reading->n_uncarried_tokens = 0;
}
