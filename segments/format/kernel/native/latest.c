/* The last record of each key. See twin/latest.py.
 * A coordinator writes the same few keys again and again. So the records are folded by key without the GIL, and only
 * each key's last one goes into the dict. */
#include "kernel.h"

enum { MOST_KEYS = 1 << 13, SLOTS = 2 * MOST_KEYS, MOST_PROBES = 32, WORTH_THE_GIL = 16 << 10 };

typedef struct {
    Slice key, value;
    int64_t offset, size, records, bytes;
} Kept;

/* The keys in the order in which they first came. A slot holds an entry's place plus one. */
typedef struct {
    uint16_t slots[SLOTS];
    size_t count;
    Kept entries[MOST_KEYS];
} Folded;

/* Where the folding stands: before a batch, or, with `record` set, inside it. */
typedef struct {
    const uint8_t *batch, *record;
} Place;

static bool looks_plain(const Batch *b) {
    return b->magic == 2 && !(b->attributes & (CODEC_MASK | TRANSACTIONAL | CONTROL));
}

/* Between transactions there are a few plain batches at most, and handing the GIL over would take longer than they. */
static bool is_long(const uint8_t *start, const uint8_t *end) {
    const uint8_t *p = start;
    for (Batch b; p - start < WORTH_THE_GIL && read_batch(p, end, &b) && looks_plain(&b);) p += b.size;
    return p - start >= WORTH_THE_GIL;
}

static bool is_plain(const uint8_t *p, const Batch *b, int64_t first_offset) {
    if (!looks_plain(b) || b->base_offset < first_offset) return false;
    const uint8_t *end = p + b->size;
    int32_t count = 0;
    Record r;
    for (p += HEADER_SIZE; read_record(p, end, &r) && r.key.size >= 0; p = r.end) count++;
    return p == end && count == b->record_count;
}

/* The key's entry, which is empty if the key is new. NULL if there is no room, or too many keys collide. */
static Kept *entry_of(Folded *folded, Slice key) {
    uint32_t slot = crc32c(0, key.data, key.size) * 0x9E3779B1u >> 16;
    for (int probes = 0; probes < MOST_PROBES; probes++, slot++) {
        uint16_t *place = &folded->slots[slot % SLOTS];
        if (!*place) {
            if (folded->count == MOST_KEYS) break;
            folded->entries[folded->count] = (Kept){.key = key};
            *place = ++folded->count;
        }
        Kept *kept = &folded->entries[*place - 1];
        if (kept->key.size == key.size && !memcmp(kept->key.data, key.data, key.size)) return kept;
    }
    return NULL;
}

/* Fold from `at` on. False if `folded` filled up before the plain batches ended. */
static bool fold(Folded *folded, Place *at, const uint8_t *end, int64_t first_offset) {
    memset(folded->slots, 0, sizeof folded->slots);
    folded->count = 0;
    for (Batch b; read_batch(at->batch, end, &b); *at = (Place){at->batch + b.size, NULL}) {
        if (!at->record && !is_plain(at->batch, &b, first_offset)) break;
        if (!at->record) at->record = at->batch + HEADER_SIZE;
        int64_t share = b.record_count > 0 ? b.size / b.record_count : 0;
        for (Record r; read_record(at->record, at->batch + b.size, &r) && r.key.size >= 0; at->record = r.end) {
            Kept *kept = entry_of(folded, r.key);
            if (!kept) return false;
            int64_t offset = wrap_add(b.base_offset, r.offset_delta);
            *kept = (Kept){r.key, r.value, offset, share, kept->records + 1, kept->bytes + share};
        }
    }
    return true;
}

static bool keep(PyObject *table, const Kept *r) {
    PyObject *key = PyBytes_FromStringAndSize((const char *)r->key.data, r->key.size);
    PyObject *before = key ? PyDict_GetItemWithError(table, key) : NULL, *entry = NULL;
    long long records = 0, bytes = 0;
    if (before) {
        PyObject *counted = PyTuple_GetItem(before, 3), *summed = PyTuple_GetItem(before, 4);
        if (counted && summed) records = PyLong_AsLongLong(counted), bytes = PyLong_AsLongLong(summed);
    }
    if (!PyErr_Occurred())
        entry = Py_BuildValue("Ly#LLL", (long long)r->offset, r->value.size < 0 ? NULL : (const char *)r->value.data,
                              (Py_ssize_t)r->value.size, (long long)r->size, (long long)wrap_add(records, r->records),
                              (long long)wrap_add(bytes, r->bytes));
    bool kept = entry && PyDict_SetItem(table, key, entry) == 0;
    Py_XDECREF(key);
    Py_XDECREF(entry);
    return kept;
}

PyObject *py_keep_latest(PyObject *self, PyObject *args) {
    Py_buffer data;
    long long first_offset;
    PyObject *table;
    if (!PyArg_ParseTuple(args, "y*LO!", &data, &first_offset, &PyDict_Type, &table)) return NULL;
    const uint8_t *start = data.buf;
    Place at = {start, NULL};
    Folded *folded = malloc(sizeof *folded);
    bool kept = folded || PyErr_NoMemory();
    for (bool done = false; kept && !done;) {
        PyThreadState *state = is_long(at.batch, start + data.len) ? PyEval_SaveThread() : NULL;
        done = fold(folded, &at, start + data.len, first_offset);
        if (state) PyEval_RestoreThread(state);
        for (size_t i = 0; kept && i < folded->count; i++) kept = keep(table, &folded->entries[i]);
    }
    free(folded);
    PyBuffer_Release(&data);
    return kept ? PyLong_FromSsize_t(at.batch - start) : NULL;
}
