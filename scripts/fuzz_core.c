/* libFuzzer's target for the C core alone, far quicker than any through Python. fuzz.py builds it
 * and runs it in a folder that holds the tokenisers' arrays.
 *
 * The first byte picks a model and the rest is the text, valid UTF-8 or not. Every kernel must
 * stay within its arrays and give the same tokens and the same pooled features. */
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core.h"

enum { N_TOKENISERS = 2, N_DENSE = 32, N_MODELS = 40, MAX_LABELS = 19 };
enum { MAX_FEATURES = 2 * TB_LANES + TB_MAX_NGRAM_DIM };

static tb_tokeniser tokenisers[N_TOKENISERS];
static tb_tables models[N_MODELS];
static int32_t widths[N_MODELS];
static int16_t biases[TB_LANES];
static float head[MAX_LABELS * MAX_FEATURES], head_bias[MAX_LABELS], label_scales[MAX_LABELS];

static void *read_file(const char *name, int index, size_t *size) {
    char path[32];
    snprintf(path, sizeof path, "%s%d", name, index);
    FILE *file = fopen(path, "rb");
    assert(file && !fseek(file, 0, SEEK_END));
    *size = (size_t)ftell(file);
    rewind(file);
    void *data = malloc(*size);
    assert(fread(data, 1, *size, file) == *size && !fclose(file));
    return data;
}

static int8_t *random_table(size_t size, size_t n_zeros) {
    int8_t *table = calloc(size + n_zeros, 1);
    for (size_t i = 0; i < size; i++) table[i] = (int8_t)(rand() % 255 - 127);
    return table;
}

/* A table of the n-gram term, sparse if it has entries. Sets its size, with the padding. */
static int8_t *term_table(const tb_tables *model, size_t n_rows, size_t n_entries, size_t *size) {
    *size = n_rows * (model->ngram_dim + n_entries * sizeof(tb_entry)) + TB_PADDING;
    int8_t *table = random_table(*size - TB_PADDING, TB_PADDING);
    for (size_t i = 0; i < n_rows * n_entries; i++) ((tb_entry *)table)[i].label %= model->n_labels;
    return table;
}

/* The first models only hash n-grams. The next have a token table, of each size from 256 down to
 * 16, and the last are sparse. */
static void make_model(unsigned i) {
    const bool has_token_rows = i >= N_DENSE / 2, is_sparse = i >= N_DENSE;
    const unsigned mask = has_token_rows ? 2 * (i / N_TOKENISERS % 4) : 7 - i % 8;
    tb_tables *model = &models[i];
    widths[i] = 1 + i / N_TOKENISERS % TB_MAX_WIDTH;
    *model = (tb_tables){.tokeniser = &tokenisers[i % N_TOKENISERS], .block_widths = &widths[i],
                        .biases = biases, .head = head, .head_bias = head_bias,
                        .label_scales = label_scales, .n_blocks = 1,
                        .n_labels = i % 4 ? 3 : MAX_LABELS, .ngram_bits = 1 + i % 7,
                        .ngram_order_mask = mask, .damps_repeats = has_token_rows && i % 5 < 3,
                        .task = i % TB_N_TASKS};
    if (is_sparse) {
        model->token_entries = TB_MAX_ENTRIES - 36 * (i - N_DENSE);
        model->ngram_entries = mask ? 1 + 51 * (N_MODELS - 1 - i) : 0;
    } else {
        model->ngram_dim = has_token_rows ? TB_NGRAM_LANES * (N_DENSE - i) : mask ? 1u << i % 5 : 0;
    }
    const size_t dim = model->ngram_dim, n_pieces = model->tokeniser->n_pieces;
    const bool is_by_label = is_sparse || (dim > TB_NGRAM_LANES && i % 3 == 0);
    const size_t n_term_columns = is_by_label ? 0 : dim > TB_NGRAM_LANES ? dim : TB_NGRAM_LANES;
    tb_sizes sizes = {.rows = (n_pieces + 1) * widths[i] * TB_LANES, .biases = sizeof biases,
                      .head = model->n_labels * (2 * TB_LANES + n_term_columns) * sizeof *head,
                      .label_scales = is_by_label ? model->n_labels * sizeof *label_scales : 0};
    model->rows = random_table(sizes.rows, 0);
    model->ngram_rows =
        term_table(model, 1u << model->ngram_bits, model->ngram_entries, &sizes.ngram_rows);
    model->token_rows =
        term_table(model, has_token_rows ? n_pieces : 0, model->token_entries, &sizes.token_rows);
    assert(!tb_tables_prepare(model, sizes));
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    for (int i = 0; i < N_TOKENISERS; i++) {
        size_t size;
        uint8_t *pieces = read_file("pieces", i, &size);
        assert(!tb_tokeniser_init(&tokenisers[i], pieces, size, 1 + i, i ? ~0u : 0));
        free(pieces);
    }
    for (int i = 0; i < TB_LANES; i++) biases[i] = (int16_t)(TB_MAX_BIAS - 32 * i);
    for (int i = 0; i < MAX_LABELS * MAX_FEATURES; i++)
        head[i] = (float)(rand() % 255 - 127) / 1e4f;
    for (int i = 0; i < MAX_LABELS; i++) label_scales[i] = (float)(rand() % 255 - 127) / 1e4f;
    for (unsigned i = 0; i < N_MODELS; i++) make_model(i);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size) return 0;
    tb_tables model = models[data[0] % N_MODELS];
    float features[MAX_FEATURES], outputs[MAX_LABELS], floors[MAX_LABELS];
    double thresholds[MAX_LABELS];
    const size_t features_size = model.n_features * sizeof *features;
    uint64_t n_tokens = 0;
    for (size_t i = 0; (model.kernel = tb_kernel_at(i)); i++) {
        tb_reading *reading = tb_reading_new(&model);
        tb_read_outputs(reading, data + 1, size - 1, outputs);
        if (!i) {
            memcpy(features, reading->queue->features, features_size);
            n_tokens = reading->queue->n_tokens;
        }
        assert(reading->queue->n_tokens == n_tokens);
        assert(!memcmp(features, reading->queue->features, features_size));
        /* Every other label just reaches its threshold. */
        for (size_t label = 0; label < model.n_labels; label++) {
            assert(isfinite(outputs[label]));
            thresholds[label] = model.task == TB_MULTI ? outputs[label] + 1e-12 * (label % 2) : 0;
            floors[label] = tb_logit_floor(thresholds[label]);
        }
        if (model.task != TB_SCORE) {
            size_t n = tb_read_labels(reading, (tb_rule){thresholds, floors}, data + 1, size - 1);
            assert(n == (model.task == TB_MULTI ? (model.n_labels + 1) / 2 : 1));
            for (size_t label = 0; label < model.n_labels; label++)
                assert(thresholds[label] > outputs[label] ||
                       outputs[label] <= outputs[*reading->labels]);
        }
        free(reading);
    }
    return 0;
}
