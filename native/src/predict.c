/* Checking a model's tables, and deriving what the kernels need from them. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core.h"

/* The bytes in a row of the token table, or of the hashed table. */
static uint32_t row_size(const tb_tables *model, unsigned n_entries) {
    return model->token_entries ? n_entries * (uint32_t)sizeof(tb_entry) : model->ngram_dim;
}

/* Whether `size` bytes are a padded table of the n-gram term, whose offsets fit in 32 bits and
 * whose entries, if it is sparse, name only the model's labels. */
static bool is_table(const tb_tables *model, const int8_t *rows, size_t size, uint64_t n_rows,
                     unsigned n_entries) {
    if (n_entries > TB_MAX_ENTRIES || !row_size(model, n_entries) || size > INT32_MAX ||
        size != n_rows * row_size(model, n_entries) + TB_PADDING)
        return false;
    const tb_entry *entries = (const tb_entry *)rows;
    uint16_t highest = 0;
    for (size_t i = 0; i < n_rows * n_entries; i++)
        highest = entries[i].label > highest ? entries[i].label : highest;
    return highest < model->n_labels;
}

/* Whether the n-gram term's width is one that the kernels can sum, and suits its label scales. */
static bool has_valid_width(const tb_tables *model, bool has_token_rows) {
    const unsigned dim = model->ngram_dim;
    if (model->token_entries) return !dim && has_token_rows && model->label_scales;
    if (model->ngram_entries) return false;
    if (model->label_scales && (dim <= TB_NGRAM_LANES || dim < model->n_labels)) return false;
    if (!has_token_rows && !model->ngram_order_mask) return !dim;
    return dim <= (has_token_rows ? TB_MAX_NGRAM_DIM : TB_NGRAM_LANES) &&
           !(dim < TB_NGRAM_LANES ? dim & (dim - 1) : dim % TB_NGRAM_LANES);
}

static bool ngrams_are_valid(const tb_tables *model, tb_sizes sizes) {
    const unsigned bits = model->ngram_bits, mask = model->ngram_order_mask;
    const bool has_token_rows = sizes.token_rows != TB_PADDING;
    if (!has_valid_width(model, has_token_rows) || (model->damps_repeats && !has_token_rows))
        return false;
    if (has_token_rows && (mask & 1 || !is_table(model, model->token_rows, sizes.token_rows,
                                                 model->tokeniser->n_pieces, model->token_entries)))
        return false;
    return !mask || (mask < 1u << TB_MAX_ORDER && bits >= 1 && bits <= 26 &&
                     is_table(model, model->ngram_rows, sizes.ngram_rows, UINT64_C(1) << bits,
                              model->ngram_entries));
}

static tb_status prepare_ngrams(tb_tables *model, bool has_token_rows) {
    static const int8_t zeros[TB_NGRAM_LANES] = {0};
    const size_t n_pieces = model->tokeniser->n_pieces, dim = model->ngram_dim;
    for (size_t order = 0; order < TB_MAX_ORDER; order++) {
        bool is_used = model->ngram_order_mask >> order & 1;
        model->order_rows[order] = is_used ? model->ngram_rows : zeros;
        model->order_steps[order] = is_used ? row_size(model, model->ngram_entries) : 0;
        model->order_ends[order] = is_used ? model->order_steps[order] << model->ngram_bits : 0;
    }
    if (has_token_rows) {
        model->order_rows[0] = model->token_rows;
        model->order_steps[0] = row_size(model, model->token_entries);
        model->order_ends[0] = (uint32_t)n_pieces * model->order_steps[0];
    }
    if (!(model->ngram_order_mask & 1)) return TB_OK;
    /* A kernel's vector may be wider than a row, and so reach past the last one. */
    model->unigram_rows = tb_allocate(&model->memory, n_pieces * dim + TB_PADDING);
    if (!model->unigram_rows) return TB_NO_MEMORY;
    for (uint32_t id = 0; id < n_pieces; id++) {
        uint32_t bucket = TB_NGRAM_FACTORS[0] * (id + 1) >> (32 - model->ngram_bits);
        memcpy(model->unigram_rows + id * dim, model->ngram_rows + bucket * dim, dim);
    }
    model->order_rows[0] = model->unigram_rows;
    return TB_OK;
}

