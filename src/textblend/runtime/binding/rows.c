/* Finding the texts in runs of usual rows of JSON Lines, CSV or plain lines.
 *
 * This is a shortcut, and data/formats is the reader. A scan ends before the first row that is in
 * any way unusual, and the reader takes that one. So a row may be refused for any reason, but one
 * that is taken must give the text that the reader would. */
#include "binding.h"

enum { MAX_DEPTH = 32, WORD = sizeof(uint64_t) };

typedef struct {
    const uint8_t *at, *end; /* the last byte is a line feed, which stops every loop */
    uint8_t *out;            /* where cells are copied to. It never gains on `at`. */
    Span text;               /* of the row; its `bytes` are NULL until it is found */
    size_t n_lines;          /* in the row */

    const uint8_t *keys, *keys_end; /* JSON: the path to the text, with a zero after each key */
    bool is_nested;                 /* there is more than one key */
    uint8_t separator;              /* CSV, like the rest */
    size_t column, width;
    bool takes_line_breaks;
} Scan;

/* UTF-8 */

static inline bool continues(uint8_t byte) { return (byte & 0xC0) == 0x80; }

/* The size of a character outside ASCII, or 0 if it is not valid. */
static inline size_t character_size(const uint8_t *c) {
    if (c[0] < 0xC2 || !continues(c[1])) return 0;
    if (c[0] < 0xE0) return 2;
    const unsigned start = (unsigned)c[0] << 8 | c[1];
    if (!continues(c[2])) return 0;
    if (c[0] < 0xF0) return start >= 0xE0A0 && (start < 0xEDA0 || start > 0xEDBF) ? 3 : 0;
    return continues(c[3]) && start >= 0xF090 && start < 0xF490 ? 4 : 0;
}

/* Whether it has a character that is surely not white space. */
static inline bool is_filled(Span text) {
    for (size_t i = 0; i < text.size; i++) {
        const uint8_t byte = text.bytes[i];
        if (byte > ' ' && byte < 0x80) return true;
        if (byte <= 0xC2 || i + 1 == text.size) continue;
        const unsigned start = (unsigned)byte << 8 | text.bytes[i + 1];
        if (start != 0xE19A && start != 0xE280 && start != 0xE281 && start != 0xE380) return true;
    }
    return false;
}

static inline uint64_t repeated(uint8_t byte) { return UINT64_C(0x0101010101010101) * byte; }

/* Copies up to the first `a`, `b`, control character or invalid byte, and returns that byte. */
TB_INLINE uint8_t copy_until(Scan *scan, uint8_t a, uint8_t b) {
    const uint8_t *at = scan->at, *const end = scan->end;
    uint8_t *out = scan->out;
    for (;;) {
        while (end - at >= WORD) {
            /* Subtracting sets the top bit of a byte that was too small. */
            const uint64_t word = load64(at);
            const uint64_t stops =
                (word | (word - repeated(' ')) | ((word ^ repeated(a)) - repeated(1)) |
                 ((word ^ repeated(b)) - repeated(1))) & repeated(0x80);
            memcpy(out, &word, WORD);
            if (stops) {
                out += lowest_bit(stops) / 8, at += lowest_bit(stops) / 8;
                break;
            }
            out += WORD, at += WORD;
        }
        for (size_t size; *at >= 0x80 && (size = character_size(at)); out += size, at += size) {
            memcpy(out, at, 2);
            memcpy(out + size - 2, at + size - 2, 2);
        }
        if (*at < ' ' || *at >= 0x80 || *at == a || *at == b) break;
        *out++ = *at++;
    }
    scan->at = at, scan->out = out;
    return *at;
}

static inline void copy_byte(Scan *scan) { *scan->out++ = *scan->at++; }

static inline Span copied_since(const Scan *scan, const uint8_t *start) {
    return (Span){start, (size_t)(scan->out - start)};
}

static inline bool take(Scan *scan, uint8_t byte) {
    if (*scan->at != byte) return false;
    scan->at++;
    return true;
}

static inline void skip_spaces(Scan *scan) {
    while (take(scan, ' ')) continue;
}

