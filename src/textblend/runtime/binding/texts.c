/* Reading Python strings.
 *
 * One that is ASCII is read in place. Python would lend the UTF-8 of any other too, but would keep
 * that copy for as long as the string lives. */
#include "binding.h"

/* The C function behind str.isascii, which only reads a flag. */
static PyCFunction is_ascii;

bool prepare_texts(void) {
    PyObject *string = PyUnicode_FromString("");
    PyObject *method = string ? PyObject_GetAttrString(string, "isascii") : NULL;
    if (method && PyCFunction_Check(method) && PyCFunction_GetFlags(method) == METH_NOARGS)
        is_ascii = PyCFunction_GetFunction(method);
    Py_XDECREF(string);
    Py_XDECREF(method);
    return method != NULL;
}

static PyObject *encoded(PyObject *string) {
    PyObject *bytes = PyUnicode_AsUTF8String(string);
    if (bytes || !PyErr_ExceptionMatches(PyExc_UnicodeEncodeError)) return bytes;
    PyErr_Clear(); /* it has a lone surrogate */
    return PyUnicode_AsEncodedString(string, "utf-8", "surrogatepass");
}

bool text_open(Text *text, PyObject *string) {
    if (!PyUnicode_CheckExact(string) && !PyUnicode_Check(string)) return PyErr_BadArgument();
    PyObject *answer = is_ascii ? is_ascii(string, NULL) : NULL;
    const bool is_in_place = answer == Py_True;
    Py_XDECREF(answer);
    if (!(text->owner = is_in_place ? Py_NewRef(string) : encoded(string))) return false;
    Py_ssize_t size;
    char *bytes;
    if (is_in_place) bytes = (char *)PyUnicode_AsUTF8AndSize(string, &size);
    else PyBytes_AsStringAndSize(text->owner, &bytes, &size);
    text->bytes = (const uint8_t *)bytes;
    text->size = (size_t)size;
    return true;
}

void batch_close(Batch *batch) {
    for (size_t i = 0; i < batch->n; i++) Py_DECREF(batch->texts[i].owner);
    PyMem_Free(batch->texts);
}

bool batch_open(Batch *batch, PyObject *list, const Py_buffer *out, size_t item_size) {
    const bool is_arrow = is_arrow_texts(list);
    const size_t n = (size_t)(is_arrow ? PySequence_Size(list) : PyList_Size(list));
    *batch = (Batch){0};
    if (n == (size_t)-1) return false;
    if (!(batch->texts = PyMem_Calloc(n, sizeof(Text)))) return no_memory();
    if (out && !has_size(out, n * item_size)) return false;
    for (; batch->n < n; batch->n++) {
        if (is_arrow) {
            arrow_text_open(&batch->texts[batch->n], list, batch->n);
        } else {
            PyObject *string = LIST_ITEM(list, (Py_ssize_t)batch->n);
            bool is_open = string && text_open(&batch->texts[batch->n], string);
            Py_XDECREF(string);
            if (!is_open) return false;
        }
        batch->size += batch->texts[batch->n].size + 64; /* an empty text takes time too */
    }
    return true;
}
