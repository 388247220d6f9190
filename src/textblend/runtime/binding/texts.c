/* Reading Python strings. */
#include "binding.h"

bool text_open(Text *text, PyObject *string) {
    Py_ssize_t size;
    const char *bytes = PyUnicode_AsUTF8AndSize(string, &size);
    if (bytes) {
        Py_INCREF(string);
        text->owner = string;
    } else { /* not a str, or one with a lone surrogate */
        if (!PyErr_ExceptionMatches(PyExc_UnicodeEncodeError)) return false;
        PyErr_Clear();
        text->owner = PyUnicode_AsEncodedString(string, "utf-8", "surrogatepass");
        if (!text->owner) return false;
        bytes = PyBytes_AsString(text->owner);
        size = PyBytes_Size(text->owner);
    }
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
