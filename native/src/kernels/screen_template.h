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

enum {
    USUAL_FEATURES = 4 * TB_LANES, /* the default student's, for which the loops are unrolled */
    SCREEN_PART = 64,              /* labels */
};

/* Logits that are further apart than this cannot round to the same probability, even once the
 * scope term has flattened them. */
static const float NEAR_TIE = 2e-4f;

/* Rounds `n` features to levels, and sets their unit and the length of their vector. */
TARGET TB_INLINE void round_features(tb_queued *text, size_t n) {
    const float *restrict features = text->features;
    int8_t *restrict levels = text->levels;
    int32_t largest = bits_of(1); /* no mean exceeds its peak, and none is negative */
    for (size_t i = 0; i < n / 2; i++)
        largest = bits_of(features[i]) > largest ? bits_of(features[i]) : largest;
    const float per_unit = INT8_MAX / float_of(largest);
    text->length = sqrtf((float)round_to_levels(levels, features, per_unit, n));
    text->unit = float_of(largest) / INT8_MAX;
}

/* Multiplies the rounded weights of `n` labels, and of any that complete their pass, by levels. */
TARGET TB_INLINE void multiply_levels(const int8_t *restrict weights, const int8_t *restrict levels,
                                      size_t n_features, size_t n, int32_t *restrict dots) {
    for (size_t first = 0; first < n; first += TB_HEAD_LABELS) {
        const int8_t *rows = weights + first * n_features;
        ints sums[TB_HEAD_LABELS];
        for (size_t k = 0; k < TB_HEAD_LABELS; k++) sums[k] = ints_zero();
        for (size_t i = 0; i < n_features; i += SCREEN_RUN)
            for (size_t k = 0; k < TB_HEAD_LABELS; k++)
                sums[k] = ints_add_products(sums[k], rows + k * n_features + i, levels + i);
        ints_store_totals(dots + first, sums);
    }
}

/* The texts take turns at a part of the screen that fits in the nearest cache. */
TARGET TB_INLINE void screen_texts(tb_reading *reading, tb_queued *texts, size_t n_texts,
                                   size_t n_features) {
    const tb_tables *model = reading->model;
    const size_t n_parts = (model->n_labels + SCREEN_PART - 1) / SCREEN_PART;
    const bool is_backward = reading->is_backward = !reading->is_backward;
    for (size_t text = 0; text < n_texts; text++) round_features(&texts[text], n_features);
    for (size_t part = 0; part < n_parts; part++) {
        const size_t first = in_turn(part, n_parts, is_backward) * SCREEN_PART;
        const size_t left = model->n_labels - first, n = left < SCREEN_PART ? left : SCREEN_PART;
        for (size_t text = 0; text < n_texts; text++)
            multiply_levels(model->screen.weights + first * n_features, texts[text].levels,
                            n_features, n, texts[text].dots + first);
    }
}

TARGET static void apply_screen(tb_reading *reading, tb_queued *texts, size_t n_texts) {
    const size_t n_features = reading->model->n_used_features;
    if (!reading->model->screen.weights) apply_head(reading, texts, n_texts);
    else if (n_features == USUAL_FEATURES) screen_texts(reading, texts, n_texts, USUAL_FEATURES);
    else screen_texts(reading, texts, n_texts, n_features);
}

/* Writes the most that each logit can be to `bounds`. Returns the least that the largest can be. */
TARGET TB_INLINE float bound_logits(const tb_tables *model, const tb_queued *text,
                                    float *restrict bounds) {
    const tb_screen screen = model->screen;
    const float unit = text->unit, length = text->length, *bases = bases_of(model, text);
    const int32_t *dots = text->dots;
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
TARGET TB_INLINE void score_listed(const tb_tables *model, const tb_queued *text,
                                   const uint32_t *labels, size_t n) {
    const float *bases = bases_of(model, text);
    for (size_t first = 0; first < n; first += TB_HEAD_LABELS) {
        const float *rows[TB_HEAD_LABELS];
        float products[1][TB_HEAD_LABELS];
        for (size_t k = 0; k < TB_HEAD_LABELS; k++)
            rows[k] = model->head + labels[first + k < n ? first + k : first] * model->n_features;
        multiply(model, rows, TB_HEAD_LABELS, text, 1, products);
        for (size_t k = 0; k < TB_HEAD_LABELS && first + k < n; k++)
            text->logits[labels[first + k]] = products[0][k] + bases[labels[first + k]];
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

TARGET static size_t shortlist(tb_reading *reading, const tb_queued *text, const float *floors) {
    const tb_tables *model = reading->model;
    if (!model->screen.weights) {
        const float largest = largest_of(text->logits, model->n_labels);
        return list_reaching(reading, text->logits, floors, largest - NEAR_TIE);
    }
    const float least = bound_logits(model, text, reading->bounds) - NEAR_TIE;
    const size_t n = list_reaching(reading, reading->bounds, floors, least);
    if (!floors && n == 1) return n;
    score_listed(model, text, reading->labels, n);
    return floors ? n : keep_largest(reading->labels, n, text->logits);
}
