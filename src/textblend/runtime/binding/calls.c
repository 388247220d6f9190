/* A Predictor's methods. */
#include "binding.h"

static tb_reading *swap_idle(Predictor *self, tb_reading *reading) {
    LOCK(self);
    tb_reading *idle = self->idle;
    self->idle = reading;
    UNLOCK(self);
    return idle;
}

/* Writes each text's outputs to `out`. Given `best`, it writes each text's best label there
 * instead, and `out` is scratch for one text. */
static bool predict_batch(Predictor *self, const Batch *batch, float *out, size_t *best) {
    const tb_tables *model = &self->model;
    tb_reading *reading = swap_idle(self, NULL);
    if (!reading && !(reading = tb_reading_new(model))) return no_memory();
    PyThreadState *state = release_gil(batch->size);
    for (size_t i = 0; i < batch->n; i++) {
        const Text *text = &batch->texts[i];
        if (i + 1 < batch->n)
            for (size_t at = 0; at < text[1].size && at < TB_TEXT_AHEAD; at += 64)
                TB_PREFETCH(text[1].bytes + at);
        if (best) best[i] = tb_read_best(reading, text->bytes, text->size, out);
        else tb_read_outputs(reading, text->bytes, text->size, out + i * model->n_labels);
    }
    restore_gil(state);
    free(swap_idle(self, reading)); /* frees what another thread left there meanwhile */
    return true;
}

static bool predict_one(Predictor *self, PyObject *string, float *out) {
    Text text;
    if (!text_open(&text, string)) return false;
    bool done = predict_batch(self, &(Batch){&text, 1, text.size}, out, NULL);
    Py_DECREF(text.owner);
    return done;
}

static bool find_best(Predictor *self, const Batch *batch, size_t *best) {
    const size_t n_labels = self->model.n_labels;
    float few[STACK_LABELS];
    float *scratch = n_labels <= STACK_LABELS ? few : malloc(n_labels * sizeof *scratch);
    if (!scratch) return no_memory();
    bool done = predict_batch(self, batch, scratch, best);
    if (scratch != few) free(scratch);
    return done;
}

static PyObject *predictor_best(PyObject *self, PyObject *string) {
    Text text;
    size_t best;
    if (!text_open(&text, string)) return NULL;
    bool done = find_best((Predictor *)self, &(Batch){&text, 1, text.size}, &best);
    Py_DECREF(text.owner);
    return done ? PyLong_FromSize_t(best) : NULL;
}

static PyObject *predictor_best_of(PyObject *self, PyObject *args) {
    PyObject *list, *labels = NULL;
    Batch batch;
    if (!PyArg_ParseTuple(args, "O", &list)) return NULL;
    if (batch_open(&batch, list, NULL, 0)) {
        size_t *best = PyMem_Calloc(batch.n, sizeof *best);
        if (best ? find_best((Predictor *)self, &batch, best) : no_memory())
            labels = PyList_New((Py_ssize_t)batch.n);
        for (size_t i = 0; labels && i < batch.n; i++) {
            PyObject *label = PyLong_FromSize_t(best[i]);
            if (!label || PyList_SetItem(labels, (Py_ssize_t)i, label)) Py_CLEAR(labels);
        }
        PyMem_Free(best);
    }
    batch_close(&batch);
    return labels;
}

static bool renew_block(Predictor *self) {
    const size_t n_labels = self->model.n_labels, n_rows = 1 + BLOCK_OUTPUTS / n_labels;
    PyObject *array = PyObject_CallFunction(self->new_block, "((nn))", (Py_ssize_t)n_rows,
                                            (Py_ssize_t)n_labels);
    Py_buffer block = {0};
    bool done = array && !PyObject_GetBuffer(array, &block, PyBUF_WRITABLE) &&
                has_size(&block, n_rows * n_labels * sizeof(float));
    Py_XDECREF(array);
    if (done) {
        LOCK(self);
        Py_buffer used = self->block;
        self->block = block;
        self->n_unused = (Py_ssize_t)n_rows;
        UNLOCK(self);
        block = used;
    }
    PyBuffer_Release(&block);
    return done;
}

/* Allocating an array takes as long as predicting a short text, so this returns a row of a block
 * that was allocated earlier. */
static PyObject *predictor_one(PyObject *object, PyObject *string) {
    Predictor *self = (Predictor *)object;
    LOCK(self);
    while (!self->n_unused) {
        UNLOCK(self);
        if (!renew_block(self)) return NULL;
        LOCK(self);
    }
    /* The row is claimed before anything that could let another thread in. */
    const Py_ssize_t index = --self->n_unused;
    float *out = (float *)self->block.buf + (size_t)index * self->model.n_labels;
    PyObject *block = Py_NewRef(self->block.obj);
    UNLOCK(self);
    PyObject *row = predict_one(self, string, out) ? PySequence_GetItem(block, index) : NULL;
    Py_DECREF(block);
    return row;
}

static PyObject *predictor_fill(PyObject *self, PyObject *args) {
    const tb_tables *model = &((Predictor *)self)->model;
    PyObject *list;
    Py_buffer out;
    Batch batch;
    if (!PyArg_ParseTuple(args, "Ow*", &list, &out)) return NULL;
    bool done = batch_open(&batch, list, &out, model->n_labels * sizeof(float)) &&
                predict_batch((Predictor *)self, &batch, out.buf, NULL);
    batch_close(&batch);
    PyBuffer_Release(&out);
    return done ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef predictor_methods[] = {
    {"best", predictor_best, METH_O, NULL},
    {"best_of", predictor_best_of, METH_VARARGS, NULL},
    {"one", predictor_one, METH_O, NULL},
    {"fill", predictor_fill, METH_VARARGS, NULL},
    {0},
};
