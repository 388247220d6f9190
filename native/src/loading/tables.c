/* Laying out a checked student for the kernels. runtime/tables.py builds the same bytes. */
#include "loader.h"

static const uint64_t MAX_TABLE_BYTES = INT32_MAX;

static size_t blocks_in(const tb_tensor *group) {
    return (group->shape[0] + TB_LANES - 1) / TB_LANES;
}

/* Whether each label has a sum of its own in the n-gram term, which the head then does not read. */
static bool is_by_label(const tb_student *student, const tb_tables *tables) {
    const size_t dim = tables->ngram_dim, n_columns = student->head->shape[1];
    if (student->token_labels) return true;
    if (dim <= TB_NGRAM_LANES || dim < tables->n_labels) return false;
    for (size_t label = 0; label < tables->n_labels; label++)
        for (size_t i = 0; i < dim; i++)
            if (i != label && float_at(student->head, (label + 1) * n_columns - dim + i) != 0)
                return false;
    return true;
}

/* The bytes in a table of the n-gram term, with the zeros after it. */
static uint64_t term_size(const tb_tensor *table, const tb_tensor *labels) {
    return (uint64_t)(table ? table->n_values : 0) * (labels ? sizeof(tb_entry) : 1) + TB_PADDING;
}

/* Sets the number of blocks and the arrays' sizes. Padding to whole blocks can make a small file
 * huge, so this comes before any allocation. */
static tb_reason measure(const tb_student *student, tb_tables *tables, tb_sizes *sizes) {
    static const char TOO_LARGE[] = "its tables would exceed 2 GB";
    const uint64_t n_tokens = student->embeddings->shape[0], dim = student->embeddings->shape[1];
    uint64_t row_bytes = 0;
    for (size_t g = 0; g < student->n_groups; g++) {
        const size_t n_blocks = blocks_in(student->groups[g]);
        tables->n_blocks += n_blocks;
        row_bytes += (uint64_t)n_blocks * student->groups[g]->shape[1] * TB_LANES;
    }
    REQUIRE(row_bytes <= MAX_TABLE_BYTES, TOO_LARGE); /* so that no product below overflows */

    const bool has_scales = is_by_label(student, tables);
    const size_t n_term_columns =
        tables->ngram_dim > TB_NGRAM_LANES ? tables->ngram_dim : TB_NGRAM_LANES;
    const uint64_t n_lanes = (uint64_t)tables->n_blocks * TB_LANES;
    const uint64_t n_features = 2 * n_lanes + (has_scales ? 0 : n_term_columns);
    const uint64_t head = tables->n_labels * n_features * sizeof(float);
    const uint64_t rows = (n_tokens + 1) * row_bytes, taps = dim * sizeof(float) * row_bytes;
    const uint64_t tokens = term_size(student->token_table, student->token_labels);
    const uint64_t ngrams = term_size(student->ngram_table, student->ngram_labels);
    /* Without a token table, the n-gram table is at most 1 GB. */
    REQUIRE(rows + taps + head + (student->token_table ? tokens + ngrams : 0) <= MAX_TABLE_BYTES,
            TOO_LARGE);
    *sizes = (tb_sizes){
        .rows = (size_t)rows,
        .biases = (size_t)n_lanes * sizeof(int16_t),
        .ngram_rows = (size_t)ngrams,
        .token_rows = (size_t)tokens,
        .head = (size_t)head,
        .label_scales = has_scales ? tables->n_labels * sizeof(float) : 0,
        .scope = student->scope ? student->scope->n_values * sizeof(float) : 0,
    };
    return NULL;
}

static void fill_blocks(const tb_student *student, int32_t *widths, int16_t *biases) {
    const uint8_t *stored = student->biases->data;
    for (size_t g = 0; g < student->n_groups; g++) {
        const tb_tensor *group = student->groups[g];
        for (size_t i = 0; i < blocks_in(group); i++) *widths++ = (int32_t)group->shape[1];
        memcpy(biases, stored, group->shape[0] * sizeof *biases);
        stored += group->shape[0] * sizeof *biases;
        biases += blocks_in(group) * TB_LANES;
    }
}

/* One label's row of the head, with the scales multiplied in. */
static void fill_head_row(const tb_student *student, size_t label, size_t n_term_columns,
                          float *row) {
    const tb_tensor *head = student->head;
    size_t at = label * head->shape[1];
    for (int pooling = 0; pooling < 2; pooling++)
        for (size_t g = 0, filter = 0; g < student->n_groups; g++) {
            for (size_t i = 0; i < student->groups[g]->shape[0]; i++)
                row[i] = float_at(head, at++) * float_at(student->activation_scales, filter++);
            row += blocks_in(student->groups[g]) * TB_LANES;
        }
    for (size_t i = 0; i < n_term_columns; i++)
        row[i] = float_at(head, at++) * float_at(student->ngram_scales, i);
}

