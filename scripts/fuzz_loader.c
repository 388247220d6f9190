/* libFuzzer's target for tb_open. The input is a model file, whose checksum is first put right.
 *
 * A file must be refused with a reason, or else give outputs and labels that agree. A change of
 * bytes seldom leaves a file's sizes and offsets in step, so most mutations here take the file
 * apart, change one part, and write it again. */
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "loading/loader.h"

enum { MAX_BYTES = 1 << 16, MAX_TENSORS = 40 };

static const char *const TYPES[] = {"I8", "U8", "I16", "U16", "F32", "U64"};
static const size_t TYPE_SIZES[] = {1, 1, 2, 2, 4, 8};

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

static bool take_apart(tb_file *file, const uint8_t *bytes, size_t size) {
    return !tb_read_header(file, bytes, size) && !tb_list_tensors(file);
}

static void reseal(uint8_t *bytes, size_t size) {
    tb_file file = {0};
    const bool is_whole = take_apart(&file, bytes, size);
    const tb_tensor *checksum = is_whole ? tb_find_tensor(&file, "checksum") : NULL;
    if (checksum && checksum->n_values == TB_DIGEST_BYTES)
        tb_checksum(&file, bytes + (checksum->data - bytes));
    tb_release(&file.memory);
}

static void predict(const tb_model *model, tb_predictor *predictor, const void *text, size_t size) {
    const size_t n_labels = tb_n_labels(model);
    const tb_task task = tb_model_task(model);
    float *outputs = malloc(n_labels * sizeof *outputs);
    size_t *labels = malloc(n_labels * sizeof *labels), n_reached = 0;
    tb_predict_proba(predictor, text, size, outputs);
    const size_t n = tb_predict(predictor, text, size, labels, n_labels);
    for (size_t i = 0; i < n_labels; i++) {
        assert(task == TB_SCORE ? isfinite(outputs[i]) : outputs[i] >= 0 && outputs[i] <= 1);
        assert(task != TB_SINGLE || !n || outputs[i] <= outputs[*labels]);
        n_reached += outputs[i] >= tb_threshold(model, i);
    }
    assert(n == (task == TB_MULTI ? n_reached : task == TB_SINGLE && n_reached));
    for (size_t i = 0; i < n; i++) {
        assert(outputs[labels[i]] >= tb_threshold(model, labels[i]));
        assert(!i || outputs[labels[i]] <= outputs[labels[i - 1]]);
    }
    free(outputs);
    free(labels);
}

static void use(const tb_model *model, const uint8_t *bytes, size_t size) {
    static const char TEXT[] = "<p>Refund, refund: \xc3\xa9 \xe5\x8c\x85 is late a.com\n--\n";
    for (size_t i = 0, label_size; i < tb_n_labels(model); i++) {
        const char *label = tb_label(model, i, &label_size);
        assert(!label[label_size]);
    }
    tb_predictor *predictor = tb_predictor_new(model);
    predict(model, predictor, NULL, 0);
    predict(model, predictor, TEXT, sizeof TEXT - 1);
    const size_t tail = size < 300 ? size : 300; /* of the vocabulary, which usually comes last */
    predict(model, predictor, bytes + size - tail, tail);
    tb_predictor_free(predictor);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint8_t *allocation = malloc(size + 1), *bytes = memcpy(allocation + 1, data, size); /* odd */
    if (size % 32) reseal(bytes, size);
    size_t n_kernels = 1;
    while (tb_kernel_at(n_kernels)) n_kernels++;
    const char *reason = NULL;
    tb_model *model = tb_open_with(bytes, size, tb_kernel_at(size % n_kernels), true, &reason);
    free(allocation);
    assert(model ? !reason : reason && *reason);
    if (model) use(model, data, size);
    tb_close(model);
    return 0;
}

static size_t pick(size_t n) { return (size_t)rand() % n; }

static size_t size_of(const tb_tensor *tensor) {
    size_t size = TYPE_SIZES[tensor->type];
    for (size_t axis = 0; axis < tensor->rank; axis++) size *= tensor->shape[axis];
    return size;
}

/* Each tensor's bytes are repeated or cut to fit its shape. `sizes` says how many it has. Returns
 * the file's size, or 0 if it does not fit. */
