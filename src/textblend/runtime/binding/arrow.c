/* Reading a column of Arrow strings in place.
 *
 * An ArrowReader goes through the column's chunks and gives ArrowTexts, which point into them.
 * Nulls and the repeats of a dictionary's values are left out, so it also gives each row's place
 * among all the texts that it has given, or NULL_PLACE. A column that cannot be read raises
 * ValueError. Arrow does not promise aligned buffers, hence memcpy. */
#include "arrow.h"

#include "binding.h"

enum {
    NULL_PLACE = -1,
    MAX_ROWS = 1 << 16, /* in one read, so that Ctrl-C is noticed among nulls and repeats too */
    VIEW_SIZE = 16,
    MAX_IN_VIEW = 12,
};

typedef enum { NULLS, OFFSETS_32, OFFSETS_64, VIEWS, N_LAYOUTS } Layout;
static const char *const FORMATS[N_LAYOUTS] = {"n", "u", "U", "vu"};
static const char CHUNK[] = "textblend.chunk";

typedef struct {
    PyObject_HEAD
    PyObject *owner; /* what holds the bytes, such as a list of chunks or, for a slice, the whole */
    Span *spans;
    size_t n;
    bool is_slice;
} ArrowTexts;

/* One thread uses a reader. What it gives never changes, so any thread can use that. */
typedef struct {
    PyObject_HEAD
    ArrowArrayStream stream; /* released once it has ended, and from the start for a lone array */
    Layout layout;           /* of the strings, which may be a dictionary's */
    char index_format;       /* 0 without a dictionary */
    PyObject *chunk;         /* a capsule that owns `array`. Both are NULL after the last. */
    const ArrowArray *array;
    int64_t row;     /* the next in `array` */
    int64_t n_texts; /* given so far */
    int64_t *seen;   /* for each value of the dictionary, 1 + its place, or 0 if not yet given */
} ArrowReader;

static PyObject *texts_type;

static bool refuse(const char *reason) {
    PyErr_SetString(PyExc_ValueError, reason);
    return false;
}

/* A producer's callback may run Python code, which must not find an error pending. */
#define RELEASE(item)                                 \
    do {                                              \
        if (!(item)->release) break;                  \
        PyObject *type_, *value_, *traceback_;        \
        PyErr_Fetch(&type_, &value_, &traceback_);    \
        (item)->release(item);                        \
        (item)->release = NULL;                       \
        PyErr_Restore(type_, value_, traceback_);     \
    } while (0)

/* The values of an array */

#define RETURN_ITEM(type)                                                       \
    do {                                                                        \
        type item;                                                              \
        memcpy(&item, (const char *)buffer + (size_t)i * sizeof item, sizeof item); \
        return (int64_t)item;                                                   \
    } while (0)

/* An integer in the Arrow type `format`. One too large for the result comes out negative. */
static inline int64_t integer_at(const void *buffer, char format, int64_t i) {
    switch (format) {
    case 'c': RETURN_ITEM(int8_t);
    case 'C': RETURN_ITEM(uint8_t);
    case 's': RETURN_ITEM(int16_t);
    case 'S': RETURN_ITEM(uint16_t);
    case 'i': RETURN_ITEM(int32_t);
    case 'I': RETURN_ITEM(uint32_t);
    default: RETURN_ITEM(int64_t);
    }
}

static inline bool is_null(const ArrowArray *array, int64_t row) {
    const uint8_t *valid = array->null_count ? array->buffers[0] : NULL;
    const int64_t i = array->offset + row;
    return valid && !(valid[i / 8] >> i % 8 & 1);
}

/* Finds a string that is not null. False if it lies outside the array's data. */
static inline bool find_string(const ArrowArray *array, Layout layout, int64_t row, Span *span) {
    const void *const *buffers = array->buffers;
    const int64_t i = array->offset + row;
    const uint8_t *data;
    int64_t start, end, limit;
    if (layout == VIEWS) {
        /* A view is a size and then the string, or else its prefix, buffer and start. The data
         * buffers are followed by one that has their sizes. */
        const uint8_t *view = (const uint8_t *)buffers[1] + i * VIEW_SIZE;
        const int64_t size = integer_at(view, 'i', 0), buffer = integer_at(view, 'i', 2);
        if (size <= MAX_IN_VIEW) {
            *span = (Span){view + sizeof(int32_t), (size_t)size};
            return size >= 0;
        }
        if (buffer < 0 || buffer >= array->n_buffers - 3) return false;
        data = buffers[2 + buffer];
        start = integer_at(view, 'i', 3);
        end = start + size;
        limit = integer_at(buffers[array->n_buffers - 1], 'l', buffer);
    } else {
        const char format = layout == OFFSETS_32 ? 'i' : 'l';
        data = buffers[2];
        start = integer_at(buffers[1], format, i);
        end = integer_at(buffers[1], format, i + 1);
        limit = integer_at(buffers[1], format, array->offset + array->length);
    }
    if (start < 0 || start > end || end > limit || (start < end && !data)) return false;
    *span = (Span){start < end ? data + start : (const uint8_t *)"", (size_t)(end - start)};
    return true;
}