static float label_scale(const tb_student *student, size_t label) {
    const size_t diagonal = label * student->head->shape[1] + 2 * student->n_filters + label;
    const float scale = float_at(student->ngram_scales, label);
    return student->token_labels ? scale : float_at(student->head, diagonal) * scale;
}

static void fill_entries(const tb_tensor *table, const tb_tensor *labels, size_t n_labels,
                         tb_entry *restrict entries) {
    /* Unused entries get different labels, as additions to one sum must wait for each other. */
    const size_t n_entries = table->shape[1], n_values = table->n_values;
    uint16_t spare[TB_MAX_ENTRIES], stored[TB_MAX_ENTRIES];
    for (size_t i = 0; i < n_entries; i++) spare[i] = (uint16_t)(i % n_labels);
    for (size_t first = 0; first < n_values; first += n_entries) {
        const int8_t *weights = (const int8_t *)table->data + first;
        memcpy(stored, labels->data + first * sizeof *stored, n_entries * sizeof *stored);
        for (size_t i = 0; i < n_entries; i++) {
            const uint16_t is_used = (uint16_t)-(weights[i] != 0); /* quicker than a branch */
            const uint16_t label = (uint16_t)((stored[i] & is_used) | (spare[i] & ~is_used));
            entries[first + i] = (tb_entry){label, weights[i], 0};
        }
    }
}

/* A table of the n-gram term, which is sparse if it has `labels`, and then zeros. */
static const int8_t *term_rows(tb_model *model, const tb_tensor *table, const tb_tensor *labels) {
    void *rows = tb_allocate_table(&model->memory, (size_t)term_size(table, labels));
    if (rows && labels) fill_entries(table, labels, model->tables.n_labels, rows);
    else if (rows && table) memcpy(rows, table->data, table->n_values);
    return rows;
}

static const float *copied(tb_model *model, const tb_tensor *tensor) {
    float *copy = tb_allocate(&model->memory, tensor->n_values * sizeof *copy);
    return copy ? memcpy(copy, tensor->data, tensor->n_values * sizeof *copy) : NULL;
}

tb_reason tb_build_tables(tb_file *file, const tb_student *student, tb_model *model) {
    tb_tables *tables = &model->tables;
    tb_sizes sizes;
    TRY(measure(student, tables, &sizes));
    int8_t *rows = tb_allocate_table(&model->memory, sizes.rows);
    float *head = tb_allocate_table(&model->memory, sizes.head);
    float *label_scales = tb_allocate(&model->memory, sizes.label_scales);
    int32_t *widths = tb_allocate(&model->memory, tables->n_blocks * sizeof *widths);
    int16_t *biases = tb_allocate(&model->memory, sizes.biases);
    REQUIRE(rows && head && label_scales && widths && biases, TB_OUT_OF_MEMORY);
    tables->tokeniser = &model->tokeniser;
    tables->rows = rows;
    tables->head = head;
    tables->label_scales = label_scales;
    tables->block_widths = widths;
    tables->biases = biases;
    tables->token_rows = term_rows(model, student->token_table, student->token_labels);
    tables->ngram_rows = term_rows(model, student->ngram_table, student->ngram_labels);
    tables->head_bias = copied(model, student->head_bias);
    REQUIRE(tables->token_rows && tables->ngram_rows && tables->head_bias, TB_OUT_OF_MEMORY);
    if (student->scope) REQUIRE((tables->scope = copied(model, student->scope)), TB_OUT_OF_MEMORY);

    fill_blocks(student, widths, biases);
    const size_t n_features = sizes.head / sizeof *head / tables->n_labels;
    const size_t n_term_columns = sizes.label_scales ? 0 : tables->ngram_dim;
    for (size_t label = 0; label < tables->n_labels; label++) {
        fill_head_row(student, label, n_term_columns, head + label * n_features);
        if (sizes.label_scales) label_scales[label] = label_scale(student, label);
    }
    const size_t row_bytes = sizes.rows / (student->embeddings->shape[0] + 1);
    TRY(tb_compute_rows(file, student, tables->kernel, rows, row_bytes));

    const tb_status status = tb_tables_prepare(tables, sizes);
    REQUIRE(status != TB_NO_MEMORY, TB_OUT_OF_MEMORY);
    return status == TB_OK ? NULL : "its tables do not fit together";
}
