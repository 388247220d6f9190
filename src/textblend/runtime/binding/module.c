/* textblend.runtime._core: the C library as a Python module. */
#include "binding.h"

PyObject *tokeniser_type;

const tb_kernel *find_kernel(const char *name) {
    const tb_kernel *kernel;
    for (size_t i = 0; (kernel = tb_kernel_at(i)); i++)
        if (!strcmp(kernel->name, name)) return kernel;
    PyErr_Format(PyExc_ValueError, "no kernel %s", name);
    return NULL;
}

/* Ends a constructor: `self`, or NULL with an error set. */
PyObject *constructed(PyObject *self, tb_status status) {
    if (status == TB_OK) return self;
    if (status == TB_NO_MEMORY) PyErr_NoMemory();
    if (!PyErr_Occurred()) PyErr_SetString(PyExc_ValueError, "the vocabulary or its rules are invalid");
    Py_DECREF(self);
    return NULL;
}

void destroy(PyObject *self) {
    PyObject *type = (PyObject *)Py_TYPE(self);
    PyObject_Free(self);
    Py_DECREF(type);
}

static PyObject *kernels(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    size_t n = 0;
    while (tb_kernel_at(n)) n++;
    PyObject *names = PyTuple_New((Py_ssize_t)n);
    for (size_t i = 0; names && i < n; i++) {
        PyObject *name = PyUnicode_FromString(tb_kernel_at(i)->name);
        if (!name || PyTuple_SetItem(names, (Py_ssize_t)i, name)) Py_CLEAR(names);
    }
    return names;
}

static PyMethodDef module_methods[] = {
    {"kernels", kernels, METH_NOARGS, NULL},
    {"open_model", open_model, METH_VARARGS, NULL},
    {"predict_shortcut", predict_shortcut, METH_VARARGS, NULL},
    {0},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "textblend.runtime._core",
                                 .m_size = -1, .m_methods = module_methods};

PyMODINIT_FUNC PyInit__core(void) {
    PyObject *module = PyModule_Create(&definition), *predictor_type = NULL;
    if (!module || !prepare_texts() || !(tokeniser_type = PyType_FromSpec(&tokeniser_spec)) ||
        !(predictor_type = PyType_FromSpec(&predictor_spec)) ||
        !(decider_type = PyType_FromSpec(&decider_spec)) ||
        PyModule_AddObjectRef(module, "Tokeniser", tokeniser_type) ||
        PyModule_AddObjectRef(module, "Predictor", predictor_type) || !add_arrow_types(module) ||
        PyModule_AddFunctions(module, row_functions))
        Py_CLEAR(module);
    Py_XDECREF(predictor_type);
#ifdef Py_GIL_DISABLED
    if (module && PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED)) Py_CLEAR(module);
#endif
    return module;
}