static bool has_buffers(const ArrowArray *array, int64_t n_buffers) {
    if (!array || array->length < 0 || array->offset < 0) return false;
    if (!n_buffers || !array->length) return true;
    return array->n_buffers >= n_buffers && array->buffers && array->buffers[1];
}

/* Whether two dictionaries, neither of them released, are the same memory. */
static bool are_same(const ArrowArray *a, const ArrowArray *b, Layout layout) {
    if (a->length != b->length || a->offset != b->offset || a->n_buffers != b->n_buffers)
        return false;
    /* The sizes of the views' buffers are written anew for each export. */
    for (int64_t i = 0; a->length && i < a->n_buffers - (layout == VIEWS); i++)
        if (a->buffers[i] != b->buffers[i]) return false;
    return true;
}

/* ArrowTexts */

static ArrowTexts *texts_new(PyObject *owner) {
    ArrowTexts *self = (ArrowTexts *)PyType_GenericAlloc((PyTypeObject *)texts_type, 0);
    if (self) self->owner = Py_NewRef(owner);
    return self;
}

PyObject *arrow_texts_of(PyObject *owner, Span *spans, size_t n) {
    ArrowTexts *self = texts_new(owner);
    if (self) self->spans = spans, self->n = n;
    else PyMem_Free(spans);
    return (PyObject *)self;
}

static void texts_dealloc(PyObject *object) {
    ArrowTexts *self = (ArrowTexts *)object;
    PyObject *type = (PyObject *)Py_TYPE(object);
    if (!self->is_slice) PyMem_Free(self->spans);
    Py_DECREF(self->owner);
    PyObject_Free(self);
    Py_DECREF(type);
}

static Py_ssize_t texts_length(PyObject *self) { return (Py_ssize_t)((ArrowTexts *)self)->n; }

/* For the predictors that need a str. */
static PyObject *texts_item(PyObject *self, Py_ssize_t i) {
    if (i < 0 || i >= texts_length(self)) return PyErr_Format(PyExc_IndexError, "no text %zd", i);
    const Span *span = &((ArrowTexts *)self)->spans[i];
    return PyUnicode_DecodeUTF8((const char *)span->bytes, (Py_ssize_t)span->size, "replace");
}

static PyObject *texts_subscript(PyObject *self, PyObject *key) {
    Py_ssize_t start, stop, step;
    if (!PySlice_Check(key)) {
        start = PyNumber_AsSsize_t(key, PyExc_IndexError);
        return start == -1 && PyErr_Occurred() ? NULL : PySequence_GetItem(self, start);
    }
    if (PySlice_Unpack(key, &start, &stop, &step)) return NULL;
    if (step != 1) return PyErr_Format(PyExc_ValueError, "the step must be 1");
    ArrowTexts *slice = texts_new(self);
    if (!slice) return NULL;
    slice->is_slice = true;
    slice->n = (size_t)PySlice_AdjustIndices(texts_length(self), &start, &stop, 1);
    slice->spans = ((ArrowTexts *)self)->spans + start;
    return (PyObject *)slice;
}

bool is_arrow_texts(PyObject *object) { return (PyObject *)Py_TYPE(object) == texts_type; }

void arrow_text_open(Text *text, PyObject *texts, size_t i) {
    const Span *span = &((ArrowTexts *)texts)->spans[i];
    *text = (Text){.owner = Py_NewRef(texts), .bytes = span->bytes, .size = span->size};
}

/* ArrowReader */

static void chunk_destroy(PyObject *capsule) {
    ArrowArray *array = PyCapsule_GetPointer(capsule, CHUNK);
    RELEASE(array);
    PyMem_Free(array);
}

