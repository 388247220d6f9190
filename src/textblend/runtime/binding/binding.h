/* What the files of textblend.runtime._core share. _core.pyi has the module's signatures. */
#ifndef TB_BINDING_H
#define TB_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdlib.h>

#include "core.h"
#include "portable.h"

/* With the GIL, setup.py builds this for the stable ABI, and the GIL guards what threads share.
 * Free-threaded Python needs a lock for that. No Python code may run while it is held. */
#ifdef Py_GIL_DISABLED
#define LOCK(self) PyMutex_Lock(&(self)->mutex)
#define UNLOCK(self) PyMutex_Unlock(&(self)->mutex)
#define LIST_ITEM PyList_GetItemRef
#else
#define LOCK(self) ((void)0)
#define UNLOCK(self) ((void)0)
#define LIST_ITEM(list, index) Py_XNewRef(PyList_GetItem(list, index))
#endif

enum {
    GIL_BYTES = 4096, /* less text than this is done in microseconds, so the GIL is kept */
    BLOCK_OUTPUTS = 1024,
};

typedef struct {
    PyObject_HEAD
    tb_tokeniser tokeniser;
} Tokeniser;

typedef struct {
    PyObject_HEAD
    PyObject *owner; /* the open model, which holds the arrays that `model` points to */
    tb_tables model;
#ifdef Py_GIL_DISABLED
    PyMutex mutex;
#endif
    /* These save a short call its allocations. They change only between LOCK and UNLOCK. */
    tb_reading *idle;    /* scratch that no call is using */
    PyObject *new_block; /* a function from a shape to a new float32 array */
    Py_buffer block;     /* (n, n_labels): `one` hands out its rows, each once */
    Py_ssize_t n_unused; /* of those rows */
} Predictor;

typedef struct {
    const uint8_t *bytes;
    size_t size;
} Span;

/* The UTF-8 of a str, which stays valid without the GIL while `owner` is held. */
typedef struct {
    PyObject *owner;
    const uint8_t *bytes;
    size_t size;
} Text;

typedef struct {
    Text *texts;
    size_t n, size;
} Batch;

extern PyObject *tokeniser_type, *decider_type;
extern PyType_Spec tokeniser_spec, predictor_spec, decider_spec;
extern PyMethodDef predictor_methods[], row_functions[];

/* Each function that returns false has set a Python error. */

static inline bool no_memory(void) {
    PyErr_NoMemory();
    return false;
}

static inline bool has_size(const Py_buffer *out, size_t size) {
    if ((size_t)out->len == size) return true;
    PyErr_SetString(PyExc_ValueError, "the output has the wrong size");
    return false;
}

static inline PyThreadState *release_gil(size_t size) {
    return size < GIL_BYTES ? NULL : PyEval_SaveThread();
}

static inline void restore_gil(PyThreadState *state) {
    if (state) PyEval_RestoreThread(state);
}

bool prepare_texts(void); /* once, before any is opened */
bool text_open(Text *, PyObject *string);
/* `list` may also be ArrowTexts. `out`, if any, must have `item_size` bytes for each text. Call
 * batch_close whatever happens. */
bool batch_open(Batch *, PyObject *list, const Py_buffer *out, size_t item_size);
void batch_close(Batch *);

static inline void prefetch_next_text(const Batch *batch, size_t index) {
    if (index + 1 == batch->n) return;
    const Text *next = &batch->texts[index + 1];
    for (size_t at = 0; at < next->size && at < TB_TEXT_AHEAD; at += 64)
        TB_PREFETCH(next->bytes + at);
}

/* Scratch for one call, or NULL with an error set. */
tb_reading *borrow_reading(Predictor *);
void return_reading(Predictor *, tb_reading *);
PyObject *predictor_decider(PyObject *predictor, PyObject *args);
PyObject *decider_one(PyObject *decider, PyObject *string);
PyObject *predict_shortcut(PyObject *module, PyObject *args);

bool add_arrow_types(PyObject *module);
/* Texts whose bytes `owner` holds. It takes over `spans`, which are from PyMem_Malloc. */
PyObject *arrow_texts_of(PyObject *owner, Span *spans, size_t n);
bool is_arrow_texts(PyObject *);
void arrow_text_open(Text *, PyObject *arrow_texts, size_t index);

const tb_kernel *find_kernel(const char *name);
PyObject *open_model(PyObject *module, PyObject *args);
PyObject *constructed(PyObject *self, tb_status);
void destroy(PyObject *self);

#endif
