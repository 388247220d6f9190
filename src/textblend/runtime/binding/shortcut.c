/* A `predict` method that takes one str straight to the model's Decider.
 *
 * The frame of a Python method would be a fifth of a short text's time. */
#include "binding.h"

static PyObject *usual_predict, *decider_name;

static PyObject *call_usual(PyObject *model, PyObject *const *args, Py_ssize_t n, PyObject *names) {
    if (n == 1 && !names) return PyObject_CallFunctionObjArgs(usual_predict, model, *args, NULL);
    PyObject *positional = PyTuple_New(1 + n), *keywords = positional ? PyDict_New() : NULL;
    for (Py_ssize_t i = 0; keywords && i <= n; i++)
        PyTuple_SetItem(positional, i, Py_NewRef(i ? args[i - 1] : model));
    for (Py_ssize_t i = 0; keywords && names && i < PyTuple_Size(names); i++)
        if (PyDict_SetItem(keywords, PyTuple_GetItem(names, i), args[n + i])) Py_CLEAR(keywords);
    PyObject *result = keywords ? PyObject_Call(usual_predict, positional, keywords) : NULL;
    Py_XDECREF(positional);
    Py_XDECREF(keywords);
    return result;
}

static PyObject *predict(PyObject *model, PyObject *const *args, Py_ssize_t n, PyObject *names) {
    if (n != 1 || names || !PyUnicode_CheckExact(*args)) return call_usual(model, args, n, names);
    PyObject *decider = PyObject_GetAttr(model, decider_name);
    if (!decider) return NULL;
    PyObject *result = (PyObject *)Py_TYPE(decider) == decider_type
                           ? decider_one(decider, *args)
                           : call_usual(model, args, n, names);
    Py_DECREF(decider);
    return result;
}

/* Makes the method for a class, from the function that handles every other call. */
PyObject *predict_shortcut(PyObject *Py_UNUSED(module), PyObject *args) {
    static PyMethodDef method = {"predict", (PyCFunction)(void (*)(void))predict,
                                 METH_FASTCALL | METH_KEYWORDS, NULL};
    PyObject *kind, *usual, *text;
    if (!PyArg_ParseTuple(args, "O!OS", &PyType_Type, &kind, &usual, &text)) return NULL;
    if (!decider_name && !(decider_name = PyUnicode_InternFromString("_decider"))) return NULL;
    usual_predict = Py_NewRef(usual); /* this and the docstring are kept for good */
    method.ml_doc = PyBytes_AsString(Py_NewRef(text));
    return PyDescr_NewMethod((PyTypeObject *)kind, &method);
}