/* Goes on to the chunk `given`. Whatever happens, the caller no longer has to release it. */
static bool start_chunk(ArrowReader *self, ArrowArray *given) {
    ArrowArray *array = PyMem_Malloc(sizeof *array);
    PyObject *chunk = array ? PyCapsule_New(array, CHUNK, chunk_destroy) : NULL;
    if (!chunk) {
        PyMem_Free(array);
        RELEASE(given);
        return no_memory();
    }
    *array = *given;
    given->release = NULL;

    const ArrowArray *strings = self->index_format ? array->dictionary : array;
    bool done = (has_buffers(strings, self->layout == NULLS ? 0 : 3) &&
                 (strings == array || has_buffers(array, 2))) ||
                refuse("a chunk does not have the column's type");
    if (done && self->index_format &&
        !(self->array && are_same(strings, self->array->dictionary, self->layout))) {
        PyMem_Free(self->seen);
        self->seen = PyMem_Calloc((size_t)strings->length, sizeof *self->seen);
        done = self->seen || no_memory();
    }
    Py_CLEAR(self->chunk);
    self->chunk = done ? Py_NewRef(chunk) : NULL;
    self->array = done ? array : NULL;
    self->row = 0;
    Py_DECREF(chunk);
    return done;
}

static bool stream_failed(ArrowReader *self, int code) {
    const char *reason = self->stream.get_last_error(&self->stream);
    PyErr_Format(PyExc_ValueError, "%s", reason ? reason : strerror(code));
    RELEASE(&self->stream);
    return false;
}

static bool next_chunk(ArrowReader *self) {
    ArrowArray array = {0};
    if (self->stream.release) {
        /* The producer may wait for threads of its own that run Python. */
        PyThreadState *state = PyEval_SaveThread();
        const int code = self->stream.get_next(&self->stream, &array);
        PyEval_RestoreThread(state);
        if (code) return stream_failed(self, code);
    }
    if (array.release) return start_chunk(self, &array);
    RELEASE(&self->stream);
    Py_CLEAR(self->chunk);
    self->array = NULL;
    return true;
}

static bool read_type(ArrowReader *self, const ArrowSchema *schema) {
    const char *format = schema->format;
    if (schema->dictionary && strlen(format) == 1 && strchr("cCsSiIlL", *format)) {
        self->index_format = *format;
        format = schema->dictionary->dictionary ? "dictionary" : schema->dictionary->format;
    }
    for (self->layout = NULLS; self->layout < N_LAYOUTS; self->layout++)
        if (!strcmp(format, FORMATS[self->layout])) return true;
    if (!strcmp(format, "+s")) return refuse("it is a table, so choose one of its columns");
    PyErr_Format(PyExc_ValueError, "its Arrow format is \"%s\", which is not a string's", format);
    return false;
}

static bool open_stream(ArrowReader *self, PyObject *capsule) {
    ArrowArrayStream *stream = PyCapsule_GetPointer(capsule, "arrow_array_stream");
    if (!stream) return false;
    if (!stream->release) return refuse("it has already been read");
    self->stream = *stream;
    stream->release = NULL;
    ArrowSchema schema = {0};
    PyThreadState *state = PyEval_SaveThread();
    const int code = self->stream.get_schema(&self->stream, &schema);
    PyEval_RestoreThread(state);
    if (code) return stream_failed(self, code);
    const bool is_text = read_type(self, &schema);
    RELEASE(&schema);
    return is_text && next_chunk(self);
}

/* What is left in a capsule is released by the capsule's own destructor. */
static bool open_array(ArrowReader *self, PyObject *schema_capsule, PyObject *capsule) {
    const ArrowSchema *schema = PyCapsule_GetPointer(schema_capsule, "arrow_schema");
    ArrowArray *array = schema ? PyCapsule_GetPointer(capsule, "arrow_array") : NULL;
    if (!array) return false;
    if (!schema->release || !array->release) return refuse("it has already been read");
    return read_type(self, schema) && start_chunk(self, array);
}

static PyObject *reader_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *first, *second = NULL;
    if (!PyArg_ParseTuple(args, "O|O", &first, &second)) return NULL;
    ArrowReader *self = (ArrowReader *)PyType_GenericAlloc(type, 0);
    if (self && !(second ? open_array(self, first, second) : open_stream(self, first)))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void reader_dealloc(PyObject *object) {
    ArrowReader *self = (ArrowReader *)object;
    PyObject *type = (PyObject *)Py_TYPE(object);
    Py_XDECREF(self->chunk);
    RELEASE(&self->stream);
    PyMem_Free(self->seen);
    PyObject_Free(self);
    Py_DECREF(type);
}

