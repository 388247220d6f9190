/* The metadata that every classifier has: its kind, labels, thresholds and records. */
#include "loader.h"

enum { MAX_LABELS = 20000, MAX_CUTS = 1000, MAX_PREDICTIONS = 100000000 };

static const double NEVER = 2; /* a threshold that no probability reaches */

static bool is_share(tb_json value) { return tb_json_is_between(value, 0, 1); }

tb_reason tb_check_kind(const tb_file *file) {
    enum { CNN, KIM_CNN, LANGUAGE_MODEL };
    static const char *const NAMES[] = {"cnn", "kim-cnn", "language-model", NULL};
    const int kind = tb_json_choice(tb_json_get(file->metadata, "architecture"), NAMES);
    REQUIRE(kind != LANGUAGE_MODEL,
            "it is a language model, not a table student; give it to textblend train as --teacher");
    REQUIRE((kind == CNN || kind == KIM_CNN) && !tb_json_get(file->metadata, "network"),
            "it is not a table student, but a teacher, an ensemble or another kind of network; "
            "give it to textblend train as --teacher");
    return NULL;
}

static bool label_is_before(const void *items, uint32_t a, uint32_t b) {
    const tb_model *model = items;
    const tb_label_entry *x = &model->labels[a], *y = &model->labels[b];
    if (x->size != y->size) return x->size < y->size;
    return memcmp(model->label_text + x->start, model->label_text + y->start, x->size) < 0;
}

/* Writes a label and a zero, and returns its size. */
static size_t copy_label(tb_json label, char *out) {
    if (is_string(label)) return tb_json_decode(label, out);
    label += label[0] == '-' && label[1] == '0';
    const size_t size = tb_json_size(label);
    memcpy(out, label, size);
    return size;
}

static tb_reason read_labels(tb_file *file, tb_model *model) {
    static const char INVALID[] = "its labels must be distinct, and all strings or all integers";
    const tb_json labels = tb_json_get(file->metadata, "labels");
    const size_t n = model->tables.n_labels = tb_json_length(labels);
    REQUIRE(n, INVALID);
    REQUIRE(n <= MAX_LABELS, "it has more than 20,000 labels");
    REQUIRE(model->tables.task != TB_SCORE || n == 1,
            "a score model must have one label, the score's name");
    model->labels = tb_allocate(&model->memory, n * sizeof *model->labels);
    model->label_text = tb_allocate(&model->memory, tb_json_size(labels));
    uint32_t *order = tb_allocate(&file->memory, n * sizeof *order), index = 0;
    REQUIRE(model->labels && model->label_text && order, TB_OUT_OF_MEMORY);

    size_t start = 0;
    FOR_ITEMS(label, labels) {
        REQUIRE(model->labels_are_integers ? tb_json_is_integer(label) : is_string(label), INVALID);
        const size_t size = copy_label(label, model->label_text + start);
        model->labels[index] = (tb_label_entry){start, size, 0};
        order[index] = index;
        index++;
        start += size + 1;
    }
    tb_sort(order, n, model, label_is_before);
    for (size_t i = 1; i < n; i++) REQUIRE(label_is_before(model, order[i - 1], order[i]), INVALID);
    return NULL;
}

static tb_reason read_thresholds(tb_json thresholds, tb_model *model) {
    if (model->tables.task != TB_MULTI)
        return is_null(thresholds) ? NULL : "only a multi-label model has thresholds";
    REQUIRE(tb_json_length(thresholds) == model->tables.n_labels,
            "a multi-label model needs a threshold for each label");
    tb_label_entry *label = model->labels;
    FOR_ITEMS(threshold, thresholds) {
        REQUIRE(is_share(threshold), "its list of thresholds is invalid");
        label++->threshold = tb_decimal(threshold);
    }
    return NULL;
}

static tb_reason read_abstention(tb_json rule, tb_model *model) {
    static const char INVALID[] = "its abstention is invalid";
    static const char *const KEYS[] = {"threshold", "min_precision", "coverage", NULL};
    if (is_null(rule)) return NULL;
    REQUIRE(model->tables.task != TB_SCORE, "a score model cannot abstain");
    const tb_json threshold = tb_json_get(rule, KEYS[0]);
    const tb_json precision = tb_json_get(rule, KEYS[1]), coverage = tb_json_get(rule, KEYS[2]);
    REQUIRE(tb_json_is_between(threshold, 0, NEVER) && precision && coverage, INVALID);
    const bool is_plain = is_null(precision) && is_null(coverage);
    REQUIRE(is_plain || (is_share(precision) && is_share(coverage)), INVALID);
    FOR_KEYS(key, rule) REQUIRE(tb_json_choice(key, KEYS) >= 0, INVALID);

    /* A plain threshold replaces the labels' own. One chosen for a precision only raises them. */
    const double least = tb_decimal(threshold);
    for (size_t i = 0; i < model->tables.n_labels; i++)
        if (is_plain || model->labels[i].threshold < least) model->labels[i].threshold = least;
    model->abstains = true;
    return NULL;
}

static bool is_cut(tb_json cut) {
    const tb_json threshold = tb_json_first(cut), second = tb_json_next(threshold);
    const int64_t n = tb_json_count(second, MAX_PREDICTIONS);
    return tb_json_length(cut) == 3 && is_share(threshold) && n > 0 &&
           tb_json_count(tb_json_next(second), n) >= 0;
}

/* Predictions do not depend on it, but a file that opens here should open in Python too. */
static bool is_calibration(tb_json record, bool is_score) {
    const tb_json list = tb_json_get(record, is_score ? "quantiles" : "cuts");
    const size_t n = tb_json_length(list);
    if (!is_array(list) || (is_score ? n < 2 : n > MAX_CUTS)) return false;
    FOR_ITEMS(item, list) {
        if (!(is_score ? tb_json_is_between(item, -1e39, 1e39) : is_cut(item))) return false;
    }
    return true;
}

static tb_reason check_records(tb_json metadata, bool is_score) {
    const tb_json label = tb_json_get(metadata, "out_of_scope");
    const tb_json calibration = tb_json_get(metadata, "calibration");
    REQUIRE(is_object(tb_json_get(metadata, "training")), "its training record is missing");
    REQUIRE(is_null(label) || is_string(label) || tb_json_is_integer(label),
            "its out-of-scope label is invalid");
    REQUIRE(is_null(calibration) || is_calibration(calibration, is_score),
            "its calibration is invalid");
    return NULL;
}

tb_reason tb_read_metadata(tb_file *file, tb_model *model) {
    static const char *const TASKS[] = {"single", "multi", "score", NULL}; /* as in tb_task */
    static const char *const LABEL_TYPES[] = {"str", "int", NULL};
    const tb_json metadata = file->metadata;
    const int task = tb_json_choice(tb_json_get(metadata, "task"), TASKS);
    const int label_type = tb_json_choice(tb_json_get(metadata, "label_type"), LABEL_TYPES);
    REQUIRE(task >= 0, "its task is unknown; upgrade textblend");
    REQUIRE(label_type >= 0, "its label_type is unknown; upgrade textblend");
    model->tables.task = (unsigned)task;
    model->labels_are_integers = label_type == 1;
    TRY(read_labels(file, model));
    TRY(read_thresholds(tb_json_get(metadata, "thresholds"), model));
    TRY(read_abstention(tb_json_get(metadata, "abstention"), model));
    return check_records(metadata, task == TB_SCORE);
}
