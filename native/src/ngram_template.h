/* Finding and summing the rows of the n-gram term, compiled once for each kernel.
 *
 * score_template.h lists what the including file defines. */

enum {
    SUMMED_TOKENS = 256 / TB_MAX_ORDER, /* at once: 256 int8 sum within int16 */
    /* The sparse rows of this many tokens, and of one more sink of them, sum within int32. */
    CARRIED_TOKENS = INT32_MAX / (TB_MAX_ORDER * TB_MAX_ENTRIES * 128) - TB_SINK_IDS,
};

/* Forgets the last text's tokens and n-grams. */
TB_INLINE void renew_stamp(tb_reading *reading) {
    if (++reading->stamp) return;
    const size_t tokens_size = reading->model->tokeniser->n_pieces * sizeof(uint16_t);
    memset(reading->occurrences, 0, sizeof *reading->occurrences + tokens_size);
    reading->stamp = 1;
}

/* Records the token at position `t` of the chunk, and the n-grams that end at it. */
TB_INLINE void count_position(tb_occurrences *seen, size_t t, uint32_t stamp) {
    uint16_t *entry = &seen->tokens[seen->chunk[0][t]];
    const uint32_t none = stamp << 8, count = *entry > none ? *entry : none;
    *entry = (uint16_t)(count + (count < none + TB_LAST_COUNTED));
    seen->chunk[0][t] = count;
    for (size_t order = 1; order < TB_MAX_ORDER; order++) {
        uint8_t *last = &seen->ngrams[order - 1][seen->chunk[order][t]];
        seen->chunk[order][t] = *last;
        *last = (uint8_t)stamp;
    }
}