static inline bool take_line_end(Scan *scan) {
    take(scan, '\r');
    return take(scan, '\n');
}

/* Plain lines */

static bool plain_row(Scan *scan) {
    const uint8_t *start = scan->out;
    while (copy_until(scan, '\n', '\n') == '\t') copy_byte(scan);
    scan->text = copied_since(scan, start);
    return take_line_end(scan);
}

/* JSON Lines */

static inline bool take_hex(Scan *scan, uint32_t *code) {
    *code = 0;
    for (int i = 0; i < 4; i++, scan->at++) {
        const unsigned digit = *scan->at - (unsigned)'0', letter = (*scan->at | 32u) - 'a';
        if (digit > 9 && letter > 5) return false;
        *code = *code << 4 | (digit > 9 ? letter + 10 : digit);
    }
    return true;
}

/* What follows \u. A lone surrogate is refused. */
static bool json_code_point(Scan *scan) {
    uint32_t code, low;
    if (!take_hex(scan, &code)) return false;
    if (code >= 0xD800 && code < 0xE000) {
        if (code >= 0xDC00 || !take(scan, '\\') || !take(scan, 'u') || !take_hex(scan, &low) ||
            low < 0xDC00 || low >= 0xE000)
            return false;
        code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
    }
    static const uint8_t LEADS[] = {0, 0xC0, 0xE0, 0xF0};
    int n_more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *scan->out++ = (uint8_t)(LEADS[n_more] | code >> 6 * n_more);
    while (n_more--) *scan->out++ = (uint8_t)(0x80 | (code >> 6 * n_more & 0x3F));
    return true;
}

TB_INLINE bool json_string(Scan *scan, Span *string) {
    static const uint8_t ESCAPED[256] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                         ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};
    const uint8_t *start = scan->out;
    if (!take(scan, '"')) return false;
    while (copy_until(scan, '"', '\\') == '\\') {
        scan->at++;
        if (ESCAPED[*scan->at]) *scan->out++ = ESCAPED[*scan->at++];
        else if (!take(scan, 'u') || !json_code_point(scan)) return false;
    }
    *string = copied_since(scan, start);
    return take(scan, '"');
}

static inline bool take_digits(Scan *scan) {
    const uint8_t *start = scan->at;
    while (*scan->at >= '0' && *scan->at <= '9') scan->at++;
    return scan->at > start;
}

static bool json_number(Scan *scan) {
    take(scan, '-');
    if (!take(scan, '0') && !take_digits(scan)) return false;
    if (take(scan, '.') && !take_digits(scan)) return false;
    if (!take(scan, 'e') && !take(scan, 'E')) return true;
    if (!take(scan, '+')) take(scan, '-');
    return take_digits(scan);
}

static bool take_word(Scan *scan, const char *word) {
    while (*word && take(scan, (uint8_t)*word)) word++;
    return !*word;
}

static bool json_object(Scan *, const uint8_t *keys, int depth);

/* Checks a value that is not wanted. */
static bool json_value(Scan *scan, int depth) {
    Span unwanted;
    if (depth > MAX_DEPTH) return false;
    switch (*scan->at) {
    case '"': return json_string(scan, &unwanted);
    case 't': return take_word(scan, "true");
    case 'f': return take_word(scan, "false");
    case 'n': return take_word(scan, "null");
    case 'N': return take_word(scan, "NaN"); /* as pandas and Python's json module write */
    case '{': return json_object(scan, NULL, depth);
    case '[': scan->at++; break;
    default: return json_number(scan);
    }
    skip_spaces(scan);
    if (take(scan, ']')) return true;
    do {
        skip_spaces(scan);
        if (!json_value(scan, depth + 1)) return false;
        skip_spaces(scan);
    } while (take(scan, ','));
    return take(scan, ']');
}

/* If `key` is the first of `keys`, the others. */
static inline const uint8_t *keys_after(const uint8_t *keys, Span key) {
    for (size_t i = 0; i < key.size; i++)
        if (!keys[i] || keys[i] != key.bytes[i]) return NULL;
    return keys[key.size] ? NULL : keys + key.size + 1;
}

