/* From features to logits, and on to outputs, compiled once for each kernel.
 *
 * score_template.h lists what the including file defines. The loops over labels are plain C for
 * the compiler to vectorise. It may not do that to a maximum of floats, so they compare bits. */

enum { MANY_LABELS = 16 }; /* from here on, vectors are quicker than calls to expf */

#ifdef TB_WASM
enum { HAS_SPARE_REGISTERS = false }; /* for one text's two sets of sums: see kernel_wasm.c */
#else
enum { HAS_SPARE_REGISTERS = true };
#endif

/* Adds the products at one place in the rows to `sums`, for one text or two. */
TARGET TB_INLINE void multiply_at(size_t at, const float *const *rows, size_t n_rows,
                                  const tb_queued *texts, size_t n_texts,
                                  floats sums[][TB_HEAD_LABELS]) {
    floats loaded[2];
    for (size_t text = 0; text < n_texts; text++)
        loaded[text] = floats_load(texts[text].features + at);
    for (size_t k = 0; k < n_rows; k++) {
        const floats weights = floats_load(rows[k] + at);
        for (size_t text = 0; text < n_texts; text++)
            sums[text][k] = floats_add_products(sums[text][k], weights, loaded[text]);
    }
}

/* Multiplies `n_rows` rows of the head, at most TB_HEAD_LABELS, by the features of one text or two.
 *
 * A product is summed in the same order whatever it is grouped with, so a text's logit is the same
 * in any batch and on any shortlist. The peaks are summed apart from the rest, so that one text
 * alone has enough sums in progress to keep the processor busy. */
TARGET TB_INLINE void multiply(const tb_tables *model, const float *const *rows, size_t n_rows,
                               const tb_queued *texts, size_t n_texts,
                               float products[][TB_HEAD_LABELS]) {
    const size_t n_peaks = model->n_blocks * TB_LANES, n_features = model->n_used_features;
    floats peaks[2][TB_HEAD_LABELS], rest[2][TB_HEAD_LABELS];
    for (size_t text = 0; text < n_texts; text++)
        for (size_t k = 0; k < TB_HEAD_LABELS; k++) peaks[text][k] = rest[text][k] = floats_zero();
    const bool in_step = n_texts == 1 && HAS_SPARE_REGISTERS;
    for (size_t at = 0; at < n_peaks; at += FLOAT_LANES) {
        multiply_at(at, rows, n_rows, texts, n_texts, peaks);
        if (in_step) multiply_at(n_peaks + at, rows, n_rows, texts, 1, rest);
    }
    for (size_t at = in_step ? 2 * n_peaks : n_peaks; at < n_features; at += FLOAT_LANES)
        multiply_at(at, rows, n_rows, texts, n_texts, rest);
    for (size_t text = 0; text < n_texts; text++) {
        for (size_t k = 0; k < n_rows; k++)
            rest[text][k] = floats_add(rest[text][k], peaks[text][k]);
        floats_store_totals(products[text], rest[text]);
    }
}

/* What the head's products are added to. */
TB_INLINE const float *bases_of(const tb_tables *model, const tb_queued *text) {
    return model->label_scales ? text->logits : model->head_bias;
}

/* Completes the logits of `n` labels from `first`, for one text or two. */
TARGET TB_INLINE void score_tile(const tb_tables *model, size_t first, size_t n,
                                 const tb_queued *texts, size_t n_texts) {
    const float *rows[TB_HEAD_LABELS];
    float products[2][TB_HEAD_LABELS];
    for (size_t k = 0; k < n; k++) rows[k] = model->head + (first + k) * model->n_features;
    multiply(model, rows, n, texts, n_texts, products);
    for (size_t text = 0; text < n_texts; text++) {
        const float *bases = bases_of(model, &texts[text]) + first;
        for (size_t k = 0; k < n; k++) products[text][k] += bases[k];
        memcpy(texts[text].logits + first, products[text], n * sizeof(float));
    }
}

/* The same for any number of texts, while those labels' weights stay in the nearest cache. */
TARGET TB_INLINE void score_labels(const tb_tables *model, size_t first, size_t n,
                                   const tb_queued *texts, size_t n_texts) {
    for (; n_texts >= 2; texts += 2, n_texts -= 2) score_tile(model, first, n, texts, 2);
    if (n_texts) score_tile(model, first, n, texts, 1);
}

/* The part of a head to read at this step. A head may outgrow a cache, so every other time it is
 * read from last to first, starting with the weights that have just been read. */
TB_INLINE size_t in_turn(size_t step, size_t n_steps, bool is_backward) {
    return is_backward ? n_steps - 1 - step : step;
}

