/* Opening a model, and making and freeing a Predictor. */
#include "binding.h"
#include "loading/loader.h"

static const char MODEL[] = "textblend.model";

static void close_model(PyObject *capsule) { tb_close(PyCapsule_GetPointer(capsule, MODEL)); }

/* Python has verified the checksum of a file that it read, and a model that it built has none. */
PyObject *open_model(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *bytes, *name, *reason;
    Py_ssize_t size;
    const tb_kernel *kernel;
    if (!PyArg_ParseTuple(args, "y#s", &bytes, &size, &name) || !(kernel = find_kernel(name)))
        return NULL;
    PyThreadState *state = release_gil((size_t)size);
    tb_model *model = tb_open_with(bytes, (size_t)size, kernel, false, &reason);
    restore_gil(state);
    if (!model && reason == TB_OUT_OF_MEMORY) return PyErr_NoMemory();
    if (!model) return PyErr_Format(PyExc_ValueError, "%s", reason);
    PyObject *capsule = PyCapsule_New(model, MODEL, close_model);
    if (!capsule) tb_close(model);
    return capsule;
}

static PyObject *predictor_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *capsule, *new_block;
    int gives_logits;
    if (!PyArg_ParseTuple(args, "OpO", &capsule, &gives_logits, &new_block)) return NULL;
    const tb_model *opened = PyCapsule_GetPointer(capsule, MODEL);
    Predictor *self = opened ? (Predictor *)PyType_GenericAlloc(type, 0) : NULL;
    if (!self) return NULL;
    self->owner = Py_NewRef(capsule);
    self->new_block = Py_NewRef(new_block);
    self->model = opened->tables;
    if (gives_logits) {
        self->model.task = TB_SCORE;
        self->model.scope = NULL;
    }
    return (PyObject *)self;
}

static void predictor_dealloc(PyObject *object) {
    Predictor *self = (Predictor *)object;
    free(self->idle);
    PyBuffer_Release(&self->block);
    Py_DECREF(self->new_block);
    Py_DECREF(self->owner);
    destroy(object);
}

static PyType_Slot predictor_slots[] = {
    {Py_tp_new, predictor_new},
    {Py_tp_dealloc, predictor_dealloc},
    {Py_tp_methods, predictor_methods},
    {0},
};

PyType_Spec predictor_spec = {"textblend.runtime._core.Predictor", sizeof(Predictor), 0,
                              Py_TPFLAGS_DEFAULT, predictor_slots};
