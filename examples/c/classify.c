/* classify MODEL TEXT...
 *
 * Prints a line for each text, with its labels or its score. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <textblend.h>

static tb_model *open_file(const char *path, const char **error) {
    tb_model *model = NULL;
    *error = "the file cannot be read";
    FILE *file = fopen(path, "rb");
    if (!file) return NULL;
    const long size = fseek(file, 0, SEEK_END) ? -1 : ftell(file);
    char *bytes = size < 0 ? NULL : malloc((size_t)size + 1);
    rewind(file);
    if (bytes && fread(bytes, 1, (size_t)size, file) == (size_t)size)
        model = tb_open(bytes, (size_t)size, error);
    free(bytes); /* the model does not need them */
    fclose(file);
    return model;
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fprintf(stderr, "Usage: classify MODEL TEXT...\n");
        return 2;
    }
    const char *error;
    tb_model *model = open_file(argv[1], &error);
    if (!model) {
        fprintf(stderr, "Cannot load %s: %s.\n", argv[1], error);
        return 1;
    }
    tb_predictor *predictor = tb_predictor_new(model);
    size_t *labels = calloc(tb_n_labels(model), sizeof *labels);
    if (!predictor || !labels) {
        fprintf(stderr, "There is not enough memory.\n");
        return 1;
    }

    for (int i = 2; i < argc; i++) {
        const char *text = argv[i];
        if (tb_model_task(model) == TB_SCORE) {
            float score;
            tb_predict_proba(predictor, text, strlen(text), &score);
            printf("%.4f", score);
        } else {
            const size_t n = tb_predict(predictor, text, strlen(text), labels, tb_n_labels(model));
            for (size_t k = 0; k < n; k++)
                printf("%s%s", k ? ", " : "", tb_label(model, labels[k], NULL));
        }
        printf("\n");
    }

    free(labels);
    tb_predictor_free(predictor);
    tb_close(model);
    return 0;
}