/* `keys` lead from this object to the text. They are NULL if it lies elsewhere. */
static bool json_object(Scan *scan, const uint8_t *keys, int depth) {
    if (!take(scan, '{')) return false;
    skip_spaces(scan);
    if (take(scan, '}')) return !keys;
    do {
        Span key;
        skip_spaces(scan);
        if (!json_string(scan, &key)) return false;
        skip_spaces(scan);
        if (!take(scan, ':')) return false;
        skip_spaces(scan);
        const uint8_t *rest = keys ? keys_after(keys, key) : NULL;
        if (rest && scan->text.bytes) return false; /* the key comes twice */
        /* A key such as "data.text" may spell a part of the path. */
        if (keys && !rest && scan->is_nested && memchr(key.bytes, '.', key.size)) return false;
        if (!(!rest                    ? json_value(scan, depth + 1)
              : rest == scan->keys_end ? json_string(scan, &scan->text)
                                       : json_object(scan, rest, depth + 1)))
            return false;
        skip_spaces(scan);
    } while (take(scan, ','));
    return take(scan, '}') && (!keys || scan->text.bytes);
}

static bool json_row(Scan *scan) { return json_object(scan, scan->keys, 0) && take_line_end(scan); }

/* CSV and TSV */

/* What shows whether a row of several lines may be the rows between two stray quotes. */
typedef struct {
    size_t n_separators; /* in quoted cells, with no space after them */
    size_t n_filled;     /* at most the number of lines that are not blank */
    bool has_quote;      /* in the first cell that has a line break */
} Likeness;

/* False only where StrayQuotes.are_rows would give None. */
static inline bool may_be_rows(Likeness likeness, size_t width) {
    const size_t most_whole = 1 + likeness.n_separators / (width - 1);
    return !likeness.has_quote && most_whole > 1 && 10 * most_whole >= 9 * likeness.n_filled;
}

static inline bool quoted_cell(Scan *scan, Likeness *likeness) {
    const bool is_on_first_line = scan->n_lines == 1;
    for (bool has_quote = false;;) {
        const uint8_t byte = copy_until(scan, '"', scan->separator);
        if (take(scan, '"')) {
            if (*scan->at != '"') {
                likeness->has_quote |= has_quote && is_on_first_line && scan->n_lines > 1;
                return true;
            }
            has_quote = true;
        } else if (byte == scan->separator) {
            likeness->n_separators += scan->at[1] != ' ';
        } else if (byte == '\n') {
            if (!scan->takes_line_breaks || scan->end - scan->at <= 2) return false;
            scan->n_lines++;
            likeness->n_filled += scan->at[1] > '"' && is_filled((Span){scan->at + 1, 2});
        } else if (byte != '\t' && !(byte == '\r' && scan->at[1] == '\n')) {
            return false;
        }
        copy_byte(scan);
    }
}

/* A quote is plain text only in TSV. In CSV, what is before it may be padding. */
static inline void bare_cell(Scan *scan) {
    const uint8_t allowed = scan->separator == '\t' ? '"' : '\t';
    while (copy_until(scan, '"', scan->separator) == allowed) copy_byte(scan);
}

static bool delimited_row(Scan *scan) {
    Likeness likeness = {0};
    size_t n_cells = 0;
    do {
        const uint8_t *start = scan->out;
        skip_spaces(scan);
        if (!take(scan, '"')) bare_cell(scan);
        else if (!quoted_cell(scan, &likeness)) return false;
        if (n_cells++ == scan->column) scan->text = copied_since(scan, start);
    } while (take(scan, scan->separator));
    if (n_cells != scan->width) return false;
    if (scan->text.size && scan->text.bytes[0] == '\'') return false; /* it may guard a formula */
    if (scan->n_lines > 1 && may_be_rows(likeness, scan->width)) return false;
    return take_line_end(scan);
}

/* The module's functions */

