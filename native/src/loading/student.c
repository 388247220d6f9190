/* The checks on a student's settings, and on the type, shape and range of each of its tensors. */
#include "loader.h"

enum {
    ANY = 0,       /* as a size in a shape */
    MAX_BITS = 26, /* of the n-gram table's row numbers */
    RULES_VERSION = 2,
    TOKEN_TABLE_VERSION = 2,
};

static bool floats_are_in_range(const tb_tensor *tensor) {
    /* Magnitudes sort as their bits do, and those of NaN are the largest. */
    const int32_t most = bits_of(1e9f);
    int32_t is_outside = 0;
    for (size_t i = 0; i < tensor->n_values; i++)
        is_outside |= (int32_t)(load32(tensor->data + sizeof(float) * i) & INT32_MAX) > most;
    return !is_outside;
}

/* The tensor `name` if it has this type and shape, and any floats are in range. Else NULL. */
static const tb_tensor *take(tb_file *file, const char *name, tb_type type, const size_t *shape,
                             size_t rank) {
    tb_tensor *tensor = tb_find_tensor(file, name);
    if (!tensor || tensor->type != type || tensor->rank != rank) return NULL;
    for (size_t axis = 0; axis < rank; axis++)
        if (shape[axis] != ANY && shape[axis] != tensor->shape[axis]) return NULL;
    tensor->is_taken = true;
    return type != TB_FLOAT32 || floats_are_in_range(tensor) ? tensor : NULL;
}

