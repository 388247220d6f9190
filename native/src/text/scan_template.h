/* A kernel's part in tokenising, compiled once for each kernel.
 *
 * The including file defines TARGET and
 *   byte_classes classify(const uint8_t *text, size_t size, uint8_t *lowered)
 * which reads `size` bytes, at most TB_WINDOW, as if zeros followed, and writes TB_WINDOW, and
 *   const uint8_t *pass_plain(const uint8_t *text, const uint8_t *end)
 * which goes as far as it quickly can without passing a byte for which `is_sign` holds. */

#include "fold_template.h"
#include "split_template.h"

TARGET static const uint8_t *find_sign(const uint8_t *text, const uint8_t *end) {
    for (text = pass_plain(text, end); end - text > 1; text++)
        if (is_sign(text)) return text;
    return end;
}

static const tb_scanner scanner = {find_sign, fold, split};
