/* The calls that predict: from a text to its outputs, or to its labels. */
#include <math.h>
#include <stdlib.h>

#include "core.h"
#include "portable.h"

/* Points the arrays to the memory after `reading`, unless that is NULL, and returns their size.
 * Each takes whole cache lines, which is also the padding that the kernels rely on. */
static size_t place_arrays(tb_reading *reading, const tb_tables *model) {
    const size_t n_filters = model->n_blocks * TB_LANES, n_labels = model->n_labels;
    char *memory = reading ? (char *)(reading + 1) + (0 - (uintptr_t)(reading + 1)) % 64 : NULL;
    size_t used = 0;
#define PLACE(array, size)                                 \
    if (reading) reading->array = (void *)(memory + used); \
    used += ((size) + 63) / 64 * 64
#define TAKE(array, n) PLACE(array, (n) * sizeof *reading->array)
    TAKE(peaks, n_filters);
    TAKE(totals, n_filters);
    TAKE(floors, n_filters);
    TAKE(carried_totals, n_filters);
    TAKE(term_sums, model->n_term_sums);
    TAKE(carried_term_sums, model->n_term_sums);
    TAKE(bounds, n_labels);
    TAKE(flags, n_labels);
    TAKE(labels, n_labels);
    for (size_t i = 0; i < TB_QUEUE; i++) {
        TAKE(queue[i].features, model->n_features);
        TAKE(queue[i].own_logits, n_labels);
        TAKE(queue[i].levels, model->n_features);
        TAKE(queue[i].dots, n_labels);
    }
    if (model->damps_repeats) {
        PLACE(occurrences, sizeof(tb_occurrences) + model->tokeniser->n_pieces * sizeof(uint16_t));
    }
#undef TAKE
#undef PLACE
    return used;
}

tb_reading *tb_reading_new(const tb_tables *model) {
    if (model->n_features > SIZE_MAX / 8 / TB_QUEUE / sizeof(float)) return NULL; /* on 32 bits */
    tb_reading *reading = calloc(1, sizeof *reading + 64 + place_arrays(NULL, model));
    if (!reading) return NULL;
    place_arrays(reading, model);
    reading->model = model;
    reading->sink.rows = model->rows;
    reading->sink.row_bytes = model->row_bytes;
    for (size_t i = 0; i < model->n_blocks * TB_LANES; i++)
        reading->floors[i] = (int16_t)-model->biases[i];
    return reading;
}

/* The softmax, with the chance of being out of scope shared evenly among the labels. */
static void activate_in_scope(const tb_tables *model, const tb_queued *text) {
    static const double MIN_CHANCE = 0.01;
    const double mean = text->n_tokens ? text->scope_sum / (double)text->n_tokens : 0;
    float *outputs = text->logits;
    const float *factors = model->scope + model->tokeniser->n_pieces;
    const double log_sum_exp = model->kernel->activate(model, outputs, model->n_labels);
    const double estimate = 1 / (1 + exp(-(mean + factors[0] * log_sum_exp + factors[1])));
    const double chance = estimate > MIN_CHANCE ? estimate : MIN_CHANCE;
    const float kept = (float)chance, share = (float)((1 - chance) / (double)model->n_labels);
    for (size_t i = 0; i < model->n_labels; i++) outputs[i] = kept * outputs[i] + share;
}

/* The scope term changes no label's rank, so it is wanted only for probabilities. */
static void read_queued(tb_reading *reading, tb_queued *text, bool wants_scope) {
    reading->scope_weights = wants_scope ? reading->model->scope : NULL;
    reading->model->kernel->read(reading, text);
}

static void enqueue(tb_reading *reading, const uint8_t *text, size_t size, float *outputs,
                    bool wants_scope) {
    tb_queued *queued = &reading->queue[reading->n_queued++];
    queued->text = text;
    queued->size = size;
    queued->logits = outputs ? outputs : queued->own_logits;
    read_queued(reading, queued, wants_scope);
}

static void complete_outputs(tb_reading *reading, const tb_queued *texts, size_t n) {
    const tb_tables *model = reading->model;
    model->kernel->finish(reading);
    model->kernel->apply_head(reading, texts, n);
    for (const tb_queued *text = texts; text < texts + n; text++)
        if (model->scope) activate_in_scope(model, text);
        else model->kernel->activate(model, text->logits, model->n_labels);
}

