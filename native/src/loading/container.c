/* The safetensors container: its header, where each tensor lies, and the checksum. */
#include "loader.h"

enum {
    SIZE_BYTES = 8,
    MAX_HEADER_BYTES = 16000000,
    MIN_ENTRY_BYTES = 32, /* in the header; this bounds the memory that listing them takes */
    NEWEST_VERSION = 2,
};

const char TB_DAMAGED[] = "the file is damaged or incomplete; copy or train it again";
static const char NOT_A_MODEL[] = "it is not a textblend model file";

/* Each tb_type's name in the header, its name in the checksum, and its size. */
static const char *const STORED_TYPES[] = {"I8", "U8", "I16", "U16", "F32", "U64", NULL};
static const char *const TYPE_NAMES[] = {"int8", "uint8", "int16", "uint16", "float32", "uint64"};
static const uint8_t TYPE_SIZES[] = {1, 1, 2, 2, 4, 8};

static const char *const METADATA_KEY[] = {"__metadata__", NULL};

/* The metadata is JSON in a string of the header. */
static tb_reason read_metadata(tb_file *file) {
    const tb_json stored = tb_json_get(file->header, *METADATA_KEY);
    const tb_json string = tb_json_get(stored, "textblend");
    REQUIRE(string, NOT_A_MODEL);
    FOR_ITEMS(item, stored) REQUIRE(is_string(item), TB_DAMAGED);
    char *text = tb_allocate(&file->memory, tb_json_size(string));
    REQUIRE(text, TB_OUT_OF_MEMORY);
    file->text = text;
    file->text_size = tb_json_decode(string, text);
    file->metadata = tb_json_check(text, file->text_size);

    const tb_json version = tb_json_get(file->metadata, "format_version");
    REQUIRE(tb_json_is_integer(version) && *version != '-' && *version != '0', TB_DAMAGED);
    const int64_t number = tb_json_count(version, NEWEST_VERSION);
    REQUIRE(number > 0, "its format is newer than this textblend reads; upgrade textblend");
    file->version = (unsigned)number;
    return NULL;
}

tb_reason tb_read_header(tb_file *file, const uint8_t *bytes, size_t size) {
    REQUIRE(bytes && size, "the file is empty");
    REQUIRE(size >= SIZE_BYTES + 2 && !memcmp(bytes + SIZE_BYTES, "{\"", 2), NOT_A_MODEL);
    const size_t header_size = load32(bytes);
    REQUIRE(header_size >= 2 && !load32(bytes + 4), NOT_A_MODEL);
    REQUIRE(header_size <= MAX_HEADER_BYTES, "its header has more than 16,000,000 bytes");
    REQUIRE(header_size <= size - SIZE_BYTES, TB_DAMAGED);
    file->data = bytes + SIZE_BYTES + header_size;
    file->data_size = size - SIZE_BYTES - header_size;

    char *header = tb_allocate(&file->memory, header_size + 1);
    REQUIRE(header, TB_OUT_OF_MEMORY);
    memcpy(header, bytes + SIZE_BYTES, header_size);
    file->header = tb_json_check(header, header_size);
    REQUIRE(file->header, TB_DAMAGED);
    return read_metadata(file);
}

static size_t size_of(const tb_tensor *tensor) {
    return tensor->n_values * TYPE_SIZES[tensor->type];
}

static tb_reason read_tensor(const tb_file *file, tb_json entry, tb_tensor *tensor) {
    static const char FOREIGN[] = "it has a tensor of a type or shape that no table student has";
    const tb_json type = tb_json_get(entry, "dtype"), shape = tb_json_get(entry, "shape");
    const tb_json offsets = tb_json_get(entry, "data_offsets"), first = tb_json_first(offsets);
    const int64_t start = tb_json_count(first, (int64_t)file->data_size);
    const int64_t end = tb_json_count(tb_json_next(first), (int64_t)file->data_size);
    REQUIRE(tb_json_length(offsets) == 2 && start >= 0 && start <= end, TB_DAMAGED);
    REQUIRE(is_string(type) && is_array(shape), TB_DAMAGED);
    const int choice = tb_json_choice(type, STORED_TYPES);
    REQUIRE(choice >= 0 && start < end && tb_json_length(shape) <= TB_MAX_RANK, FOREIGN);

    const size_t size = (size_t)(end - start);
    *tensor = (tb_tensor){.data = file->data + start, .type = (tb_type)choice, .n_values = 1};
    FOR_ITEMS(item, shape) {
        const int64_t length = tb_json_count(item, (int64_t)(size / size_of(tensor)));
        REQUIRE(length > 0, TB_DAMAGED);
        tensor->shape[tensor->rank++] = (size_t)length;
        tensor->n_values *= (size_t)length;
    }
    return size_of(tensor) == size ? NULL : TB_DAMAGED;
}

