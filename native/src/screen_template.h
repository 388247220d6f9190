/* Finding the labels that a text may get without scoring them all, compiled once for each kernel.
 *
 * score_template.h lists what the including file defines.
 *
 * A label's weights w are rounded to step * r, and a text's features f to unit * q, where r are
 * small integers and q are levels from 0 to 127. Then the estimate step * unit * r.q misses w.f by
 *     w.(f - unit * q) + unit * (w - step * r).q
 * No feature moves by more than half a unit, and Cauchy-Schwarz bounds the second term. So the miss
 * is at most unit * (half_weights + errors * |q|), and a label that is ruled out could not have
 * been given. */

enum { USUAL_FEATURES = 4 * TB_LANES }; /* the default student's, whose loop is unrolled */

/* Logits that are further apart than this cannot round to the same probability, even once the
 * scope term has flattened them. */
static const float NEAR_TIE = 2e-4f;

/* Rounds the features to levels. Returns their unit, and sets `*length` to that of their vector. */
TARGET TB_INLINE float round_features(tb_reading *reading, float *length) {
    const size_t n = reading->model->n_used_features;
    const float *features = reading->features;
    int8_t *levels = reading->levels;
    int32_t largest = bits_of(1), squares = 0; /* no mean exceeds its peak, and none is negative */
    for (size_t i = 0; i < n / 2; i++)
        largest = bits_of(features[i]) > largest ? bits_of(features[i]) : largest;
    const float per_unit = INT8_MAX / float_of(largest);
    for (size_t i = 0; i < n; i++) levels[i] = (int8_t)(int32_t)(features[i] * per_unit + 0.5f);
    for (size_t i = 0; i < n; i++) squares += levels[i] * levels[i];
    *length = sqrtf((float)squares);
    return float_of(largest) / INT8_MAX;
}

/* Multiplies the rounded head by the levels. */
TARGET TB_INLINE void multiply_levels(tb_reading *reading, size_t n_features) {
    const tb_tables *model = reading->model;
    const size_t n_passes = (model->n_labels + TB_HEAD_LABELS - 1) / TB_HEAD_LABELS;
    const bool is_backward = reading->is_backward = !reading->is_backward;
    const int8_t *weights = model->screen.weights, *levels = reading->levels;
    int32_t *dots = reading->dots;
    for (size_t pass = 0; pass < n_passes; pass++) {
        const size_t first = first_of_pass(pass, n_passes, is_backward);
        const int8_t *rows = weights + first * n_features;
        ints sums[TB_HEAD_LABELS];
        for (size_t k = 0; k < TB_HEAD_LABELS; k++) sums[k] = ints_zero();
        for (size_t i = 0; i < n_features; i += SCREEN_RUN)
            for (size_t k = 0; k < TB_HEAD_LABELS; k++)
                sums[k] = ints_add_products(sums[k], rows + k * n_features + i, levels + i);
        ints_store_totals(dots + first, sums);
    }
}

/* Writes the most that each logit can be to `bounds`. Returns the least that the largest can be. */
TARGET TB_INLINE float bound_logits(tb_reading *reading) {
    const tb_tables *model = reading->model;
    const tb_screen screen = model->screen;
    float length, *bounds = reading->bounds;
    const float unit = round_features(reading, &length), *bases = bases_of(model, reading->logits);
    if (model->n_used_features == USUAL_FEATURES) multiply_levels(reading, USUAL_FEATURES);
    else multiply_levels(reading, model->n_used_features);
    const int32_t *dots = reading->dots;
    int32_t least = INT32_MIN;
    for (size_t i = 0, n = model->n_labels; i < n; i++) {
        const float estimate = screen.steps[i] * (float)dots[i];
        const float margin = screen.half_weights[i] + screen.errors[i] * length;
        const int32_t key = sortable(bits_of(bases[i] + unit * (estimate - margin)));
        least = key > least ? key : least;
        bounds[i] = bases[i] + unit * (estimate + margin);
    }
    return float_of(sortable(least));
}

/* Lists the labels whose values reach their `floors` or, if that is NULL, `least`. */
TARGET TB_INLINE size_t list_reaching(tb_reading *reading, const float *values, const float *floors,
                                      float least) {
    const size_t n_labels = reading->model->n_labels;
    uint32_t *labels = reading->labels;
    uint8_t *flags = reading->flags;
    size_t n = 0;
    if (n_labels < MANY_LABELS) { /* without a branch, which would often be mispredicted */
        for (size_t i = 0; i < n_labels; i++) {
            labels[n] = (uint32_t)i;
            n += values[i] >= (floors ? floors[i] : least);
        }
        return n;
    }
    if (floors)
        for (size_t i = 0; i < n_labels; i++) flags[i] = values[i] >= floors[i];
    else
        for (size_t i = 0; i < n_labels; i++) flags[i] = values[i] >= least;
    for (size_t first = 0; first < n_labels; first += 8)
        for (uint64_t eight = load64(flags + first); eight; eight &= eight - 1)
            labels[n++] = (uint32_t)first + lowest_bit(eight) / 8;
    return n;
}

/* Completes the logits of the `n` listed labels. */
TARGET TB_INLINE void score_listed(tb_reading *reading, size_t n) {
    const tb_tables *model = reading->model;
    const uint32_t *labels = reading->labels;
    const float *features = reading->features, *bases = bases_of(model, reading->logits);
    for (size_t first = 0; first < n; first += TB_HEAD_LABELS) {
        const float *rows[TB_HEAD_LABELS];
        float products[1][TB_HEAD_LABELS];
        for (size_t k = 0; k < TB_HEAD_LABELS; k++)
            rows[k] = model->head + labels[first + k < n ? first + k : first] * model->n_features;
        multiply(model, rows, TB_HEAD_LABELS, &features, 1, products);
        for (size_t k = 0; k < TB_HEAD_LABELS && first + k < n; k++)
            reading->logits[labels[first + k]] = products[0][k] + bases[labels[first + k]];
    }
}

/* Of the `n` listed labels, keeps those that nearly have the largest logit. */
TB_INLINE size_t keep_largest(uint32_t *labels, size_t n, const float *logits) {
    float largest = -INFINITY;
    size_t n_kept = 0;
    for (size_t i = 0; i < n; i++)
        if (logits[labels[i]] > largest) largest = logits[labels[i]];
    for (size_t i = 0; i < n; i++)
        if (logits[labels[i]] >= largest - NEAR_TIE) labels[n_kept++] = labels[i];
    return n_kept;
}

TARGET static size_t shortlist(tb_reading *reading, const float *floors) {
    const tb_tables *model = reading->model;
    float *logits = reading->logits;
    if (!model->screen.weights) {
        reading->outputs[0] = logits;
        reading->n_queued = 1;
        apply_head(reading);
        reading->n_queued = 0;
        const float largest = largest_of(logits, model->n_labels);
        return list_reaching(reading, logits, floors, largest - NEAR_TIE);
    }
    const float least = bound_logits(reading) - NEAR_TIE;
    const size_t n = list_reaching(reading, reading->bounds, floors, least);
    if (!floors && n == 1) return n;
    score_listed(reading, n);
    return floors ? n : keep_largest(reading->labels, n, logits);
}