static size_t write_file(const tb_file *file, const size_t *sizes, uint8_t *out, size_t capacity) {
    static char header[4 * MAX_BYTES];
    char *at = header + sprintf(header, "{\"__metadata__\":{\"textblend\":\"");
    for (size_t i = 0; i < file->text_size; i++) {
        if (file->text[i] == '"' || file->text[i] == '\\') *at++ = '\\';
        *at++ = file->text[i];
    }
    at += sprintf(at, "\"}");
    uint64_t data_size = 0;
    for (const tb_tensor *t = file->tensors; t < file->tensors + file->n_tensors; t++) {
        at += sprintf(at, ",\"%.40s\":{\"dtype\":\"%s\",\"shape\":[", t->name, TYPES[t->type]);
        for (size_t axis = 0; axis < t->rank; axis++)
            at += sprintf(at, axis ? ",%zu" : "%zu", t->shape[axis]);
        at += sprintf(at, "],\"data_offsets\":[%zu,", (size_t)data_size);
        at += sprintf(at, "%zu]}", (size_t)(data_size += size_of(t)));
    }
    *at++ = '}';
    const uint64_t header_size = (uint64_t)(at - header), size = 8 + header_size + data_size;
    if (size > capacity) return 0;
    memcpy(out, &header_size, 8);
    memcpy(out + 8, header, header_size);
    out += 8 + header_size;
    for (size_t i = 0; i < file->n_tensors; i++)
        for (size_t left = size_of(&file->tensors[i]), n; left; left -= n, out += n)
            memcpy(out, file->tensors[i].data, n = left < sizes[i] ? left : sizes[i]);
    return size;
}

/* Changes a size everywhere that it occurs, so that the file often stays valid. */
static void resize(tb_file *file, size_t old) {
    static const size_t SIZES[] = {1, 2, 3, 4, 8, 9, 15, 16, 17, 32, 48, 63, 64, 65, 256, 257};
    const size_t size = SIZES[pick(sizeof SIZES / sizeof *SIZES)];
    for (tb_tensor *t = file->tensors; t < file->tensors + file->n_tensors; t++) {
        if (!strcmp(t->name, "checksum")) continue;
        for (size_t axis = 0; axis < t->rank; axis++)
            if (t->shape[axis] == old) t->shape[axis] = size;
    }
    /* The head's columns follow from the other sizes. */
    tb_tensor *head = tb_find_tensor(file, "head"), *biases = tb_find_tensor(file, "biases");
    const tb_tensor *scales = tb_find_tensor(file, "ngram_scales");
    const bool is_dense = scales && !tb_find_tensor(file, "token_labels");
    if (head && biases) head->shape[1] = 2 * biases->shape[0] + (is_dense ? scales->shape[0] : 0);
}

static size_t change_part(tb_file *file, uint8_t *out, size_t capacity) {
    static uint8_t part[MAX_BYTES];
    size_t sizes[MAX_TENSORS];
    for (size_t i = 0; i < file->n_tensors; i++) sizes[i] = size_of(&file->tensors[i]);
    const size_t index = pick(file->n_tensors), kind = pick(16);
    tb_tensor *tensor = &file->tensors[index];
    if (kind < 6) {
        file->text = memcpy(part, file->text, file->text_size);
        file->text_size = LLVMFuzzerMutate(part, file->text_size, file->text_size + 99);
    } else if (kind < 11) {
        tensor->data = memcpy(part, tensor->data, sizes[index]);
        sizes[index] = LLVMFuzzerMutate(part, sizes[index], sizes[index] + 99);
        if (!strcmp(tensor->name, "vocabulary")) tensor->shape[0] = sizes[index];
    } else if (kind < 14) {
        resize(file, tensor->shape[pick(tensor->rank ? tensor->rank : 1)]);
    } else if (kind < 15) {
        *tensor = file->tensors[--file->n_tensors];
        sizes[index] = sizes[file->n_tensors];
    } else {
        tensor->type = (tb_type)pick(sizeof TYPES / sizeof *TYPES);
    }
    return sizes[index] ? write_file(file, sizes, out, capacity) : 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    static uint8_t before[MAX_BYTES / 2];
    tb_file file = {0};
    size_t new_size = 0;
    srand(seed);
    if (pick(5) && size <= sizeof before && take_apart(&file, memcpy(before, data, size), size) &&
        file.n_tensors && file.n_tensors <= MAX_TENSORS)
        new_size = change_part(&file, data, max_size);
    tb_release(&file.memory);
    return new_size ? new_size : LLVMFuzzerMutate(data, size, max_size);
}
