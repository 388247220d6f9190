/* From the bytes of a model file to a model. docs/model-file.md specifies the file.
 *
 * model.c runs these steps. The Python module that specifies each is in brackets.
 *   1. container.c finds the metadata and the tensors, and verifies the checksum (container.py).
 *   2. metadata.c checks the metadata, and keeps the labels and thresholds (model_file.py).
 *   3. student.c checks the tensors' types, shapes and ranges (student.py).
 *   4. tables.c lays them out for the kernels, and products.c computes the rows (tables.py).
 *
 * A step trusts no stored size, and reads tensors with memcpy, as they may have any alignment. */
#ifndef TB_LOADER_H
#define TB_LOADER_H

#include "../arrays.h"
#include "../core.h"
#include "json.h"
#include "../portable.h"

/* Why a step failed, as a constant string, or NULL if it did not. */
typedef const char *tb_reason;

extern const char TB_DAMAGED[], TB_OUT_OF_MEMORY[];

#define REQUIRE(condition, reason)       \
    do {                                 \
        if (!(condition)) return reason; \
    } while (0)
#define TRY(step)                       \
    do {                                \
        const tb_reason failure = step; \
        if (failure) return failure;    \
    } while (0)

enum { TB_DIGEST_BYTES = 32, TB_MAX_RANK = 3, TB_MAX_DIM = 1024, TB_DECIMAL_BYTES = 21 };

typedef struct {
    size_t start, size; /* in the model's label_text */
    double threshold;
} tb_label_entry;

struct tb_model {
    tb_tables tables;
    tb_tokeniser tokeniser;
    tb_label_entry *labels; /* (n_labels,) */
    char *label_text;
    bool labels_are_integers, abstains;
    tb_memory memory; /* of the arrays above, and of those that tables.c builds */
};

/* The types that a table student's tensors have. */
typedef enum { TB_INT8, TB_UINT8, TB_INT16, TB_UINT16, TB_FLOAT32, TB_UINT64 } tb_type;

typedef struct {
    const char *name;
    const uint8_t *data;
    tb_type type;
    size_t rank, shape[TB_MAX_RANK], n_values; /* no size is 0 */
    bool is_taken;
} tb_tensor;

/* A file that is being opened. */
typedef struct {
    const uint8_t *data; /* what follows the header */
    size_t data_size;
    tb_json header, metadata;
    const char *text; /* of the metadata */
    size_t text_size;
    unsigned version;
    tb_tensor *tensors;
    uint32_t *by_name; /* the tensors' indices */
    size_t n_tensors;
    tb_memory memory; /* of whatever only opening needs */
} tb_file;

/* A student's checked tensors, as student.py describes them. Those that it lacks are NULL. */
typedef struct {
    const tb_tensor *embeddings, *embedding_scales, **groups, *table_scales, *biases;
    const tb_tensor *activation_scales, *head, *head_bias, *scope;
    const tb_tensor *token_table, *ngram_table, *ngram_scales, *token_labels, *ngram_labels;
    size_t n_groups, n_filters;
} tb_student;

TB_INLINE float float_at(const tb_tensor *tensor, size_t index) {
    return float_of((int32_t)load32(tensor->data + sizeof(float) * index));
}

TB_INLINE uint16_t uint16_at(const tb_tensor *tensor, size_t index) {
    uint16_t value;
    memcpy(&value, tensor->data + sizeof value * index, sizeof value);
    return value;
}

/* As tb_open, for one kernel. A caller who vouches for the bytes can leave the checksum unread. */
tb_model *tb_open_with(const void *bytes, size_t size, const tb_kernel *, bool verifies,
                       tb_reason *error);

tb_reason tb_read_header(tb_file *, const uint8_t *bytes, size_t size);
tb_reason tb_list_tensors(tb_file *);
tb_tensor *tb_find_tensor(const tb_file *, const char *name);
/* The checksum that the file should have. */
void tb_checksum(const tb_file *, uint8_t *digest);
tb_reason tb_verify(const tb_file *);
/* Writes a number's digits and a zero, at most TB_DECIMAL_BYTES, and returns how many digits. */
size_t tb_write_decimal(size_t number, char *out);

tb_reason tb_check_kind(const tb_file *);
tb_reason tb_read_metadata(tb_file *, tb_model *);
tb_reason tb_read_student(tb_file *, tb_model *, tb_student *);
tb_reason tb_build_tables(tb_file *, const tb_student *, tb_model *);
/* Fills in `rows`, which starts as zeros and has `row_bytes` for each token. */
tb_reason tb_compute_rows(tb_file *, const tb_student *, const tb_kernel *, int8_t *rows,
                          size_t row_bytes);

typedef struct {
    uint32_t state[8];
    uint64_t size;
    uint8_t held[64];
} tb_sha256;

void tb_sha256_start(tb_sha256 *);
void tb_sha256_add(tb_sha256 *, const void *data, size_t size);
void tb_sha256_finish(tb_sha256 *, uint8_t *digest);

#endif
