/* The C core with no Python, for the tests that build it for another processor.
 *
 * It opens the file "model" with the quickest kernel, whose name must be the first argument. The
 * file "texts" has texts end to end, and "lengths" their sizes (uint32). For each text it writes
 * to standard output the number of tokens (uint64), the outputs (float32), and as many int32: the
 * predicted labels and then -1. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "loading/loader.h"

typedef struct {
    void *data;
    size_t size;
} array;

static array read_array(const char *name) {
    FILE *file = fopen(name, "rb");
    assert(file && !fseek(file, 0, SEEK_END));
    size_t size = (size_t)ftell(file);
    rewind(file);
    void *data = malloc(size);
    assert(fread(data, 1, size, file) == size && !fclose(file));
    return (array){data, size};
}

int main(int argc, char **argv) {
    const array file = read_array("model"), lengths = read_array("lengths");
    const char *error;
    const tb_model *model = tb_open(file.data, file.size, &error);
    if (!model) return fputs(error, stderr), 1;
    assert(argc == 2 && !strcmp(model->tables.kernel->name, argv[1]));

    const uint8_t *text = read_array("texts").data;
    tb_reading *reading = tb_reading_new(&model->tables);
    float *outputs = calloc(tb_n_labels(model), sizeof *outputs);
    tb_predictor *predictor = tb_predictor_new(model);
    size_t *labels = calloc(tb_n_labels(model), sizeof *labels);
    for (size_t i = 0; i < lengths.size / sizeof(uint32_t); i++) {
        size_t length = ((const uint32_t *)lengths.data)[i];
        tb_read_outputs(reading, text, length, outputs);
        fwrite(&reading->queue->n_tokens, sizeof(uint64_t), 1, stdout);
        fwrite(outputs, sizeof *outputs, tb_n_labels(model), stdout);
        size_t n = tb_predict(predictor, (const char *)text, length, labels, tb_n_labels(model));
        for (size_t k = 0; k < tb_n_labels(model); k++)
            fwrite(&(int32_t){k < n ? (int32_t)labels[k] : -1}, sizeof(int32_t), 1, stdout);
        text += length;
    }
    return 0;
}
