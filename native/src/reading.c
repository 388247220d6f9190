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
    TAKE(levels, model->n_features);
    TAKE(dots, n_labels);
    TAKE(logits, n_labels);
    TAKE(bounds, n_labels);
    TAKE(flags, n_labels);
    TAKE(labels, n_labels);
    TAKE(features, TB_QUEUE * model->n_features);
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
    for (size_t i = 0; i < model->n_blocks * TB_LANES; i++)
        reading->floors[i] = (int16_t)-model->biases[i];
    return reading;
}

static size_t first_largest(const float *values, size_t n) {
    size_t top = 0;
    float largest = values[0];
    for (size_t i = 1; i < n; i++)
        if (values[i] > largest) largest = values[top = i];
    return top;
}

/* The softmax, with the chance of being out of scope shared evenly among the labels. */
static void activate_in_scope(const tb_tables *model, double mean, float *outputs) {
    static const double MIN_CHANCE = 0.01;
    const float *factors = model->scope + model->tokeniser->n_pieces;
    const size_t top = first_largest(outputs, model->n_labels);
    const float largest = outputs[top];
    model->kernel->activate(model, outputs, model->n_labels);

    const double log_sum_exp = largest - logf(outputs[top]);
    const double estimate = 1 / (1 + exp(-(mean + factors[0] * log_sum_exp + factors[1])));
    const double chance = estimate > MIN_CHANCE ? estimate : MIN_CHANCE;
    const float kept = (float)chance, share = (float)((1 - chance) / (double)model->n_labels);
    for (size_t i = 0; i < model->n_labels; i++) outputs[i] = kept * outputs[i] + share;
}

void tb_queue_outputs(tb_reading *reading, const uint8_t *text, size_t size, float *outputs) {
    const tb_tables *model = reading->model;
    if (reading->n_queued == TB_QUEUE) tb_flush_outputs(reading);
    const size_t place = reading->n_queued++;
    reading->scope_weights = model->scope;
    reading->scope_sum = 0;
    float *features = reading->features + place * model->n_features;
    model->kernel->read(reading, text, size, features, outputs);
    reading->outputs[place] = outputs;
    reading->scope_means[place] =
        reading->n_tokens ? reading->scope_sum / (double)reading->n_tokens : 0;
}

void tb_flush_outputs(tb_reading *reading) {
    const tb_tables *model = reading->model;
    model->kernel->apply_head(reading);
    for (size_t i = 0; i < reading->n_queued; i++)
        if (model->scope) activate_in_scope(model, reading->scope_means[i], reading->outputs[i]);
        else model->kernel->activate(model, reading->outputs[i], model->n_labels);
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

static size_t shortlist(tb_reading *reading, const uint8_t *text, size_t size,
                        const float *floors) {
    const tb_kernel *kernel = reading->model->kernel;
    reading->scope_weights = NULL; /* it changes no label's rank */
    kernel->read(reading, text, size, reading->features, reading->logits);
    return kernel->shortlist(reading, floors);
}

/* A softmax keeps the order of its logits, so it is needed only for a threshold or a near tie. */
static size_t choose_one(tb_reading *reading, double threshold, const uint8_t *text, size_t size) {
    if (threshold <= 0 && shortlist(reading, text, size, NULL) == 1) return 1;
    float *outputs = reading->logits;
    tb_read_outputs(reading, text, size, outputs);
    const size_t best = first_largest(outputs, reading->model->n_labels);
    reading->labels[0] = (uint32_t)best;
    return !(outputs[best] < threshold);
}

static bool ranks_before(const void *items, uint32_t a, uint32_t b) {
    const float *probabilities = items;
    return probabilities[a] != probabilities[b] ? probabilities[a] > probabilities[b] : a < b;
}

static size_t choose_any(tb_reading *reading, tb_rule rule, const uint8_t *text, size_t size) {
    const size_t n_listed = shortlist(reading, text, size, rule.floors);
    uint32_t *labels = reading->labels;
    float *outputs = reading->logits, *listed = reading->bounds;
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

size_t tb_read_labels(tb_reading *reading, tb_rule rule, const uint8_t *text, size_t size) {
    if (reading->model->task == TB_MULTI) return choose_any(reading, rule, text, size);
    return choose_one(reading, rule.thresholds[0], text, size);
}