/* Reads the next row of the chunk. If its text is a new one, that is added to `texts`. */
static inline bool read_row(ArrowReader *self, ArrowTexts *texts, int64_t *place, size_t *size) {
    const ArrowArray *strings = self->array;
    int64_t row = self->row++;
    *place = NULL_PLACE;
    if (self->layout == NULLS || is_null(strings, row)) return true;
    if (self->index_format) {
        row = integer_at(strings->buffers[1], self->index_format, strings->offset + row);
        strings = strings->dictionary;
        if (row < 0 || row >= strings->length) return refuse("an index is outside its dictionary");
        *place = self->seen[row] - 1;
        if (self->seen[row] || is_null(strings, row)) return true;
        self->seen[row] = self->n_texts + 1;
    }
    Span *span = &texts->spans[texts->n];
    if (!find_string(strings, self->layout, row, span)) return refuse("a text is outside its data");
    texts->n++;
    *size += span->size;
    *place = self->n_texts++;
    return true;
}

static PyObject *reader_read(PyObject *object, PyObject *args) {
    ArrowReader *self = (ArrowReader *)object;
    Py_ssize_t max_texts, max_size;
    if (!PyArg_ParseTuple(args, "nn", &max_texts, &max_size)) return NULL;
    if (max_texts < 1 || max_size < 1) return PyErr_Format(PyExc_ValueError, "no room for a text");
    if (!self->array) return Py_NewRef(Py_None);
    if (max_texts > MAX_ROWS) max_texts = MAX_ROWS;

    PyObject *chunks = PyList_New(0), *result = NULL;
    ArrowTexts *texts = chunks ? texts_new(chunks) : NULL;
    int64_t *places = PyMem_Malloc(MAX_ROWS * sizeof *places);
    if (texts) texts->spans = PyMem_Malloc((size_t)max_texts * sizeof(Span));
    bool done = (places && texts && texts->spans) || no_memory();
    size_t n_rows = 0, size = 0;
    for (size_t n_chunks = 0; done && self->array && n_chunks < (size_t)max_texts; n_chunks++) {
        const size_t n_before = texts->n;
        while (done && self->row < self->array->length && n_rows < MAX_ROWS &&
               texts->n < (size_t)max_texts && size < (size_t)max_size)
            done = read_row(self, texts, &places[n_rows++], &size);
        if (done && texts->n > n_before) done = !PyList_Append(chunks, self->chunk);
        if (!done || self->row < self->array->length) break;
        done = next_chunk(self);
    }
    if (done) result = Py_BuildValue("Oy#", texts, places, (Py_ssize_t)(n_rows * sizeof *places));
    PyMem_Free(places);
    Py_XDECREF((PyObject *)texts);
    Py_XDECREF(chunks);
    return result;
}

static PyType_Slot texts_slots[] = {
    {Py_tp_dealloc, texts_dealloc},
    {Py_sq_length, texts_length},
    {Py_sq_item, texts_item},
    {Py_mp_subscript, texts_subscript},
    {0},
};
static PyType_Spec texts_spec = {"textblend.runtime._core.ArrowTexts", sizeof(ArrowTexts), 0,
                                 Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                                 texts_slots};

static PyMethodDef reader_methods[] = {{"read", reader_read, METH_VARARGS, NULL}, {0}};
static PyType_Slot reader_slots[] = {
    {Py_tp_new, reader_new},
    {Py_tp_dealloc, reader_dealloc},
    {Py_tp_methods, reader_methods},
    {0},
};
static PyType_Spec reader_spec = {"textblend.runtime._core.ArrowReader", sizeof(ArrowReader), 0,
                                  Py_TPFLAGS_DEFAULT, reader_slots};

bool add_arrow_types(PyObject *module) {
    if (!(texts_type = PyType_FromSpec(&texts_spec))) return false;
    PyObject *reader_type = PyType_FromSpec(&reader_spec);
    bool done = reader_type && !PyModule_AddObjectRef(module, "ArrowReader", reader_type) &&
                !PyModule_AddObjectRef(module, "ArrowTexts", texts_type);
    Py_XDECREF(reader_type);
    return done;
}
