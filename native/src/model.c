/* The calls of the public header. */
#include <math.h>
#include <stdlib.h>

#include "loading/loader.h"

const char TB_OUT_OF_MEMORY[] = "there is not enough memory";

struct tb_predictor {
    const tb_model *model;
    tb_reading *reading;
    tb_rule rule;
    double thresholds[]; /* (n_labels,), and then the rule's floors */
};

static tb_reason read_model(tb_file *file, const uint8_t *bytes, size_t size, bool verifies,
                            tb_model *model) {
    tb_student student = {0};
    TRY(tb_read_header(file, bytes, size));
    TRY(tb_check_kind(file)); /* first, as other kinds have other types of tensor, and are large */
    TRY(tb_list_tensors(file));
    if (verifies) TRY(tb_verify(file));
    TRY(tb_read_metadata(file, model));
    TRY(tb_read_student(file, model, &student));
    return tb_build_tables(file, &student, model);
}

tb_model *tb_open_with(const void *bytes, size_t size, const tb_kernel *kernel, bool verifies,
                       tb_reason *error) {
    tb_reason reason = TB_OUT_OF_MEMORY;
    tb_model *model = calloc(1, sizeof *model);
    if (model) {
        tb_file file = {0};
        model->tables.kernel = kernel;
        reason = read_model(&file, bytes, size, verifies, model);
        tb_release(&file.memory);
    }
    if (!reason) return model;
    if (error) *error = reason;
    tb_close(model);
    return NULL;
}

tb_model *tb_open(const void *bytes, size_t size, const char **error) {
    size_t quickest = 0;
    while (tb_kernel_at(quickest + 1)) quickest++;
    return tb_open_with(bytes, size, tb_kernel_at(quickest), true, error);
}

void tb_close(tb_model *model) {
    if (!model) return;
    tb_tables_free(&model->tables);
    tb_tokeniser_free(&model->tokeniser);
    tb_release(&model->memory);
    free(model);
}

tb_task tb_model_task(const tb_model *model) { return (tb_task)model->tables.task; }

size_t tb_n_labels(const tb_model *model) { return model->tables.n_labels; }

const char *tb_label(const tb_model *model, size_t index, size_t *size) {
    const tb_label_entry *label = index < model->tables.n_labels ? &model->labels[index] : NULL;
    if (size) *size = label ? label->size : 0;
    return label ? model->label_text + label->start : NULL;
}

bool tb_labels_are_integers(const tb_model *model) { return model->labels_are_integers; }

double tb_threshold(const tb_model *model, size_t index) {
    return index < model->tables.n_labels ? model->labels[index].threshold : HUGE_VAL;
}

bool tb_abstains(const tb_model *model) { return model->abstains; }

tb_predictor *tb_predictor_new(const tb_model *model) {
    const size_t n_labels = model->tables.n_labels;
    tb_predictor *predictor =
        malloc(sizeof *predictor + n_labels * (sizeof(double) + sizeof(float)));
    if (!predictor) return NULL;
    predictor->model = model;
    float *floors = (float *)(predictor->thresholds + n_labels);
    for (size_t i = 0; i < n_labels; i++)
        floors[i] = tb_logit_floor(predictor->thresholds[i] = model->labels[i].threshold);
    predictor->rule = (tb_rule){predictor->thresholds, floors};
    if ((predictor->reading = tb_reading_new(&model->tables))) return predictor;
    free(predictor);
    return NULL;
}

void tb_predictor_free(tb_predictor *predictor) {
    if (predictor) free(predictor->reading);
    free(predictor);
}

/* Other languages often pass NULL for an empty string. */
static const uint8_t *bytes_of(const char *text, size_t size) {
    return (const uint8_t *)(size ? text : "");
}

void tb_predict_proba(tb_predictor *predictor, const char *text, size_t size, float *outputs) {
    tb_read_outputs(predictor->reading, bytes_of(text, size), size, outputs);
}

void tb_predict_proba_many(tb_predictor *predictor, const char *const *texts, const size_t *sizes,
                           size_t n_texts, float *outputs) {
    for (size_t i = 0; i < n_texts; i++, outputs += tb_n_labels(predictor->model))
        tb_queue_outputs(predictor->reading, bytes_of(texts[i], sizes[i]), sizes[i], outputs);
    tb_flush_outputs(predictor->reading);
}

size_t tb_predict(tb_predictor *predictor, const char *text, size_t size, size_t *labels,
                  size_t capacity) {
    if (tb_model_task(predictor->model) == TB_SCORE) return 0;
    size_t n = tb_read_labels(predictor->reading, predictor->rule, bytes_of(text, size), size);
    if (n > capacity) n = capacity;
    for (size_t i = 0; i < n; i++) labels[i] = predictor->reading->labels[i];
    return n;
}
