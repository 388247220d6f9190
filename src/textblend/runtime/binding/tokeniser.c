/* The Tokeniser type. */
#include "binding.h"

static PyObject *tokeniser_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    Tokeniser *self = (Tokeniser *)PyType_GenericAlloc(type, 0);
    if (!self) return NULL;
    tb_status status = TB_INVALID;
    const uint8_t *pieces;
    Py_ssize_t size;
    unsigned folding, skips;
    if (PyArg_ParseTuple(args, "y#II", &pieces, &size, &folding, &skips))
        status = tb_tokeniser_init(&self->tokeniser, pieces, (size_t)size, folding, skips);
    return constructed((PyObject *)self, status);
}

static void tokeniser_dealloc(PyObject *self) {
    tb_tokeniser_free(&((Tokeniser *)self)->tokeniser);
    destroy(self);
}

typedef struct {
    tb_sink sink;
    uint32_t *ids;
    size_t n, capacity;
    bool failed;
} Collector;

static void collect(tb_sink *sink) {
    Collector *all = (Collector *)sink;
    if (!all->failed && all->n + sink->n >= all->capacity) {
        all->capacity = 2 * all->capacity + TB_SINK_IDS;
        uint32_t *larger = realloc(all->ids, all->capacity * sizeof *larger);
        if (larger) all->ids = larger;
        all->failed = !larger;
    }
    if (!all->failed) {
        memcpy(all->ids + all->n, sink->ids, sink->n * sizeof *all->ids);
        all->n += sink->n;
    }
    sink->n = 0;
}

static PyObject *tokeniser_encode(PyObject *self, PyObject *args) {
    const tb_tokeniser *tokeniser = &((Tokeniser *)self)->tokeniser;
    PyObject *list, *result = NULL;
    const char *name;
    const tb_kernel *kernel;
    Py_buffer ends;
    Batch batch;
    if (!PyArg_ParseTuple(args, "O!sw*", &PyList_Type, &list, &name, &ends)) return NULL;
    if (batch_open(&batch, list, &ends, sizeof(int64_t)) && (kernel = find_kernel(name))) {
        Collector all = {.sink.empty = collect};
        PyThreadState *state = release_gil(batch.size);
        for (size_t i = 0; i < batch.n; i++) {
            const Text *text = &batch.texts[i];
            tb_tokenise(tokeniser, kernel, text->bytes, text->size, &all.sink);
            collect(&all.sink);
            ((int64_t *)ends.buf)[i] = (int64_t)all.n;
        }
        restore_gil(state);
        Py_ssize_t size = (Py_ssize_t)(all.n * sizeof *all.ids);
        result = all.failed ? PyErr_NoMemory() : PyBytes_FromStringAndSize((char *)all.ids, size);
        free(all.ids);
    }
    batch_close(&batch);
    PyBuffer_Release(&ends);
    return result;
}

static PyMethodDef tokeniser_methods[] = {{"encode", tokeniser_encode, METH_VARARGS, NULL}, {0}};
static PyType_Slot tokeniser_slots[] = {
    {Py_tp_new, tokeniser_new},
    {Py_tp_dealloc, tokeniser_dealloc},
    {Py_tp_methods, tokeniser_methods},
    {0},
};
PyType_Spec tokeniser_spec = {"textblend.runtime._core.Tokeniser", sizeof(Tokeniser), 0,
                                     Py_TPFLAGS_DEFAULT, tokeniser_slots};
