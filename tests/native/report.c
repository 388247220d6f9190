/* report TEXTS FILE...: says all that the library makes of each model file, for test_loader.py.
 *
 * The texts are one to a line. The output is fields, each a uint64 size and then its bytes. A
 * file's first is the reason for refusing it. If that is empty, the model's fields follow.
 *
 * With the variable SHORT_OF_MEMORY set, each allocation of a load is first made to fail. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "loading/loader.h"

static long n_granted = -1; /* allocations that will succeed before one fails */

/* The linker's --wrap sends every allocation here. */
void *__real_malloc(size_t), *__real_calloc(size_t, size_t), *__real_realloc(void *, size_t);
void *__wrap_malloc(size_t size) { return n_granted-- ? __real_malloc(size) : NULL; }
void *__wrap_calloc(size_t n, size_t size) { return n_granted-- ? __real_calloc(n, size) : NULL; }
void *__wrap_realloc(void *old, size_t size) {
    return n_granted-- ? __real_realloc(old, size) : NULL;
}

/* The bytes start one past the start of the allocation, so that nothing in them is aligned. */
static char *read_file(const char *name, size_t *size) {
    FILE *file = fopen(name, "rb");
    assert(file && !fseek(file, 0, SEEK_END));
    *size = (size_t)ftell(file);
    rewind(file);
    char *bytes = (char *)malloc(*size + 1) + 1;
    assert(fread(bytes, 1, *size, file) == *size && !fclose(file));
    return bytes;
}

static void put(const void *bytes, size_t size) {
    fwrite(&(uint64_t){size}, sizeof(uint64_t), 1, stdout);
    if (size) fwrite(bytes, 1, size, stdout);
}

static size_t term_size(const tb_tables *tables, size_t n_rows, size_t n_entries) {
    return n_rows * (tables->ngram_dim + n_entries * sizeof(tb_entry)) + TB_PADDING;
}

static void put_tables(const tb_tables *t) {
    const size_t n_pieces = t->tokeniser->n_pieces;
    const bool has_token_rows = t->order_rows[0] == t->token_rows;
    put(t->rows, (n_pieces + 1) * t->row_bytes);
    put(t->block_widths, t->n_blocks * sizeof(int32_t));
    put(t->biases, t->n_blocks * TB_LANES * sizeof(int16_t));
    put(t->ngram_rows, term_size(t, t->ngram_bits ? 1u << t->ngram_bits : 0, t->ngram_entries));
    put(t->token_rows, term_size(t, has_token_rows ? n_pieces : 0, t->token_entries));
    put(t->head, t->n_labels * t->n_features * sizeof(float));
    put(t->head_bias, t->n_labels * sizeof(float));
    put(t->label_scales, t->label_scales ? t->n_labels * sizeof(float) : 0);
    put(t->scope, t->scope ? (n_pieces + 2) * sizeof(float) : 0);
}

static void put_model(const tb_model *model, const char *text, const char *end) {
    const size_t n_labels = tb_n_labels(model);
    put((uint32_t[]){tb_model_task(model), tb_labels_are_integers(model), tb_abstains(model),
                     (uint32_t)n_labels},
        4 * sizeof(uint32_t));
    for (size_t i = 0, size; i < n_labels; i++) {
        const char *label = tb_label(model, i, &size);
        put(label, size);
        put(&(double){tb_threshold(model, i)}, sizeof(double));
    }
    put_tables(&model->tables);

    tb_predictor *predictor = tb_predictor_new(model);
    float *outputs = malloc(n_labels * sizeof *outputs);
    size_t *labels = malloc(n_labels * sizeof *labels);
    uint32_t *narrowed = malloc(n_labels * sizeof *narrowed);
    for (size_t size; text < end; text += size + 1) {
        size = (size_t)((const char *)memchr(text, '\n', (size_t)(end - text)) - text);
        tb_predict_proba(predictor, text, size, outputs);
        put(outputs, n_labels * sizeof *outputs);
        const size_t n = tb_predict(predictor, text, size, labels, n_labels);
        for (size_t i = 0; i < n; i++) narrowed[i] = (uint32_t)labels[i];
        put(narrowed, n * sizeof *narrowed);
    }
    free(narrowed);
    free(labels);
    free(outputs);
    tb_predictor_free(predictor);
}

static void fail_each_allocation(const char *bytes, size_t size) {
    for (long n = 0; n_granted < 0; n++) {
        const char *reason = NULL;
        n_granted = n;
        tb_model *model = tb_open(bytes, size, &reason);
        tb_predictor *predictor = model ? tb_predictor_new(model) : NULL;
        assert(!predictor == (n_granted < 0) && (model || reason == TB_OUT_OF_MEMORY));
        assert(n || !model); /* or the allocations do not come here */
        tb_predictor_free(predictor);
        tb_close(model);
    }
    n_granted = -1;
}

int main(int argc, char **argv) {
    size_t texts_size, size, n_kernels = 1;
    char *texts = read_file(argv[1], &texts_size);
    while (tb_kernel_at(n_kernels)) n_kernels++;
    for (int i = 2; i < argc; i++) {
        char *bytes = read_file(argv[i], &size);
        const char *reason = "";
        if (getenv("SHORT_OF_MEMORY")) fail_each_allocation(bytes, size);
        tb_model *model = tb_open_with(bytes, size, tb_kernel_at(i % n_kernels), true, &reason);
        free(bytes - 1);
        put(reason, strlen(reason));
        if (model) put_model(model, texts, texts + texts_size);
        tb_close(model);
    }
    free(texts - 1);
    return 0;
}
