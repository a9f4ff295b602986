/* Passing over the batches that cannot hold a match. See twin/search.py. */
#include "kernel.h"

typedef struct {
    long long since, until;
    Py_buffer key, needle; /* key.obj is NULL for any key */
} Wanted;

typedef uint8_t Lanes __attribute__((vector_size(16)));
enum { MAX_NEAR_MISSES = 64 };

static inline Lanes lanes_equal(const uint8_t *p, uint8_t byte) {
    Lanes lanes;
    memcpy(&lanes, p, sizeof lanes);
    return (Lanes)(lanes == byte);
}

/* Tries 32 places at once by the needle's first, middle and last byte. Where those three are too common, memmem()
 * takes over, which is slower on most data but linear on all. */
static bool contains(const uint8_t *p, const uint8_t *end, const Py_buffer *wanted) {
    const uint8_t *needle = wanted->buf, *start = p;
    Py_ssize_t size = wanted->len, middle = size / 2, last = size - 1, misses = 0;
    if (size == 0) return true;
    const uint8_t a = needle[0], b = needle[middle], c = needle[last];
    for (; end - p >= size + 31; p += 32) {
        Lanes low = lanes_equal(p, a) & lanes_equal(p + middle, b) & lanes_equal(p + last, c);
        Lanes high = lanes_equal(p + 16, a) & lanes_equal(p + 16 + middle, b) & lanes_equal(p + 16 + last, c);
        Lanes either = low | high;
        uint64_t hits[2];
        memcpy(hits, &either, sizeof hits);
        if (!(hits[0] | hits[1])) continue;
        if (misses > MAX_NEAR_MISSES + (p - start) / (16 + size)) break;
        for (int i = 0; i < 32; i++)
            if (p[i] == a && p[i + last] == c && (misses++, !memcmp(p + i, needle, size))) return true;
    }
    return end - p >= size && memmem(p, end - p, needle, size);
}

static bool records_may_match(const uint8_t *p, const uint8_t *end, const Batch *b, const Wanted *w) {
    if (!contains(p, end, &w->needle)) return false;
    Record r;
    for (int32_t i = 0; i < b->record_count; i++, p = r.end) {
        if (!read_record(p, end, &r)) return true;
        int64_t time = record_timestamp(b, &r);
        if (time < w->since || time > w->until) continue;
        if (!w->key.obj || (r.key.size == w->key.len && !memcmp(r.key.data, w->key.buf, r.key.size))) return true;
    }
    return p < end;
}

static bool may_match(const uint8_t *p, const Batch *b, const Py_buffer *body, const Wanted *w) {
    const uint8_t *end = p + b->size;
    bool compressed = b->attributes & CODEC_MASK;
    if (b->magic < 2)
        return compressed || (b->max_timestamp <= w->until && contains(p, end, &w->needle) && contains(p, end, &w->key));
    if (compressed) return records_may_match(body->buf, (const uint8_t *)body->buf + body->len, b, w);
    return records_may_match(p + HEADER_SIZE, end, b, w);
}

PyObject *py_next_candidate(PyObject *self, PyObject *args) {
    Py_buffer data, body;
    Wanted w;
    if (!PyArg_ParseTuple(args, "y*z*LLz*y*", &data, &body, &w.since, &w.until, &w.key, &w.needle)) return NULL;
    const uint8_t *start = data.buf, *end = start + data.len, *p = start;
    bool needs_body = false;
    Py_BEGIN_ALLOW_THREADS
    for (Batch b; read_batch(p, end, &b); p += b.size) {
        if (b.attributes & CONTROL || b.max_timestamp < w.since) continue;
        needs_body = b.magic >= 2 && b.attributes & CODEC_MASK && (p > start || !body.obj);
        if (needs_body || may_match(p, &b, &body, &w)) break;
    }
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&data), PyBuffer_Release(&body), PyBuffer_Release(&w.key), PyBuffer_Release(&w.needle);
    return Py_BuildValue("nO", (Py_ssize_t)(p - start), needs_body ? Py_True : Py_False);
}

PyObject *py_plain_records(PyObject *self, PyObject *args) {
    Py_buffer data;
    Wanted w;
    if (!PyArg_ParseTuple(args, "y*LLz*y*", &data, &w.since, &w.until, &w.key, &w.needle)) return NULL;
    const uint8_t *start = data.buf, *end = start + data.len, *p = start;
    PyObject *records = PyList_New(0);
    for (Batch b, last = {0}; records && read_batch(p, end, &b); last = b, p += b.size) {
        if (b.magic != 2 || b.attributes & (CODEC_MASK | TRANSACTIONAL | CONTROL) || b.last_offset < b.base_offset) break;
        bool is_alike = b.attributes == last.attributes && b.leader_epoch == last.leader_epoch;
        if (p > start && (!is_alike || b.base_offset <= last.last_offset)) break;
        const uint8_t *body = p + HEADER_SIZE, *at = body;
        if (end_of_records(p, body, p + b.size) != p + b.size) break;
        if (b.max_timestamp < w.since || !may_match(p, &b, NULL, &w)) break;
        for (Record r; records && read_record(at, p + b.size, &r); at = r.end) {
            int64_t offset = wrap_add(b.base_offset, r.offset_delta);
            if (!append_record(records, &r, offset, record_timestamp(&b, &r), at - body, r.end - at)) Py_CLEAR(records);
        }
    }
    PyBuffer_Release(&data), PyBuffer_Release(&w.key), PyBuffer_Release(&w.needle);
    return Py_BuildValue("nN", (Py_ssize_t)(p - start), records);
}