static bool lies_before(const void *items, uint32_t a, uint32_t b) {
    const tb_tensor *tensors = items;
    return tensors[a].data < tensors[b].data;
}

static bool is_named_before(const void *items, uint32_t a, uint32_t b) {
    const tb_tensor *tensors = items;
    return strcmp(tensors[a].name, tensors[b].name) < 0;
}

/* The tensors must fill the file without overlap, which also bounds the work of reading them. */
static tb_reason sort_tensors(tb_file *file) {
    uint32_t *order = file->by_name;
    const uint8_t *next = file->data;
    for (uint32_t i = 0; i < file->n_tensors; i++) order[i] = i;
    tb_sort(order, file->n_tensors, file->tensors, lies_before);
    for (size_t i = 0; i < file->n_tensors; i++) {
        REQUIRE(file->tensors[order[i]].data == next, TB_DAMAGED);
        next += size_of(&file->tensors[order[i]]);
    }
    REQUIRE(next == file->data + file->data_size, TB_DAMAGED);
    tb_sort(order, file->n_tensors, file->tensors, is_named_before);
    for (size_t i = 1; i < file->n_tensors; i++)
        REQUIRE(is_named_before(file->tensors, order[i - 1], order[i]), TB_DAMAGED);
    return NULL;
}

tb_reason tb_list_tensors(tb_file *file) {
    size_t n_keys = 0, names_size = 0;
    FOR_KEYS(key, file->header) {
        REQUIRE(tb_json_size(tb_json_next(key)) >= MIN_ENTRY_BYTES, TB_DAMAGED);
        n_keys++;
        names_size += tb_json_size(key);
    }
    char *name = tb_allocate(&file->memory, names_size);
    file->tensors = tb_allocate(&file->memory, n_keys * sizeof *file->tensors);
    file->by_name = tb_allocate(&file->memory, n_keys * sizeof *file->by_name);
    REQUIRE(name && file->tensors && file->by_name, TB_OUT_OF_MEMORY);
    FOR_KEYS(key, file->header) {
        if (tb_json_choice(key, METADATA_KEY) >= 0) continue;
        tb_tensor *tensor = &file->tensors[file->n_tensors++];
        TRY(read_tensor(file, tb_json_next(key), tensor));
        const size_t size = tb_json_decode(key, name);
        REQUIRE(size == strlen(name), TB_DAMAGED);
        tensor->name = name;
        name += size + 1;
    }
    REQUIRE(file->n_tensors + 1 == n_keys, TB_DAMAGED);
    return sort_tensors(file);
}

tb_tensor *tb_find_tensor(const tb_file *file, const char *name) {
    for (size_t low = 0, high = file->n_tensors; low < high;) {
        const size_t middle = low + (high - low) / 2;
        tb_tensor *tensor = &file->tensors[file->by_name[middle]];
        const int order = strcmp(tensor->name, name);
        if (!order) return tensor;
        if (order < 0) low = middle + 1;
        else high = middle;
    }
    return NULL;
}

size_t tb_write_decimal(size_t number, char *out) {
    size_t n_digits = 1;
    for (size_t rest = number / 10; rest; rest /= 10) n_digits++;
    out[n_digits] = 0;
    for (size_t i = n_digits; i--; number /= 10) out[i] = (char)('0' + number % 10);
    return n_digits;
}

static void add_text(tb_sha256 *hash, const char *before, const char *text) {
    tb_sha256_add(hash, before, strlen(before));
    tb_sha256_add(hash, text, strlen(text));
}

void tb_checksum(const tb_file *file, uint8_t *digest) {
    tb_sha256 hash;
    tb_sha256_start(&hash);
    tb_sha256_add(&hash, file->text, file->text_size);
    for (size_t i = 0; i < file->n_tensors; i++) {
        const tb_tensor *tensor = &file->tensors[file->by_name[i]];
        if (!strcmp(tensor->name, "checksum")) continue;
        add_text(&hash, "\n", tensor->name);
        add_text(&hash, " ", TYPE_NAMES[tensor->type]);
        add_text(&hash, " ", "");
        for (size_t axis = 0; axis < tensor->rank; axis++) {
            char digits[TB_DECIMAL_BYTES];
            tb_write_decimal(tensor->shape[axis], digits);
            add_text(&hash, axis ? "," : "", digits);
        }
        add_text(&hash, "\n", "");
        tb_sha256_add(&hash, tensor->data, size_of(tensor));
    }
    tb_sha256_finish(&hash, digest);
}

tb_reason tb_verify(const tb_file *file) {
    const tb_tensor *stored = tb_find_tensor(file, "checksum");
    REQUIRE(stored && size_of(stored) == TB_DIGEST_BYTES, TB_DAMAGED);
    uint8_t digest[TB_DIGEST_BYTES];
    tb_checksum(file, digest);
    return memcmp(digest, stored->data, sizeof digest) ? TB_DAMAGED : NULL;
}
