/* The C core with no Python, for test_aarch64.py. It runs in a folder that holds a model's arrays.
 *
 * The arguments are the settings of tb_tables, from ngram_dim to task, then the folding and skips.
 * For each text it writes the number of tokens (uint64) and then the outputs (float32) to standard
 * output. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "core.h"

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
    assert(argc == 10);
    array pieces = read_array("pieces");
    tb_tokeniser tokeniser = {0};
    assert(!tb_tokeniser_init(&tokeniser, pieces.data, pieces.size, (unsigned)atoi(argv[8]),
                              (unsigned)atoi(argv[9])));

    array rows = read_array("rows"), widths = read_array("block_widths");
    array biases = read_array("biases"), ngram_rows = read_array("ngram_rows");
    array token_rows = read_array("token_rows");
    array head = read_array("head"), head_bias = read_array("head_bias");
    array label_scales = read_array("label_scales"), scope = read_array("scope");
    tb_tables model = {
        .tokeniser = &tokeniser,
        .kernel = tb_kernel_at(1),
        .rows = rows.data,
        .block_widths = widths.data,
        .biases = biases.data,
        .ngram_rows = ngram_rows.data,
        .token_rows = token_rows.data,
        .head = head.data,
        .head_bias = head_bias.data,
        .label_scales = label_scales.data,
        .scope = scope.data,
        .n_blocks = widths.size / sizeof(int32_t),
        .n_labels = head_bias.size / sizeof(float),
        .ngram_dim = (unsigned)atoi(argv[1]),
        .token_entries = (unsigned)atoi(argv[2]),
        .ngram_entries = (unsigned)atoi(argv[3]),
        .ngram_bits = (unsigned)atoi(argv[4]),
        .ngram_order_mask = (unsigned)atoi(argv[5]),
        .damps_repeats = (unsigned)atoi(argv[6]),
        .task = (unsigned)atoi(argv[7]),
    };
    assert(!tb_kernel_at(2)); /* or that kernel would go untested */
    assert(!tb_tables_prepare(&model, (tb_sizes){rows.size, biases.size, ngram_rows.size,
                                                token_rows.size, head.size, label_scales.size,
                                                scope.size}));

    array lengths = read_array("lengths");
    const uint8_t *text = read_array("texts").data;
    tb_reading *reading = tb_reading_new(&model);
    float *outputs = malloc(head_bias.size);
    for (size_t i = 0; i < lengths.size / sizeof(uint32_t); i++) {
        size_t length = ((const uint32_t *)lengths.data)[i];
        tb_read_outputs(reading, text, length, outputs);
        fwrite(&reading->n_tokens, sizeof reading->n_tokens, 1, stdout);
        fwrite(outputs, 1, head_bias.size, stdout);
        text += length;
    }
    return 0;
}
