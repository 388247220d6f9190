/* Predicts with one kernel, for benchmarks/arm.py to count the instructions under an emulator.
 *
 * Opening a model takes far too many instructions to trace. So all the core's memory is in one
 * array: `arm open` opens the file "model" and saves that array, and `arm KERNEL N` restores it and
 * predicts the first N texts. The file "texts" has each one's size (uint32) and then its bytes. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "loading/loader.h"

static struct {
    size_t size;
    tb_model *model;
    tb_predictor *predictor;
    _Alignas(16) char bytes[1 << 28];
} heap;

/* The compiler is told to use these in place of malloc and its kin. */
void *heap_malloc(size_t size) {
    void *start = heap.bytes + heap.size;
    heap.size += (size + 15) / 16 * 16;
    assert(heap.size < sizeof heap.bytes / 2);
    return start;
}

void *heap_calloc(size_t n, size_t size) { return heap_malloc(n * size); }

void *heap_realloc(void *old, size_t size) {
    return old ? memmove(heap_malloc(size), old, size) : heap_malloc(size);
}

void heap_free(void *unused) { (void)unused; }

static size_t read_file(const char *name, void *to, size_t capacity) {
    FILE *file = fopen(name, "rb");
    assert(file);
    return fread(to, 1, capacity, file);
}

int main(int argc, char **argv) {
    static char input[1 << 27];
    if (argc == 2) {
        heap.model = tb_open(input, read_file("model", input, sizeof input), NULL);
        assert(heap.model && (heap.predictor = tb_predictor_new(heap.model)));
        FILE *file = fopen("heap", "wb");
        return !file || !fwrite(&heap, heap.bytes + heap.size - (char *)&heap, 1, file) ||
               fclose(file);
    }
    read_file("heap", &heap, sizeof heap);
    read_file("texts", input, sizeof input);
    for (size_t i = 0; strcmp((heap.model->tables.kernel = tb_kernel_at(i))->name, argv[1]);) i++;
    const char *text = input;
    for (int n = atoi(argv[2]); n; n--) {
        size_t size = load32((const uint8_t *)text), label;
        tb_predict(heap.predictor, text + 4, size, &label, 1);
        text += 4 + size;
    }
    return 0;
}
