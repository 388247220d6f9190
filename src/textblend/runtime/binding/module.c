/* textblend.runtime._core: the core as a Python module. _core.pyi has the signatures. */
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
    STACK_LABELS = 256,
    BLOCK_OUTPUTS = 256,
};

enum { PIECES, CHARACTERS, EXPANSIONS, N_TOKENISER_ARRAYS };
enum {
    ROWS, BLOCK_WIDTHS, BIASES, NGRAM_ROWS, TOKEN_ROWS, HEAD, HEAD_BIAS, LABEL_SCALES, SCOPE,
    N_MODEL_ARRAYS
};

typedef struct {
    PyObject_HEAD
    Py_buffer arrays[N_TOKENISER_ARRAYS];
    tb_tokeniser tokeniser;
} Tokeniser;

typedef struct {
    PyObject_HEAD
    PyObject *tokeniser;
    Py_buffer arrays[N_MODEL_ARRAYS];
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

static PyObject *tokeniser_type;

/* Each function that returns false has set a Python error. */

static bool no_memory(void) {
    PyErr_NoMemory();
    return false;
}

static bool has_size(const Py_buffer *out, size_t size) {
    if ((size_t)out->len == size) return true;
    PyErr_SetString(PyExc_ValueError, "the output has the wrong size");
    return false;
}

static bool text_open(Text *text, PyObject *string) {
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

static void batch_close(Batch *batch) {
    for (size_t i = 0; i < batch->n; i++) Py_DECREF(batch->texts[i].owner);
    PyMem_Free(batch->texts);
}

/* `out`, if any, must have `item_size` bytes for each text. Call batch_close whatever happens. */
static bool batch_open(Batch *batch, PyObject *list, const Py_buffer *out, size_t item_size) {
    size_t n = (size_t)PyList_Size(list);
    *batch = (Batch){PyMem_Calloc(n, sizeof(Text)), 0, 0};
    if (!batch->texts) return no_memory();
    if (out && !has_size(out, n * item_size)) return false;
    for (; batch->n < n; batch->n++) {
        PyObject *string = LIST_ITEM(list, (Py_ssize_t)batch->n);
        bool is_open = string && text_open(&batch->texts[batch->n], string);
        Py_XDECREF(string);
        if (!is_open) return false;
        batch->size += batch->texts[batch->n].size + 64; /* an empty text takes time too */
    }
    return true;
}

static PyThreadState *release_gil(size_t size) {
    return size < GIL_BYTES ? NULL : PyEval_SaveThread();
}

static void restore_gil(PyThreadState *state) {
    if (state) PyEval_RestoreThread(state);
}

static const tb_kernel *find_kernel(const char *name) {
    const tb_kernel *kernel;
    for (size_t i = 0; (kernel = tb_kernel_at(i)); i++)
        if (!strcmp(kernel->name, name)) return kernel;
    PyErr_Format(PyExc_ValueError, "no kernel %s", name);
    return NULL;
}

/* Ends a constructor: `self`, or NULL with an error set. */
static PyObject *constructed(PyObject *self, tb_status status) {
    if (status == TB_OK) return self;
    if (status == TB_NO_MEMORY) PyErr_NoMemory();
    if (!PyErr_Occurred()) PyErr_SetString(PyExc_ValueError, "the arrays do not fit together");
    Py_DECREF(self);
    return NULL;
}

static void destroy(PyObject *self, Py_buffer *arrays, size_t n_arrays) {
    PyObject *type = (PyObject *)Py_TYPE(self);
    for (size_t i = 0; i < n_arrays; i++) PyBuffer_Release(&arrays[i]);
    PyObject_Free(self);
    Py_DECREF(type);
}

/* Tokeniser */

static PyObject *tokeniser_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    Tokeniser *self = (Tokeniser *)PyType_GenericAlloc(type, 0);
    if (!self) return NULL;
    Py_buffer *a = self->arrays;
    tb_status status = TB_INVALID;
    unsigned skips;
    if (PyArg_ParseTuple(args, "y*y*y*I", &a[PIECES], &a[CHARACTERS], &a[EXPANSIONS], &skips) &&
        a[CHARACTERS].len == TB_N_CHARACTERS * sizeof(uint32_t))
        status = tb_tokeniser_init(&self->tokeniser, a[PIECES].buf, (size_t)a[PIECES].len,
                                   a[CHARACTERS].buf, a[EXPANSIONS].buf,
                                   (size_t)a[EXPANSIONS].len / sizeof(uint32_t), skips);
    return constructed((PyObject *)self, status);
}

static void tokeniser_dealloc(PyObject *self) {
    tb_tokeniser_free(&((Tokeniser *)self)->tokeniser);
    destroy(self, ((Tokeniser *)self)->arrays, N_TOKENISER_ARRAYS);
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

/* Predictor */

static PyObject *predictor_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    Predictor *self = (Predictor *)PyType_GenericAlloc(type, 0);
    if (!self) return NULL;
    Py_buffer *a = self->arrays;
    tb_tables *model = &self->model;
    PyObject *tokeniser, *new_block;
    const char *name;
    if (!PyArg_ParseTuple(args, "O!sy*y*y*y*y*y*y*y*y*IIIIIIIO", tokeniser_type, &tokeniser, &name,
                          &a[ROWS], &a[BLOCK_WIDTHS], &a[BIASES], &a[NGRAM_ROWS], &a[TOKEN_ROWS],
                          &a[HEAD], &a[HEAD_BIAS], &a[LABEL_SCALES], &a[SCOPE], &model->ngram_dim,
                          &model->token_entries, &model->ngram_entries, &model->ngram_bits,
                          &model->ngram_order_mask, &model->damps_repeats, &model->task,
                          &new_block) ||
        !(model->kernel = find_kernel(name)))
        return constructed((PyObject *)self, TB_INVALID);
    self->tokeniser = Py_NewRef(tokeniser);
    self->new_block = Py_NewRef(new_block);
    model->tokeniser = &((Tokeniser *)tokeniser)->tokeniser;
    model->rows = a[ROWS].buf;
    model->block_widths = a[BLOCK_WIDTHS].buf;
    model->biases = a[BIASES].buf;
    model->ngram_rows = a[NGRAM_ROWS].buf;
    model->token_rows = a[TOKEN_ROWS].buf;
    model->head = a[HEAD].buf;
    model->head_bias = a[HEAD_BIAS].buf;
    model->label_scales = a[LABEL_SCALES].buf;
    model->scope = a[SCOPE].buf;
    model->n_blocks = (size_t)a[BLOCK_WIDTHS].len / sizeof(int32_t);
    model->n_labels = (size_t)a[HEAD_BIAS].len / sizeof(float);
    const tb_sizes sizes = {(size_t)a[ROWS].len,       (size_t)a[BIASES].len,
                            (size_t)a[NGRAM_ROWS].len, (size_t)a[TOKEN_ROWS].len,
                            (size_t)a[HEAD].len,       (size_t)a[LABEL_SCALES].len,
                            (size_t)a[SCOPE].len};
    return constructed((PyObject *)self, tb_tables_prepare(model, sizes));
}

static void predictor_dealloc(PyObject *object) {
    Predictor *self = (Predictor *)object;
    Py_XDECREF(self->tokeniser);
    Py_XDECREF(self->new_block);
    PyBuffer_Release(&self->block);
    free(self->idle);
    tb_tables_free(&self->model);
    destroy(object, self->arrays, N_MODEL_ARRAYS);
}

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
    if (!PyArg_ParseTuple(args, "O!", &PyList_Type, &list)) return NULL;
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
    if (!PyArg_ParseTuple(args, "O!w*", &PyList_Type, &list, &out)) return NULL;
    bool done = batch_open(&batch, list, &out, model->n_labels * sizeof(float)) &&
                predict_batch((Predictor *)self, &batch, out.buf, NULL);
    batch_close(&batch);
    PyBuffer_Release(&out);
    return done ? Py_NewRef(Py_None) : NULL;
}