/* Once the chunk is counted, moves the rows that are not to be added to their tables' zeros. */
TARGET static void skip_repeats(tb_reading *reading) {
    const tb_occurrences *seen = reading->occurrences;
    const uint32_t n = (uint32_t)reading->sink.n, stamp = reading->stamp;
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
TARGET TB_INLINE void place_rows(tb_reading *reading, size_t n_positions, uint32_t *starts,
                                 bool damps_repeats) {
    const tb_tables *model = reading->model;
    const uint32_t shift = (32 - model->ngram_bits) % 32, row_bytes = (uint32_t)model->row_bytes;
    const uint32_t zero_row = model->tokeniser->n_pieces, n = (uint32_t)reading->sink.n;
    uint32_t steps[TB_MAX_ORDER], window[2 + TB_SINK_IDS];
    tb_occurrences *seen = reading->occurrences;
    memcpy(steps, model->order_steps, sizeof steps);
    memcpy(window, reading->earlier_ids, sizeof reading->earlier_ids);
    for (size_t t = 0; t < n_positions; t += TB_GROUP)
        memcpy(window + 2 + t, reading->sink.ids + t, TB_GROUP * sizeof *window);
    memcpy(reading->earlier_ids, window + n, sizeof reading->earlier_ids);

    const size_t n_placed = (n_positions + TB_GROUP - 1) / TB_GROUP * TB_GROUP;
    for (size_t t = 0; t < n_placed; t++) {
        uint32_t id = window[t + 2];
        uint32_t two = TB_NGRAM_FACTORS[0] * (id + 1) + TB_NGRAM_FACTORS[1] * (window[t + 1] + 1);
        uint32_t three = two + TB_NGRAM_FACTORS[2] * (window[t] + 1);
        starts[t] = ((uint32_t)t < n ? id : zero_row) * row_bytes;
        reading->ngram_starts[0][t] = id * steps[0];
        reading->ngram_starts[1][t] = (two >> shift) * steps[1];
        reading->ngram_starts[2][t] = (three >> shift) * steps[2];
        if (damps_repeats) {
            seen->chunk[0][t] = id;
            seen->chunk[1][t] = two >> (32 - TB_REPEAT_BITS);
            seen->chunk[2][t] = three >> (32 - TB_REPEAT_BITS);
        }
    }
}

/* As sum_rows, for `n_vectors` vectors of columns, at most 4, whose totals stay in registers. */
TARGET TB_INLINE void sum_vectors(const tb_reading *reading, size_t from, size_t to, size_t first,
                                  size_t n_vectors, int16_t *totals) {
    shorts sums[4];
    for (size_t k = 0; k < n_vectors; k++) sums[k] = shorts_fill(0);
    for (size_t order = 0; order < TB_MAX_ORDER; order++) {
        if (!reading->model->order_steps[order]) continue;
        const int8_t *columns = reading->model->order_rows[order] + first;
        for (size_t t = from; t < to; t++) {
            const int8_t *row = columns + reading->ngram_starts[order][t];
            for (size_t k = 0; k < n_vectors; k++)
                sums[k] = shorts_add(sums[k], shorts_widen(row + k * SHORT_LANES));
        }
    }
    for (size_t k = 0; k < n_vectors; k++) shorts_store(totals + first + k * SHORT_LANES, sums[k]);
}

/* Fetches every line of the wide rows that were last placed. `pool` fetches only a row's first. */
TARGET TB_INLINE void prefetch_wide_ngrams(const tb_reading *reading) {
    const tb_tables *model = reading->model;
    for (size_t order = 0; order < TB_MAX_ORDER; order++) {
        const size_t dim = model->order_steps[order];
        for (size_t t = 0; dim && t < reading->n_pending; t++) {
            const int8_t *row = model->order_rows[order] + reading->ngram_starts[order][t];
            for (size_t at = 0; at < dim; at += 64) TB_PREFETCH_L2(row + at);
            TB_PREFETCH_L2(row + dim - 1); /* a row need not start on a line */
        }
    }
}

/* As sum_narrow_ngrams, for rows of more than TB_NGRAM_LANES columns.
 *
 * The last vector may reach TB_NGRAM_LANES bytes into the next row, or into the table's padding.
 * Those totals are not used. */
TARGET static void sum_wide_ngrams(tb_reading *reading) {
    const size_t dim = reading->model->ngram_dim, n = reading->n_pending;
    for (size_t from = 0; from < n; from += SUMMED_TOKENS) {
        size_t to = from + SUMMED_TOKENS < n ? from + SUMMED_TOKENS : n, first = 0;
        int16_t totals[TB_MAX_NGRAM_DIM];
        for (; first + 4 * SHORT_LANES <= dim; first += 4 * SHORT_LANES)
            sum_vectors(reading, from, to, first, 4, totals);
        for (; first + SHORT_LANES < dim; first += 2 * SHORT_LANES)
            sum_vectors(reading, from, to, first, 2, totals);
        if (first < dim) sum_vectors(reading, from, to, first, 1, totals);
        for (size_t i = 0; i < dim; i++) reading->ngram_sums[i] += totals[i];
    }
}

/* Adds the rows of the tokens and n-grams that were last placed. */
TARGET static void sum_narrow_ngrams(tb_reading *reading) {
    const size_t n = reading->n_pending;
    for (size_t from = 0; from < n; from += SUMMED_TOKENS) {
        size_t to = from + SUMMED_TOKENS < n ? from + SUMMED_TOKENS : n;
        int16_t totals[TB_NGRAM_LANES] = {0};
        switch (reading->model->ngram_dim) {
            case 1: sum_rows(reading, from, to, 0, 1, totals); break;
            case 2: sum_rows(reading, from, to, 0, 2, totals); break;
            case 4: sum_rows(reading, from, to, 0, 4, totals); break;
            case 16: sum_rows(reading, from, to, 8, 8, totals); /* fall through */
            default: sum_rows(reading, from, to, 0, 8, totals);
        }
        for (size_t i = 0; i < TB_NGRAM_LANES; i++) reading->ngram_sums[i] += totals[i];
    }
}

/* Adds each entry of the sparse rows that were last placed to its label's sum. */
TARGET static void sum_sparse_ngrams(tb_reading *reading) {
    const tb_tables *model = reading->model;
    int32_t *sums = reading->label_sums;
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
    if ((reading->n_uncarried += reading->n_pending) < CARRIED_TOKENS) return;
    for (size_t label = 0; label < model->n_labels; label++) {
        reading->carried_sums[label] += sums[label];
        sums[label] = 0;
    }
    reading->n_uncarried = 0;
    reading->has_carried = true;
}

TARGET TB_INLINE void sum_ngrams(tb_reading *reading, tb_term term) {
    if (term == TB_NARROW) sum_narrow_ngrams(reading);
    else if (term == TB_WIDE) sum_wide_ngrams(reading);
    else sum_sparse_ngrams(reading);
}

/* What the sums are multiplied by once the whole text has been read. */
TB_INLINE double ngram_scale(const tb_reading *reading) {
    const uint64_t n_added = reading->n_tokens - reading->n_skipped;
    return n_added ? 1 / sqrt((double)n_added) : 1;
}

/* Adds a term that has a sum for each label to the logits, and clears it for the next text. */
TARGET static void add_label_sums(tb_reading *reading, float *logits) {
    const tb_tables *model = reading->model;
    const size_t n_labels = model->n_labels;
    const float *scales = model->label_scales, scale = (float)ngram_scale(reading);
    int32_t *sums = reading->label_sums;
    if (model->term == TB_WIDE) {
        for (size_t i = 0; i < n_labels; i++)
            logits[i] += (float)reading->ngram_sums[i] * scale * scales[i];
        memset(reading->ngram_sums, 0, model->ngram_dim * sizeof(double));
        return;
    }
    if (reading->has_carried) {
        for (size_t i = 0; i < n_labels; i++)
            logits[i] += (float)(reading->carried_sums[i] + sums[i]) * scale * scales[i];
        memset(reading->carried_sums, 0, n_labels * sizeof(double));
    } else {
        for (size_t i = 0; i < n_labels; i++) logits[i] += (float)sums[i] * scale * scales[i];
    }
    memset(sums, 0, n_labels * sizeof *sums);
    reading->n_uncarried = 0;
    reading->has_carried = false;
}
