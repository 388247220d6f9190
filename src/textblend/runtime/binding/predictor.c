/* Making and freeing a Predictor. */
#include "binding.h"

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

static PyType_Slot predictor_slots[] = {
    {Py_tp_new, predictor_new},
    {Py_tp_dealloc, predictor_dealloc},
    {Py_tp_methods, predictor_methods},
    {0},
};

PyType_Spec predictor_spec = {"textblend.runtime._core.Predictor", sizeof(Predictor), 0,
                                     Py_TPFLAGS_DEFAULT, predictor_slots};
