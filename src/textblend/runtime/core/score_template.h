/* Table lookups, pooling and the head, compiled once for each kernel.
 *
 * The including file defines TARGET; `shorts`, a vector of SHORT_LANES int16 with shorts_widen,
 * _load, _store, _fill, _add (which wraps) and _max; and `floats`, a vector of FLOAT_LANES with
 * floats_zero, _add, _add_products and _total. */

enum { PAIR = 2 * SHORT_LANES }; /* filters pooled in one pass, their totals in registers */

/* Rows to fetch into the cache while pooling, one per position. Most n-grams' rows are far from
 * the processor, and asking for them at a steady pace hides more of the wait than a burst does. */
typedef struct {
    const int8_t *rows;
    const uint32_t *starts;
} wanted_rows;

/* Pools PAIR filters over `n` positions. Tap j of position t is in the row at starts[t + j].
 *
 * relu(x + bias) is max(x, -bias) + bias, so the bias is added once, after the loop. */
TARGET TB_INLINE void pool_pair(const int8_t *taps, const uint32_t *starts, size_t n, size_t width,
                                const int16_t *biases, int16_t *peaks, double *sums,
                                wanted_rows wanted) {
    int16_t negated[PAIR], totals[PAIR];
    for (size_t i = 0; i < PAIR; i++) negated[i] = (int16_t)-biases[i];
    const shorts floor0 = shorts_load(negated), floor1 = shorts_load(negated + SHORT_LANES);
    shorts peak0 = floor0, peak1 = floor1, total0 = shorts_fill(0), total1 = total0;
    for (size_t t = 0; t < n; t++) {
        TB_PREFETCH_L2(wanted.rows + wanted.starts[t]);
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

/* Pools `n` positions of the chunk, from position `first`. */
TARGET static void pool(tb_reading *reading, size_t first, size_t n) {
    const tb_model *model = reading->model;
    const uint32_t *row_starts = reading->row_starts + first;
    const int8_t *block_taps = model->rows;
    size_t n_passes = model->n_blocks * (TB_LANES / PAIR);
    for (size_t block = 0; block < model->n_blocks; block++) {
        size_t width = (size_t)model->block_widths[block];
        const uint32_t *starts = row_starts + model->max_width - width;
        for (size_t lane = 0; lane < TB_LANES; lane += PAIR) {
            /* The last passes, whose filters are widest, fetch the trigrams and the bigrams. */
            size_t filter = block * TB_LANES + lane, order = n_passes--;
            wanted_rows wanted = {model->rows, starts}; /* nothing new */
            if (order < TB_MAX_ORDER && model->ngram_order_mask >> order & 1)
                wanted = (wanted_rows){model->ngram_rows, reading->ngram_starts[order] + first};
#define POOL(width)                                                        \
    pool_pair(block_taps + lane, starts, n, width, model->biases + filter, \
              reading->peaks + filter, reading->sums + filter, wanted)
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
        block_taps += width * TB_LANES;
    }
}

/* Finds where the rows of the n-grams that end at the sink's ids start. */
TARGET TB_INLINE void hash_ngrams(tb_reading *reading) {
    const tb_model *model = reading->model;
    const size_t n = reading->n_hashed = reading->sink.n;
    const uint32_t shift = 32 - model->ngram_bits, dim = model->ngram_dim;
    uint32_t window[2 + TB_SINK_IDS];
    memcpy(window, reading->earlier_ids, sizeof reading->earlier_ids);
    for (size_t t = 0; t < n; t++) window[2 + t] = reading->sink.ids[t];
    memcpy(reading->earlier_ids, window + n, sizeof reading->earlier_ids);

    for (size_t t = 0; t < n; t++) {
        uint32_t two =
            TB_NGRAM_FACTORS[0] * (window[t + 2] + 1) + TB_NGRAM_FACTORS[1] * (window[t + 1] + 1);
        uint32_t three = two + TB_NGRAM_FACTORS[2] * (window[t] + 1);
        reading->ngram_starts[0][t] = window[t + 2] * dim;
        reading->ngram_starts[1][t] = (two >> shift) * dim;
        reading->ngram_starts[2][t] = (three >> shift) * dim;
    }
    for (size_t order = 1; order < TB_MAX_ORDER; order++) /* `pool` goes past the text's end */
        memset(reading->ngram_starts[order] + n, 0, TB_MAX_WIDTH * sizeof(uint32_t));
}

/* Adds the rows of the n-grams that were last hashed. */
TARGET static void sum_ngrams(tb_reading *reading) {
    enum { MOST = 256 / TB_MAX_ORDER }; /* 256 int8 sum within int16 */
    const tb_model *model = reading->model;
    for (size_t done = 0; done < reading->n_hashed; done += MOST) {
        size_t n = reading->n_hashed - done < MOST ? reading->n_hashed - done : MOST;
        int16_t totals[TB_NGRAM_LANES] = {0};
        for (size_t order = 0; order < TB_MAX_ORDER; order++) {
            if (!(model->ngram_order_mask >> order & 1)) continue;
            const uint32_t *starts = reading->ngram_starts[order] + done;
            const int8_t *rows = order ? model->ngram_rows : model->unigram_rows;
            switch (model->ngram_dim) {
                case 1: sum_rows(rows, starts, n, 1, totals); break;
                case 2: sum_rows(rows, starts, n, 2, totals); break;
                case 4: sum_rows(rows, starts, n, 4, totals); break;
                case 16: sum_rows(rows + 8, starts, n, 8, totals + 8); /* fall through */
                default: sum_rows(rows, starts, n, 8, totals);
            }
        }
        for (size_t i = 0; i < TB_NGRAM_LANES; i++) reading->ngram_sums[i] += totals[i];
    }
}

/* Reads the ids in the sink, and then `n_outside` positions past the end of the text. */
TARGET static void read_chunk(tb_reading *reading, size_t n_outside) {
    const tb_model *model = reading->model;
    const uint32_t *ids = reading->sink.ids;
    const size_t n = reading->sink.n, n_positions = n + n_outside;
    const uint32_t row_bytes = (uint32_t)model->row_bytes;

    uint32_t *starts = reading->row_starts + model->max_width - 1;
    for (size_t t = 0; t < n; t++) starts[t] = ids[t] * row_bytes;
    const uint32_t zero_row = model->tokeniser->n_pieces * row_bytes;
    for (size_t t = 0; t < TB_MAX_WIDTH; t++) starts[n + t] = zero_row;

    sum_ngrams(reading);
    if (model->ngram_order_mask) hash_ngrams(reading);
    for (size_t done = 0; done < n_positions; done += model->span) {
        size_t left = n_positions - done;
        pool(reading, done, left < model->span ? left : model->span);
    }

    memmove(reading->row_starts, reading->row_starts + n, TB_MAX_WIDTH * sizeof *starts);
    reading->n_tokens += n;
    reading->sink.n = 0;
}

TARGET static void empty_sink(tb_sink *sink) { read_chunk((tb_reading *)sink, 0); }

TARGET static void apply_head(const tb_model *model, const float *features, float *logits) {
    const size_t n_pooled = model->n_features - TB_NGRAM_LANES;
    for (size_t label = 0; label < model->n_labels; label++) {
        const float *weights = model->head + label * model->n_features;
        floats a = floats_zero(), b = a, c = a, d = a;
        size_t i = 0;
        for (; i < n_pooled; i += 4 * FLOAT_LANES) {
            const float *w = weights + i, *x = features + i;
            a = floats_add_products(a, w, x);
            b = floats_add_products(b, w + FLOAT_LANES, x + FLOAT_LANES);
            c = floats_add_products(c, w + 2 * FLOAT_LANES, x + 2 * FLOAT_LANES);
            d = floats_add_products(d, w + 3 * FLOAT_LANES, x + 3 * FLOAT_LANES);
        }
        for (; i < model->n_features; i += FLOAT_LANES)
            a = floats_add_products(a, weights + i, features + i);
        floats all = floats_add(floats_add(a, b), floats_add(c, d));
        logits[label] = floats_total(all) + model->head_bias[label];
    }
}

TARGET static void score(tb_reading *reading, const uint8_t *text, size_t size, float *logits) {
    const tb_model *model = reading->model;
    const size_t n_filters = model->n_blocks * TB_LANES, n_outside = model->max_width - 1;
    int16_t *peaks = reading->peaks;
    double *sums = reading->sums;
    float *features = reading->features;

    reading->sink.empty = empty_sink;
    reading->sink.rows = model->rows;
    reading->sink.row_bytes = model->row_bytes;
    reading->sink.n = 0;
    reading->n_tokens = reading->n_hashed = 0;
    for (size_t t = 0; t < TB_MAX_WIDTH; t++)
        reading->row_starts[t] = (uint32_t)(model->tokeniser->n_pieces * model->row_bytes);
    memset(reading->earlier_ids, 0, sizeof reading->earlier_ids);
    memset(reading->ngram_sums, 0, sizeof reading->ngram_sums);
    memset(peaks, 0, n_filters * sizeof *peaks);
    memset(sums, 0, n_filters * sizeof *sums);

    tb_tokenise(model->tokeniser, model->kernel, text, size, &reading->sink);
    read_chunk(reading, n_outside);
    sum_ngrams(reading);

    uint64_t n_tokens = reading->n_tokens, n_positions = n_tokens + n_outside;
    double mean_scale = n_positions ? 1 / (double)n_positions : 1;
    double ngram_scale = n_tokens ? 1 / sqrt((double)n_tokens) : 1;
    for (size_t i = 0; i < n_filters; i++) features[i] = peaks[i];
    for (size_t i = 0; i < n_filters; i++) features[n_filters + i] = (float)(sums[i] * mean_scale);
    for (size_t i = 0; i < TB_NGRAM_LANES; i++)
        features[2 * n_filters + i] = (float)(reading->ngram_sums[i] * ngram_scale);
    apply_head(model, features, logits);
}
