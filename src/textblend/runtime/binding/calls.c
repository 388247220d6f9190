/* A Predictor's methods. */
#include "binding.h"

static tb_reading *swap_idle(Predictor *self, tb_reading *reading) {
    LOCK(self);
    tb_reading *idle = self->idle;
    self->idle = reading;
    UNLOCK(self);
    return idle;
}

tb_reading *borrow_reading(Predictor *self) {
    tb_reading *reading = swap_idle(self, NULL);
    if (!reading && !(reading = tb_reading_new(&self->model))) PyErr_NoMemory();
    return reading;
}

void return_reading(Predictor *self, tb_reading *reading) {
    tb_reading *spare = swap_idle(self, reading); /* what another thread left there meanwhile */
    if (spare) free(spare);
}

static bool predict_batch(Predictor *self, const Batch *batch, float *out) {
    tb_reading *reading = borrow_reading(self);
    if (!reading) return false;
    PyThreadState *state = release_gil(batch->size);
    for (size_t i = 0; i < batch->n; i++, out += self->model.n_labels) {
        prefetch_next_text(batch, i);
        tb_queue_outputs(reading, batch->texts[i].bytes, batch->texts[i].size, out);
    }
    tb_flush_outputs(reading);
    restore_gil(state);
    return_reading(self, reading);
    return true;
}

static bool predict_one(Predictor *self, PyObject *string, float *out) {
    Text text;
    if (!text_open(&text, string)) return false;
    bool done = predict_batch(self, &(Batch){&text, 1, text.size}, out);
    Py_DECREF(text.owner);
    return done;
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
                predict_batch((Predictor *)self, &batch, out.buf);
    batch_close(&batch);
    PyBuffer_Release(&out);
    return done ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef predictor_methods[] = {
    {"decider", predictor_decider, METH_VARARGS, NULL},
    {"one", predictor_one, METH_O, NULL},
    {"fill", predictor_fill, METH_VARARGS, NULL},
    {0},
};
