/* A Decider: a Predictor with labels and thresholds, which gives what Model.predict returns. */
#include "binding.h"

PyObject *decider_type;

typedef struct {
    PyObject_HEAD
    Predictor *predictor;
    PyObject **labels; /* (n_labels,), borrowed from `tuple` */
    PyObject *tuple;
    double *thresholds;
    float *floors;
} Decider;

PyObject *predictor_decider(PyObject *predictor, PyObject *args) {
    const size_t n = ((Predictor *)predictor)->model.n_labels;
    PyObject *tuple;
    Py_buffer thresholds;
    if (!PyArg_ParseTuple(args, "O!y*", &PyTuple_Type, &tuple, &thresholds)) return NULL;
    Decider *self = NULL;
    if ((size_t)PyTuple_Size(tuple) != n || (size_t)thresholds.len != n * sizeof(double))
        PyErr_SetString(PyExc_ValueError, "each label needs a name and a threshold");
    else
        self = (Decider *)PyType_GenericAlloc((PyTypeObject *)decider_type, 0);
    if (self) {
        self->predictor = (Predictor *)Py_NewRef(predictor);
        self->tuple = Py_NewRef(tuple);
        self->labels = PyMem_New(PyObject *, n);
        self->thresholds = PyMem_New(double, n);
        self->floors = PyMem_New(float, n);
        if (!(self->labels && self->thresholds && self->floors) && !no_memory()) Py_CLEAR(self);
    }
    if (self) memcpy(self->thresholds, thresholds.buf, n * sizeof(double));
    for (size_t i = 0; self && i < n; i++) {
        self->labels[i] = PyTuple_GetItem(tuple, (Py_ssize_t)i);
        self->floors[i] = tb_logit_floor(self->thresholds[i]);
    }
    PyBuffer_Release(&thresholds);
    return (PyObject *)self;
}

static void decider_dealloc(PyObject *object) {
    Decider *self = (Decider *)object;
    Py_XDECREF((PyObject *)self->predictor);
    Py_XDECREF(self->tuple);
    PyMem_Free(self->labels);
    PyMem_Free(self->thresholds);
    PyMem_Free(self->floors);
    destroy(object);
}

static tb_rule rule_of(const Decider *self) { return (tb_rule){self->thresholds, self->floors}; }

/* One label or None or, for a multi-label model, a list. */
static PyObject *answer(const Decider *self, const uint32_t *labels, size_t n) {
    if (self->predictor->model.task != TB_MULTI)
        return Py_NewRef(n ? self->labels[*labels] : Py_None);
    PyObject *list = PyList_New((Py_ssize_t)n);
    for (size_t i = 0; list && i < n; i++)
        PyList_SetItem(list, (Py_ssize_t)i, Py_NewRef(self->labels[labels[i]]));
    return list;
}

PyObject *decider_one(PyObject *object, PyObject *string) {
    const Decider *self = (Decider *)object;
    Text text;
    if (!text_open(&text, string)) return NULL;
    PyObject *result = NULL;
    tb_reading *reading = borrow_reading(self->predictor);
    if (reading) {
        PyThreadState *state = release_gil(text.size);
        const bool is_score = self->predictor->model.task == TB_SCORE;
        float *score = reading->queue->own_logits;
        size_t n = 0;
        if (is_score) tb_read_outputs(reading, text.bytes, text.size, score);
        else n = tb_read_labels(reading, rule_of(self), text.bytes, text.size);
        restore_gil(state);
        result = is_score ? PyFloat_FromDouble(*score) : answer(self, reading->labels, n);
        return_reading(self->predictor, reading);
    }
    Py_DECREF(text.owner);
    return result;
}

/* For each text, the number of its labels and then those labels. NULL if memory is short. */
static uint32_t *read_batch(const Decider *self, tb_reading *reading, const Batch *batch) {
    size_t used = 0, capacity = 2 * batch->n + 1;
    uint32_t *found = malloc(capacity * sizeof *found);
    for (size_t i = 0; found && i < batch->n; i++) {
        for (size_t k = i; i % TB_QUEUE == 0 && k < i + TB_QUEUE && k < batch->n; k++) {
            prefetch_next_text(batch, k);
            tb_queue_labels(reading, rule_of(self), batch->texts[k].bytes, batch->texts[k].size);
        }
        const size_t n = tb_take_labels(reading, rule_of(self));
        if (used + 1 + n > capacity) {
            capacity = 2 * (used + 1 + n);
            uint32_t *grown = realloc(found, capacity * sizeof *found);
            if (!grown) free(found);
            if (!(found = grown)) break;
        }
        found[used++] = (uint32_t)n;
        for (size_t k = 0; k < n; k++) found[used++] = reading->labels[k];
    }
    return found;
}

static PyObject *decider_each(PyObject *object, PyObject *texts) {
    const Decider *self = (Decider *)object;
    PyObject *results = NULL;
    Batch batch;
    tb_reading *reading;
    if (batch_open(&batch, texts, NULL, 0) && (reading = borrow_reading(self->predictor))) {
        PyThreadState *state = release_gil(batch.size);
        uint32_t *found = read_batch(self, reading, &batch);
        restore_gil(state);
        if (found) return_reading(self->predictor, reading);
        else free(reading); /* texts may be left in its queue */
        results = found ? PyList_New((Py_ssize_t)batch.n) : PyErr_NoMemory();
        for (size_t i = 0, at = 0; results && i < batch.n; i++, at += 1 + found[at]) {
            PyObject *result = answer(self, found + at + 1, found[at]);
            if (!result || PyList_SetItem(results, (Py_ssize_t)i, result)) Py_CLEAR(results);
        }
        free(found);
    }
    batch_close(&batch);
    return results;
}

static PyMethodDef decider_methods[] = {
    {"one", decider_one, METH_O, NULL},
    {"each", decider_each, METH_O, NULL},
    {0},
};

static PyType_Slot decider_slots[] = {
    {Py_tp_dealloc, decider_dealloc},
    {Py_tp_methods, decider_methods},
    {0},
};

PyType_Spec decider_spec = {"textblend.runtime._core.Decider", sizeof(Decider), 0,
                            Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, decider_slots};