#define SHAPE(...) (const size_t[]){__VA_ARGS__}, sizeof((size_t[]){__VA_ARGS__}) / sizeof(size_t)
#define BAD_TENSOR(name) "the tensor " name " is missing, or has the wrong type, shape or range"
/* Sets the student's field of this name, or returns the reason why not. */
#define TAKE(name, type, ...) \
    REQUIRE((student->name = take(file, #name, type, SHAPE(__VA_ARGS__))), BAD_TENSOR(#name))

static tb_reason read_rules(const tb_file *file, unsigned *folding, unsigned *skips) {
    static const char INVALID[] = "its text_rules is invalid";
    static const char *const KEYS[] = {"folding", "skips", NULL};
    static const char *const KINDS[] = {"markup", "links", "signature", NULL};
    const tb_json rules = tb_json_get(file->metadata, "text_rules");
    *folding = 1;
    *skips = 0;
    if (file->version < RULES_VERSION || !rules) return NULL;
    const int64_t version = tb_json_count(tb_json_get(rules, KEYS[0]), TB_NEWEST_FOLDING);
    const tb_json kinds = tb_json_get(rules, KEYS[1]);
    REQUIRE(version >= 1 && is_array(kinds), INVALID);
    FOR_KEYS(key, rules) REQUIRE(tb_json_choice(key, KEYS) >= 0, INVALID);
    FOR_ITEMS(kind, kinds) {
        const int bit = tb_json_choice(kind, KINDS);
        REQUIRE(bit >= 0, INVALID);
        *skips |= 1u << bit;
    }
    *folding = (unsigned)version;
    return NULL;
}

static tb_reason read_vocabulary(tb_file *file, tb_model *model) {
    unsigned folding, skips;
    TRY(read_rules(file, &folding, &skips));
    const tb_tensor *stored = take(file, "vocabulary", TB_UINT8, SHAPE(ANY));
    REQUIRE(stored, BAD_TENSOR("vocabulary"));
    const size_t size = stored->n_values;
    uint8_t *pieces = tb_allocate(&model->memory, size + 1);
    REQUIRE(pieces, TB_OUT_OF_MEMORY);
    memcpy(pieces, stored->data, size);
    pieces[size] = '\n';
    const tb_status status = tb_tokeniser_init(&model->tokeniser, pieces, size + 1, folding, skips);
    REQUIRE(status != TB_NO_MEMORY, TB_OUT_OF_MEMORY);
    return status == TB_OK ? NULL : "its vocabulary is invalid";
}

static tb_reason read_settings(tb_json settings, tb_tables *tables) {
    static const char INVALID[] = "its student's settings are missing or invalid";
    const tb_json widths = tb_json_get(settings, "widths");
    const tb_json orders = tb_json_get(settings, "ngram_orders");
    const tb_json damps_repeats = tb_json_get(settings, "damps_repeats");
    REQUIRE(tb_json_length(widths) && is_array(orders), INVALID);
    REQUIRE(!damps_repeats || is_boolean(damps_repeats), INVALID);
    FOR_ITEMS(width, widths) REQUIRE(tb_json_count(width, TB_MAX_WIDTH) >= 1, INVALID);
    FOR_ITEMS(item, orders) {
        const int64_t order = tb_json_count(item, TB_MAX_ORDER);
        REQUIRE(order >= 1 && !(tables->ngram_order_mask >> (order - 1)), INVALID);
        tables->ngram_order_mask |= 1u << (order - 1);
    }
    tables->damps_repeats = is_true(damps_repeats);
    return NULL;
}

static tb_reason read_filters(tb_file *file, tb_json widths, tb_student *student) {
    const size_t dim = student->embeddings->shape[1];
    REQUIRE(dim <= TB_MAX_DIM, "embeddings may have at most 1024 dimensions");
    student->groups = tb_allocate(&file->memory, file->n_tensors * sizeof *student->groups);
    REQUIRE(student->groups, TB_OUT_OF_MEMORY);
    char name[sizeof "filters." + TB_DECIMAL_BYTES] = "filters.";
    FOR_ITEMS(item, widths) {
        const size_t width = (size_t)tb_json_count(item, TB_MAX_WIDTH);
        tb_write_decimal(student->n_groups, name + strlen("filters."));
        const tb_tensor *group = take(file, name, TB_INT8, SHAPE(ANY, width, dim));
        REQUIRE(group, "a group of filters is missing, or has the wrong type or shape");
        student->groups[student->n_groups++] = group;
        student->n_filters += group->shape[0];
    }
    TAKE(table_scales, TB_FLOAT32, student->n_filters);
    TAKE(activation_scales, TB_FLOAT32, student->n_filters);
    TAKE(biases, TB_INT16, student->n_filters);
    for (size_t i = 0; i < student->n_filters; i++) {
        const int bias = (int16_t)uint16_at(student->biases, i);
        REQUIRE(bias >= -TB_MAX_BIAS && bias <= TB_MAX_BIAS, "a bias is out of range");
    }
    return NULL;
}

static tb_reason check_entries(const tb_tensor *labels, size_t n_labels) {
    REQUIRE(labels->shape[1] <= TB_MAX_ENTRIES,
            "a row of a sparse table may have at most 256 entries");
    uint16_t highest = 0;
    for (size_t i = 0; i < labels->n_values; i++) {
        const uint16_t label = uint16_at(labels, i);
        highest = label > highest ? label : highest;
    }
    return highest < n_labels ? NULL : "a sparse table names a label that the model lacks";
}

static tb_reason read_sparse_term(tb_file *file, tb_student *student, tb_tables *tables) {
    const tb_tensor *tokens = student->token_table, *ngrams = student->ngram_table;
    TAKE(token_labels, TB_UINT16, tokens->shape[0], tokens->shape[1]);
    TRY(check_entries(student->token_labels, tables->n_labels));
    tables->token_entries = (unsigned)tokens->shape[1];
    if (ngrams) {
        TAKE(ngram_labels, TB_UINT16, ngrams->shape[0], ngrams->shape[1]);
        TRY(check_entries(student->ngram_labels, tables->n_labels));
        tables->ngram_entries = (unsigned)ngrams->shape[1];
    }
    TAKE(ngram_scales, TB_FLOAT32, tables->n_labels);
    return NULL;
}

static tb_reason read_dense_term(tb_file *file, tb_student *student, tb_tables *tables) {
    const tb_tensor *tokens = student->token_table, *ngrams = student->ngram_table;
    const size_t dim = (tokens ? tokens : ngrams)->shape[1];
    REQUIRE(dim <= (tokens ? TB_MAX_NGRAM_DIM : TB_NGRAM_LANES) &&
                !(dim < TB_NGRAM_LANES ? dim & (dim - 1) : dim % TB_NGRAM_LANES),
            "the n-gram term must have 1, 2, 4, 8 or 16 columns or, with a token table, a "
            "multiple of 16 up to 256");
    REQUIRE(!ngrams || ngrams->shape[1] == dim, BAD_TENSOR("ngram_table"));
    TAKE(ngram_scales, TB_FLOAT32, dim);
    tables->ngram_dim = (unsigned)dim;
    return NULL;
}

static tb_reason read_term(tb_file *file, tb_student *student, tb_tables *tables) {
    if (tb_find_tensor(file, "token_table")) {
        REQUIRE(file->version >= TOKEN_TABLE_VERSION, "format 1 has no token table");
        REQUIRE(!(tables->ngram_order_mask & 1),
                "a model with a token table cannot also hash n-grams of order 1");
        TAKE(token_table, TB_INT8, student->embeddings->shape[0], ANY);
    } else {
        REQUIRE(!tables->damps_repeats, "only a model with a token table can damp repeats");
    }
    if (tables->ngram_order_mask) {
        TAKE(ngram_table, TB_INT8, ANY, ANY);
        const size_t n_rows = student->ngram_table->shape[0];
        REQUIRE(n_rows >= 2 && n_rows <= 1u << MAX_BITS && !(n_rows & (n_rows - 1)),
                "the n-gram table's number of rows must be a power of two, from 2 to 2**26");
        while (n_rows >> tables->ngram_bits > 1) tables->ngram_bits++;
    }
    if (student->token_table && tb_find_tensor(file, "token_labels"))
        return read_sparse_term(file, student, tables);
    if (!student->token_table && !student->ngram_table) return NULL;
    return read_dense_term(file, student, tables);
}

/* A tensor that is left over might change the predictions. */
static tb_reason check_all_taken(tb_file *file) {
    /* The hashes of its training texts, which a file of format 1 may hold. */
    if (tb_find_tensor(file, "trained_on"))
        REQUIRE(take(file, "trained_on", TB_UINT64, SHAPE(ANY)), BAD_TENSOR("trained_on"));
    for (size_t i = 0; i < file->n_tensors; i++)
        REQUIRE(file->tensors[i].is_taken || !strcmp(file->tensors[i].name, "checksum"),
                "it has unknown tensors; upgrade textblend");
    return NULL;
}

tb_reason tb_read_student(tb_file *file, tb_model *model, tb_student *student) {
    tb_tables *tables = &model->tables;
    const tb_json settings = tb_json_get(file->metadata, "student");
    TRY(read_settings(settings, tables));
    TRY(read_vocabulary(file, model));
    const size_t n_tokens = model->tokeniser.n_pieces;
    TAKE(embeddings, TB_INT8, n_tokens, ANY);
    TAKE(embedding_scales, TB_FLOAT32, n_tokens);
    TRY(read_filters(file, tb_json_get(settings, "widths"), student));
    TRY(read_term(file, student, tables));
    TAKE(head, TB_FLOAT32, tables->n_labels, 2 * student->n_filters + tables->ngram_dim);
    TAKE(head_bias, TB_FLOAT32, tables->n_labels);
    if (tb_find_tensor(file, "scope")) {
        REQUIRE(file->version >= TOKEN_TABLE_VERSION, "format 1 has no scope term");
        REQUIRE(tables->task == TB_SINGLE, "only a single-label model has a scope term");
        TAKE(scope, TB_FLOAT32, n_tokens + 2);
    }
    return check_all_taken(file);
}