void tb_queue_outputs(tb_reading *reading, const uint8_t *text, size_t size, float *outputs) {
    if (reading->n_queued == TB_QUEUE) tb_flush_outputs(reading);
    enqueue(reading, text, size, outputs, true);
}

void tb_flush_outputs(tb_reading *reading) {
    complete_outputs(reading, reading->queue, reading->n_queued);
    reading->n_queued = 0;
}

void tb_read_outputs(tb_reading *reading, const uint8_t *text, size_t size, float *outputs) {
    tb_queue_outputs(reading, text, size, outputs);
    tb_flush_outputs(reading);
}

float tb_logit_floor(double threshold) {
    if (threshold < 1e-30) return -INFINITY;
    const double least = (threshold < 1 ? threshold : 1) * (1 - 1e-5); /* room for rounding */
    return (float)(log(least / (1 - least)) - 1e-4);
}

/* Whether a single label may be withheld. Its probability then depends on every logit. */
static bool needs_outputs(const tb_reading *reading, tb_rule rule) {
    return reading->model->task == TB_SINGLE && rule.thresholds[0] > 0;
}

static size_t first_largest(const float *values, size_t n) {
    size_t top = 0;
    float largest = values[0];
    for (size_t i = 1; i < n; i++)
        if (values[i] > largest) largest = values[top = i];
    return top;
}

static size_t choose_by_output(tb_reading *reading, const tb_queued *text, double threshold) {
    const size_t best = first_largest(text->logits, reading->model->n_labels);
    reading->labels[0] = (uint32_t)best;
    return text->logits[best] >= threshold;
}

/* A softmax keeps the order of its logits, so it is needed only to settle a near tie. */
static size_t choose_by_logit(tb_reading *reading, tb_queued *text) {
    if (reading->model->kernel->shortlist(reading, text, NULL) == 1) return 1;
    read_queued(reading, text, true);
    complete_outputs(reading, text, 1);
    return choose_by_output(reading, text, 0);
}

static bool ranks_before(const void *items, uint32_t a, uint32_t b) {
    const float *probabilities = items;
    return probabilities[a] != probabilities[b] ? probabilities[a] > probabilities[b] : a < b;
}

static size_t choose_any(tb_reading *reading, const tb_queued *text, tb_rule rule) {
    const size_t n_listed = reading->model->kernel->shortlist(reading, text, rule.floors);
    uint32_t *labels = reading->labels;
    float *outputs = text->logits, *listed = reading->bounds;
    for (size_t i = 0; i < n_listed; i++) listed[i] = outputs[labels[i]];
    reading->model->kernel->activate(reading->model, listed, n_listed);
    size_t n = 0;
    for (size_t i = 0; i < n_listed; i++) {
        const uint32_t label = labels[n] = labels[i];
        outputs[label] = listed[i];
        n += listed[i] >= rule.thresholds[label];
    }
    tb_sort(labels, n, outputs, ranks_before);
    return n;
}

void tb_queue_labels(tb_reading *reading, tb_rule rule, const uint8_t *text, size_t size) {
    enqueue(reading, text, size, NULL, needs_outputs(reading, rule));
}

size_t tb_take_labels(tb_reading *reading, tb_rule rule) {
    tb_queued *text = &reading->queue[reading->n_taken];
    if (!reading->n_taken++) {
        reading->model->kernel->finish(reading);
        if (needs_outputs(reading, rule)) complete_outputs(reading, text, reading->n_queued);
        else reading->model->kernel->apply_screen(reading, text, reading->n_queued);
    }
    if (reading->n_taken == reading->n_queued) reading->n_taken = reading->n_queued = 0;
    if (reading->model->task == TB_MULTI) return choose_any(reading, text, rule);
    if (needs_outputs(reading, rule)) return choose_by_output(reading, text, rule.thresholds[0]);
    return choose_by_logit(reading, text);
}

size_t tb_read_labels(tb_reading *reading, tb_rule rule, const uint8_t *text, size_t size) {
    tb_queue_labels(reading, rule, text, size);
    return tb_take_labels(reading, rule);
}