TARGET static void apply_head(tb_reading *reading, const tb_queued *texts, size_t n_texts) {
    const tb_tables *model = reading->model;
    const size_t n_labels = model->n_labels, n_passes = n_labels / TB_HEAD_LABELS;
    const bool is_backward = reading->is_backward = !reading->is_backward;
    for (size_t pass = 0; pass < n_passes; pass++) {
        const size_t first = in_turn(pass, n_passes, is_backward) * TB_HEAD_LABELS;
        score_labels(model, first, TB_HEAD_LABELS, texts, n_texts);
    }
    switch (n_labels % TB_HEAD_LABELS) { /* a constant count keeps the sums in registers */
        case 1: score_labels(model, n_labels - 1, 1, texts, n_texts); break;
        case 2: score_labels(model, n_labels - 2, 2, texts, n_texts); break;
        case 3: score_labels(model, n_labels - 3, 3, texts, n_texts);
    }
}

/* e to the power of -|x|, to float32 rounding, or 0 where that is near the smallest normal float.
 *
 * It is 2^-k times e^r for a small r, whose Taylor series is short. */
TARGET TB_INLINE float decay(float x) {
    const int32_t limit = bits_of(87.0f), size = bits_of(x) & INT32_MAX;
    const int32_t is_in_range = -(size < limit);
    const float magnitude = float_of(size & is_in_range);
    const int32_t k = (int32_t)(magnitude * 1.44269504f + 0.5f);
    /* The logarithm of 2 is in two parts, so that the first product is exact. */
    const float r = ((float)k * 0.693359375f - magnitude) - (float)k * 2.12194440e-4f, r2 = r * r;
    const float high = (1 / 24.f + r * (1 / 120.f)) + r2 * (1 / 720.f + r * (1 / 5040.f));
    const float series = 1 + (r + r2 * ((1 / 2.f + r * (1 / 6.f)) + r2 * high));
    return series * float_of((127 - k) << 23 & is_in_range);
}

/* Maps a float's bits to an integer that sorts as the float does, and back again. */
TB_INLINE int32_t sortable(int32_t bits) { return bits ^ (-(bits < 0) & INT32_MAX); }

TARGET TB_INLINE float largest_of(const float *values, size_t n) {
    if (n < MANY_LABELS) {
        float largest = values[0];
        for (size_t i = 1; i < n; i++) largest = values[i] > largest ? values[i] : largest;
        return largest;
    }
    int32_t largest = INT32_MIN;
    for (size_t i = 0; i < n; i++) {
        const int32_t key = sortable(bits_of(values[i]));
        largest = key > largest ? key : largest;
    }
    return float_of(sortable(largest));
}

/* Returns the sum of the exponentials, taken with `largest` as 0. So does softmax_of_few. */
TARGET static double softmax_of_many(float *values, size_t n, float largest) {
    for (size_t i = 0; i < n; i++) values[i] = decay(values[i] - largest);
    double totals[MANY_LABELS] = {0}, total = 0;
    size_t at = 0;
    for (; at + MANY_LABELS <= n; at += MANY_LABELS)
        for (size_t i = 0; i < MANY_LABELS; i++) totals[i] += values[at + i];
    for (; at < n; at++) total += values[at];
    for (size_t i = 0; i < MANY_LABELS; i++) total += totals[i];
    for (size_t i = 0; i < n; i++) values[i] /= (float)total;
    return total;
}

TARGET static void sigmoids_of_many(float *values, size_t n) {
    for (size_t i = 0; i < n; i++) {
        const int32_t is_negative = -(bits_of(values[i]) < 0);
        const float odds = decay(values[i]);
        const int32_t numerator = (bits_of(odds) & is_negative) | (bits_of(1) & ~is_negative);
        values[i] = float_of(numerator) / (1 + odds);
    }
}

TARGET TB_INLINE double softmax_of_few(float *values, size_t n, float largest) {
    double total = 0;
    for (size_t i = 0; i < n; i++) total += values[i] = expf(values[i] - largest);
    for (size_t i = 0; i < n; i++) values[i] /= (float)total;
    return total;
}

TARGET TB_INLINE void sigmoids_of_few(float *values, size_t n) {
    for (size_t i = 0; i < n; i++) {
        float odds = expf(-fabsf(values[i])); /* at most 1, so it cannot overflow */
        values[i] = (values[i] < 0 ? odds : 1) / (1 + odds);
    }
}

TARGET static float activate(const tb_tables *model, float *logits, size_t n) {
    const bool are_few = model->n_labels < MANY_LABELS;
    if (model->task == TB_SINGLE) {
        const float largest = largest_of(logits, n);
        const double total =
            are_few ? softmax_of_few(logits, n, largest) : softmax_of_many(logits, n, largest);
        if (model->scope) return largest + logf((float)total);
    } else if (model->task == TB_MULTI) {
        if (are_few) sigmoids_of_few(logits, n);
        else sigmoids_of_many(logits, n);
    }
    return 0;
}
