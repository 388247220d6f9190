/* textblend: predict with a .tblend model from C, or from any language that can call C.
 *
 * A model never changes once it is open, so threads can share it. Each thread needs its own
 * predictor. Only tb_open and tb_predictor_new allocate memory or can fail. */
#ifndef TEXTBLEND_H
#define TEXTBLEND_H

#include <stdbool.h>
#include <stddef.h>

/* TB_EXPORT is defined only while the shared library is built. */
#if !defined(TB_EXPORT)
#define TB_API
#elif defined(_WIN32)
#define TB_API __declspec(dllexport)
#else
#define TB_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tb_model tb_model;
typedef struct tb_predictor tb_predictor;

/* What a model gives for a text: one label, any number of labels, or a score. */
typedef enum { TB_SINGLE, TB_MULTI, TB_SCORE } tb_task;

/* Checks the bytes of a .tblend file and builds its tables. The bytes are not kept.
 *
 * On failure it returns NULL and, unless `error` is NULL, points `*error` to the reason. That is a
 * constant string, which must not be freed. */
TB_API tb_model *tb_open(const void *bytes, size_t size, const char **error);
/* Frees a model, which may be NULL. Free its predictors first. */
TB_API void tb_close(tb_model *model);

TB_API tb_task tb_model_task(const tb_model *model);
/* A score model has one label, which is the score's name. */
TB_API size_t tb_n_labels(const tb_model *model);
/* A label in UTF-8 with a zero after it, or NULL if there is no such label. It lasts as long as the
 * model. A label may itself hold a zero, so `size`, unless NULL, receives its length in bytes. */
TB_API const char *tb_label(const tb_model *model, size_t index, size_t *size);
/* Whether the labels were integers in training. tb_label then gives their decimal digits. */
TB_API bool tb_labels_are_integers(const tb_model *model);
/* The probability that a label must reach for tb_predict to give it. It is infinite if there is no
 * such label. */
TB_API double tb_threshold(const tb_model *model, size_t index);
/* Whether the model was saved with a rule for withholding a label when it is unsure. */
TB_API bool tb_abstains(const tb_model *model);

/* Working memory for one thread's predictions, or NULL if memory is short. */
TB_API tb_predictor *tb_predictor_new(const tb_model *model);
/* Frees a predictor, which may be NULL. */
TB_API void tb_predictor_free(tb_predictor *predictor);

/* In these calls, `text` is `size` bytes of UTF-8, and needs no zero after it. Bytes that are not
 * UTF-8 are read as U+FFFD, and an encoded surrogate as one unknown character. */

/* Writes tb_n_labels probabilities to `outputs` or, for a score model, the score. */
TB_API void tb_predict_proba(tb_predictor *predictor, const char *text, size_t size,
                             float *outputs);
/* The same for `n_texts` texts, a row of outputs after another. It is quicker with many labels. */
TB_API void tb_predict_proba_many(tb_predictor *predictor, const char *const *texts,
                                  const size_t *sizes, size_t n_texts, float *outputs);
/* Writes the indices of up to `capacity` predicted labels, most probable first, and returns how
 * many it wrote. A single-label model gives one, or none where it abstains. A multi-label model
 * gives those that reach their thresholds. A score model gives none. */
TB_API size_t tb_predict(tb_predictor *predictor, const char *text, size_t size, size_t *labels,
                         size_t capacity);

#ifdef __cplusplus
}
#endif

#endif
