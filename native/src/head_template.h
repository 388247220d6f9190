/* From features to logits, and on to outputs or the best label, compiled once for each kernel.
 *
 * score_template.h lists what the including file defines. The loops over labels are plain C for
 * the compiler to vectorise. It may not do that to comparisons of floats, so they compare bits. */

enum {
    HEAD_LABELS = 2, /* labels scored in one pass */
    LARGE_HEAD_LABELS = FLOAT_LANES == 16 ? 4 : HEAD_LABELS, /* AVX-512 has twice the registers */
    MANY_LABELS = 16, /* from here on, vectors are quicker than calls to expf */
};

/* Logits that are further apart than this cannot round to the same probability. */
static const float NEAR_TIE = 1e-6f;

/* The logits of `n` labels, at most LARGE_HEAD_LABELS, which share each load of the features.
 * It reads four vectors of features at a time, and then the last `n_last` features. */
TARGET TB_INLINE void score_labels(const tb_tables *model, const float *features, size_t first,
                                   size_t n, size_t n_last, float *logits) {
    const size_t n_features = model->n_features, n_grouped = n_features - n_last;
    const float *weights = model->head + first * n_features;
    floats sums[LARGE_HEAD_LABELS][4];
    for (size_t label = 0; label < n; label++)
        for (size_t k = 0; k < 4; k++) sums[label][k] = floats_zero();
    for (size_t i = 0; i < n_grouped; i += 4 * FLOAT_LANES)
        for (size_t k = 0, at = i; k < 4; k++, at += FLOAT_LANES)
            for (size_t label = 0; label < n; label++)
                sums[label][k] = floats_add_products(
                    sums[label][k], weights + label * n_features + at, features + at);
    for (size_t label = 0; label < n; label++) {
        floats *s = sums[label];
        for (size_t i = n_grouped; i < n_features; i += FLOAT_LANES)
            s[0] = floats_add_products(s[0], weights + label * n_features + i, features + i);
        floats all = floats_add(floats_add(s[0], s[1]), floats_add(s[2], s[3]));
        logits[first + label] = floats_total(all) + model->head_bias[first + label];
    }
}

TARGET TB_INLINE void apply_head(const tb_tables *model, const float *features, size_t n_last,
                                 float *logits) {
    size_t label = 0;
    for (; label + HEAD_LABELS <= model->n_labels; label += HEAD_LABELS)
        score_labels(model, features, label, HEAD_LABELS, n_last, logits);
    if (label < model->n_labels) score_labels(model, features, label, 1, n_last, logits);
}

/* As apply_head, for a head that may outgrow a cache. Every other text takes the labels from last
 * to first, and so starts with the weights that the text before it has just read. */
TARGET static void apply_large_head(tb_reading *reading, float *logits) {
    const tb_tables *model = reading->model;
    const size_t n_passes = model->n_labels / LARGE_HEAD_LABELS;
    const bool is_backward = reading->is_backward = !reading->is_backward;
    for (size_t pass = 0; pass < n_passes; pass++) {
        const size_t first = (is_backward ? n_passes - 1 - pass : pass) * LARGE_HEAD_LABELS;
        score_labels(model, reading->features, first, LARGE_HEAD_LABELS, 0, logits);
    }
    for (size_t label = n_passes * LARGE_HEAD_LABELS; label < model->n_labels; label++)
        score_labels(model, reading->features, label, 1, 0, logits);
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

TARGET static void softmax_of_many(float *values, size_t n) {
    const float largest = largest_of(values, n);
    for (size_t i = 0; i < n; i++) values[i] = decay(values[i] - largest);
    double totals[MANY_LABELS] = {0}, total = 0;
    size_t at = 0;
    for (; at + MANY_LABELS <= n; at += MANY_LABELS)
        for (size_t i = 0; i < MANY_LABELS; i++) totals[i] += values[at + i];
    for (; at < n; at++) total += values[at];
    for (size_t i = 0; i < MANY_LABELS; i++) total += totals[i];
    for (size_t i = 0; i < n; i++) values[i] /= (float)total;
}

TARGET static void sigmoids_of_many(float *values, size_t n) {
    for (size_t i = 0; i < n; i++) {
        const int32_t is_negative = -(bits_of(values[i]) < 0);
        const float odds = decay(values[i]);
        const int32_t numerator = (bits_of(odds) & is_negative) | (bits_of(1) & ~is_negative);
        values[i] = float_of(numerator) / (1 + odds);
    }
}

TARGET TB_INLINE void softmax_of_few(float *values, size_t n) {
    const float largest = largest_of(values, n);
    double total = 0;
    for (size_t i = 0; i < n; i++) total += values[i] = expf(values[i] - largest);
    for (size_t i = 0; i < n; i++) values[i] /= (float)total;
}

TARGET TB_INLINE void sigmoids_of_few(float *values, size_t n) {
    for (size_t i = 0; i < n; i++) {
        float odds = expf(-fabsf(values[i])); /* at most 1, so it cannot overflow */
        values[i] = (values[i] < 0 ? odds : 1) / (1 + odds);
    }
}

TARGET static void activate(const tb_tables *model, float *logits) {
    const size_t n = model->n_labels;
    if (model->task == TB_SINGLE) {
        if (n < MANY_LABELS) softmax_of_few(logits, n);
        else softmax_of_many(logits, n);
    } else if (model->task == TB_MULTI) {
        if (n < MANY_LABELS) sigmoids_of_few(logits, n);
        else sigmoids_of_many(logits, n);
    }
}

/* The first of `n` values that reaches `least`, or else the last. */
TB_INLINE size_t first_to_reach(const float *values, size_t n, float least) {
    size_t first = n - 1;
    if (n < MANY_LABELS) { /* without a branch, which would often be mispredicted */
        for (size_t i = first; i--;) first = values[i] >= least ? i : first;
        return first;
    }
    for (first = 0; first + 1 < n && values[first] < least;) first++;
    return first;
}

/* A softmax keeps the order of its logits, so it is needed only to settle a near tie. */
TARGET static size_t choose(const tb_tables *model, float *logits) {
    const size_t n = model->n_labels;
    if (model->task == TB_SINGLE) {
        const float largest = largest_of(logits, n);
        const size_t first = first_to_reach(logits, n, largest - NEAR_TIE);
        if (logits[first] == largest) return first;
    }
    activate(model, logits);
    return first_to_reach(logits, n, largest_of(logits, n));
}