/* Gives the texts of the rows from `start` on, where they end, and how many lines they have. */
TB_INLINE PyObject *scan_rows(Scan *scan, bool (*row)(Scan *), bool leaves_last, PyObject *block,
                              Py_ssize_t start, Py_ssize_t max_rows) {
    const uint8_t *const bytes = (const uint8_t *)PyBytes_AsString(block);
    Py_ssize_t size = PyBytes_Size(block);
    if (start < 0 || start > size || max_rows < 0)
        return PyErr_Format(PyExc_ValueError, "the rows are outside the block");
    while (size > start && bytes[size - 1] != '\n') size--;
    if (max_rows > size - start) max_rows = size - start;
    PyObject *copies = PyBytes_FromStringAndSize(NULL, size - start);
    Span *texts = copies ? PyMem_Malloc((size_t)max_rows * sizeof *texts) : NULL;
    if (!texts) {
        Py_XDECREF(copies);
        return PyErr_NoMemory();
    }
    scan->at = bytes + start, scan->end = bytes + size;
    scan->out = (uint8_t *)PyBytes_AsString(copies);

    struct { size_t n_rows, n_lines; const uint8_t *at; } done = {0, 0, scan->at}, before = done;
    PyThreadState *state = release_gil((size_t)(size - start));
    while (done.n_rows < (size_t)max_rows && scan->at < scan->end) {
        scan->text = (Span){0}, scan->n_lines = 1;
        if (!row(scan) || !is_filled(scan->text)) break;
        before = done;
        texts[done.n_rows++] = scan->text;
        done.n_lines += scan->n_lines, done.at = scan->at;
    }
    restore_gil(state);
    if (leaves_last) done = before;
    PyObject *found = arrow_texts_of(copies, texts, done.n_rows);
    Py_DECREF(copies);
    return Py_BuildValue("Nnn", found, (Py_ssize_t)(done.at - bytes), (Py_ssize_t)done.n_lines);
}

static PyObject *scan_plain(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *block;
    Py_ssize_t start, max_rows;
    if (!PyArg_ParseTuple(args, "Snn", &block, &start, &max_rows)) return NULL;
    return scan_rows(&(Scan){0}, plain_row, false, block, start, max_rows);
}

static PyObject *scan_json(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *block;
    const char *keys;
    Py_ssize_t size, start, max_rows;
    if (!PyArg_ParseTuple(args, "y#Snn", &keys, &size, &block, &start, &max_rows)) return NULL;
    if (!size || keys[size - 1]) return PyErr_Format(PyExc_ValueError, "a zero must end each key");
    Scan scan = {.keys = (const uint8_t *)keys, .keys_end = (const uint8_t *)keys + size,
                 .is_nested = strlen(keys) + 1 < (size_t)size};
    return scan_rows(&scan, json_row, false, block, start, max_rows);
}

/* The last row is left, as it may be one of totals, and the reader judges an odd row by it. */
static PyObject *scan_delimited(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *block;
    char separator;
    int takes_line_breaks;
    Py_ssize_t column, width, start, max_rows;
    if (!PyArg_ParseTuple(args, "cnnpSnn", &separator, &column, &width, &takes_line_breaks, &block,
                          &start, &max_rows))
        return NULL;
    if (!separator || !strchr(",;|\t\x1f", separator))
        return PyErr_Format(PyExc_ValueError, "an unknown separator");
    Scan scan = {.separator = (uint8_t)separator, .column = (size_t)column, .width = (size_t)width,
                 .takes_line_breaks = takes_line_breaks && width > 1};
    return scan_rows(&scan, delimited_row, true, block, start, max_rows);
}

static PyObject *are_filled(PyObject *Py_UNUSED(module), PyObject *texts) {
    Batch batch;
    const bool is_open = batch_open(&batch, texts, NULL, 0);
    bool all = is_open;
    for (size_t i = 0; all && i < batch.n; i++)
        all = is_filled((Span){batch.texts[i].bytes, batch.texts[i].size});
    batch_close(&batch);
    return is_open ? PyBool_FromLong(all) : NULL;
}

PyMethodDef row_functions[] = {
    {"scan_plain", scan_plain, METH_VARARGS, NULL},
    {"scan_json", scan_json, METH_VARARGS, NULL},
    {"scan_delimited", scan_delimited, METH_VARARGS, NULL},
    {"are_filled", are_filled, METH_O, NULL},
    {0},
};