/* Rounds one label's weights for the screen. */
static void round_label(tb_tables *model, size_t label) {
    const size_t n = model->n_used_features;
    const float *weights = model->head + label * model->n_features;
    tb_screen *screen = &model->screen;
    float largest = 1e-20f;
    for (size_t i = 0; i < n; i++)
        if (fabsf(weights[i]) > largest) largest = fabsf(weights[i]);
    const double step = screen->steps[label] = largest / TB_SCREEN_WEIGHT;
    double sizes = 0, squares = 0, squared_errors = 0;
    for (size_t i = 0; i < n; i++) {
        const double weight = weights[i];
        const int rounded = (int)(weight / step + 128.5) - 128;
        screen->weights[label * n + i] = (int8_t)rounded;
        sizes += fabs(weight);
        squares += weight * weight;
        squared_errors += (weight - rounded * step) * (weight - rounded * step);
    }
    /* The slack covers float32's rounding, both of the estimate and of the exact product. */
    const double slack = (double)(n + 16) * FLT_EPSILON * sqrt(squares);
    screen->errors[label] = (float)(sqrt(squared_errors) + slack);
    screen->half_weights[label] = (float)(0.501 * sizes + slack * sqrt((double)n));
}

/* A screen needs features that are never negative, which those of the n-gram term may be. */
static tb_status prepare_screen(tb_tables *model) {
    enum { MIN_LABELS = 16, MAX_FEATURES = INT32_MAX / (INT8_MAX * TB_SCREEN_WEIGHT) };
    const size_t n = model->n_used_features, n_labels = model->n_labels;
    if (n_labels < MIN_LABELS || n != 2 * model->n_blocks * TB_LANES || n > MAX_FEATURES)
        return TB_OK;
    tb_screen *screen = &model->screen;
    screen->weights = tb_allocate(&model->memory, (n_labels + TB_HEAD_LABELS - 1) * n);
    screen->steps = tb_allocate(&model->memory, 3 * n_labels * sizeof(float));
    if (!screen->weights || !screen->steps) return TB_NO_MEMORY;
    screen->errors = screen->steps + n_labels;
    screen->half_weights = screen->errors + n_labels;
    for (size_t label = 0; label < n_labels; label++) round_label(model, label);
    return TB_OK;
}

tb_status tb_tables_prepare(tb_tables *model, tb_sizes sizes) {
    size_t n_filters = model->n_blocks * TB_LANES;
    size_t ngram_lanes = model->ngram_dim > TB_NGRAM_LANES ? model->ngram_dim : TB_NGRAM_LANES;
    if (!sizes.label_scales) model->label_scales = NULL;
    if (!sizes.scope) model->scope = NULL;
    else if (model->task != TB_SINGLE ||
             sizes.scope != ((size_t)model->tokeniser->n_pieces + 2) * sizeof(float))
        return TB_INVALID;
    model->n_features = 2 * n_filters + (model->label_scales ? 0 : ngram_lanes);
    if (!model->n_blocks || !model->n_labels || sizes.biases != n_filters * sizeof(int16_t) ||
        sizes.head != (uint64_t)model->n_labels * model->n_features * sizeof(float) ||
        (sizes.label_scales && sizes.label_scales != model->n_labels * sizeof(float)) ||
        !ngrams_are_valid(model, sizes) || model->task >= TB_N_TASKS)
        return TB_INVALID;

    int largest_activation = 1;
    model->row_bytes = model->max_width = 0;
    for (size_t block = 0; block < model->n_blocks; block++) {
        int32_t width = model->block_widths[block];
        if (width < 1 || width > TB_MAX_WIDTH) return TB_INVALID;
        if ((size_t)width > model->max_width) model->max_width = (size_t)width;
        model->row_bytes += (size_t)width * TB_LANES;
        for (size_t lane = 0; lane < TB_LANES; lane++) {
            int bias = model->biases[block * TB_LANES + lane];
            if (abs(bias) > TB_MAX_BIAS) return TB_INVALID;
            if (bias + INT8_MAX * width > largest_activation)
                largest_activation = bias + INT8_MAX * width;
        }
    }
    model->span = (size_t)(UINT16_MAX / largest_activation);
    /* Ids come only from the tokeniser, so this bounds every lookup. */
    uint64_t wanted = ((uint64_t)model->tokeniser->n_pieces + 1) * model->row_bytes;
    if (sizes.rows != wanted || wanted > INT32_MAX) return TB_INVALID;
    model->n_used_features = model->ngram_dim ? model->n_features : 2 * n_filters;
    model->n_term_sums = model->ngram_dim ? ngram_lanes : 0;
    if (model->token_entries) model->n_term_sums = model->n_labels;
    const tb_status status = prepare_ngrams(model, sizes.token_rows != TB_PADDING);
    return status == TB_OK ? prepare_screen(model) : status;
}

void tb_tables_free(tb_tables *model) { tb_release(&model->memory); }