/* Module */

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

static PyMethodDef module_methods[] = {{"kernels", kernels, METH_NOARGS, NULL}, {0}};
static PyMethodDef tokeniser_methods[] = {{"encode", tokeniser_encode, METH_VARARGS, NULL}, {0}};
static PyMethodDef predictor_methods[] = {
    {"best", predictor_best, METH_O, NULL},
    {"best_of", predictor_best_of, METH_VARARGS, NULL},
    {"one", predictor_one, METH_O, NULL},
    {"fill", predictor_fill, METH_VARARGS, NULL},
    {0},
};

static PyType_Slot tokeniser_slots[] = {
    {Py_tp_new, tokeniser_new},
    {Py_tp_dealloc, tokeniser_dealloc},
    {Py_tp_methods, tokeniser_methods},
    {0},
};
static PyType_Slot predictor_slots[] = {
    {Py_tp_new, predictor_new},
    {Py_tp_dealloc, predictor_dealloc},
    {Py_tp_methods, predictor_methods},
    {0},
};

static PyType_Spec tokeniser_spec = {"textblend.runtime._core.Tokeniser", sizeof(Tokeniser), 0,
                                     Py_TPFLAGS_DEFAULT, tokeniser_slots};
static PyType_Spec predictor_spec = {"textblend.runtime._core.Predictor", sizeof(Predictor), 0,
                                     Py_TPFLAGS_DEFAULT, predictor_slots};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "textblend.runtime._core",
                                 .m_size = -1, .m_methods = module_methods};

PyMODINIT_FUNC PyInit__core(void) {
    PyObject *module = PyModule_Create(&definition), *predictor_type = NULL;
    if (!module || !(tokeniser_type = PyType_FromSpec(&tokeniser_spec)) ||
        !(predictor_type = PyType_FromSpec(&predictor_spec)) ||
        PyModule_AddObjectRef(module, "Tokeniser", tokeniser_type) ||
        PyModule_AddObjectRef(module, "Predictor", predictor_type))
        Py_CLEAR(module);
    Py_XDECREF(predictor_type);
#ifdef Py_GIL_DISABLED
    if (module && PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED)) Py_CLEAR(module);
#endif
    return module;
}
