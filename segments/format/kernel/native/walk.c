/* Runs of good batches, and the search for the next one after damage. See twin/walk.py. */
#include "kernel.h"

enum { LEGACY = 1 << 8, COMPRESSED = 1 << 9, PRODUCER = 1 << 10, GAP = 1 << 11, DISORDER = 1 << 12, EPOCHS = 1 << 13 };
enum { CREDIT_PER_BYTE = 8, LONGEST_LEGACY_KEY = 1 << 16 };

static PyObject *py_scan(PyObject *self, PyObject *args) {
    Py_buffer data;
    int verify;
    if (!PyArg_ParseTuple(args, "y*p", &data, &verify)) return NULL;
    const uint8_t *start = data.buf, *end = start + data.len, *p = start, *last = start;
    long long batches = 0, records = 0, first_offset = -1, last_offset = -1;
    long long min_timestamp = -1, max_timestamp = -1, offset_of_max = -1;
    int first_epoch = -1, last_epoch = -1, codecs = 0, traits = 0;
    Py_BEGIN_ALLOW_THREADS
    const uint8_t *verified = verify ? start : end;
    for (Batch b; read_batch(p, end, &b) && b.magic <= 2; last = p, p += b.size) {
        if (p == verified && (verified = verify_some(p, end)) == p) break;
        bool wrapper = b.magic < 2 && b.attributes & CODEC_MASK;
        if (batches++ == 0) {
            first_offset = b.base_offset, first_epoch = b.leader_epoch, min_timestamp = b.max_timestamp;
        } else {
            if (b.base_offset != wrap_add(last_offset, 1))
                traits |= b.base_offset <= last_offset ? DISORDER : wrapper ? 0 : GAP;
            if (b.leader_epoch != last_epoch) traits |= EPOCHS;
        }
        if (b.max_timestamp > max_timestamp) max_timestamp = b.max_timestamp, offset_of_max = b.last_offset;
        if (b.max_timestamp < min_timestamp) min_timestamp = b.max_timestamp;
        last_offset = b.last_offset, last_epoch = b.leader_epoch, records += b.record_count;
        codecs |= 1 << (b.attributes & CODEC_MASK);
        traits |= (b.attributes & (LOG_APPEND_TIME | TRANSACTIONAL | CONTROL | DELETE_HORIZON)) |
                  (b.magic < 2 ? LEGACY : 0) | (b.producer_id >= 0 ? PRODUCER : 0);
    }
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&data);
    return Py_BuildValue("nnLLLLLLLiiii", (Py_ssize_t)(p - start), (Py_ssize_t)(last - start), batches, records,
                         first_offset, last_offset, min_timestamp, max_timestamp, offset_of_max, first_epoch,
                         last_epoch, codecs, traits | (codecs > 1 ? COMPRESSED : 0));
}

static bool plausible(const uint8_t *p, const uint8_t *end, const Batch *b) {
    if (b->magic == 2) {
        int64_t span = (int64_t)(int32_t)be32(p + 23) + 1;
        return b->attributes < 128 && (b->attributes & CODEC_MASK) <= 4 && b->record_count >= 0 &&
               b->record_count <= span && b->max_timestamp >= -1 && b->producer_id >= -1 &&
               (b->record_count == 0 || end - p == HEADER_SIZE || p[HEADER_SIZE] != 0);
    }
    int64_t overhead = header_size(b->magic), key = (int32_t)be32(p + overhead - 8);
    if (p[17] & ~(LOG_APPEND_TIME | 3) || key < -1 || key > LONGEST_LEGACY_KEY) return false;
    if (key < 0) key = 0;
    if (overhead + key > end - p) return overhead + key <= b->size;
    int64_t value = (int32_t)be32(p + overhead + key - 4);
    return value >= -1 && overhead + key + (value < 0 ? 0 : value) == b->size;
}

static PyObject *py_find_batch(PyObject *self, PyObject *args) {
    Py_buffer data;
    Py_ssize_t stop, at = 0;
    long long room, credit;
    if (!PyArg_ParseTuple(args, "y*nLL", &data, &stop, &room, &credit)) return NULL;
    const uint8_t *start = data.buf, *end = start + data.len;
    Py_BEGIN_ALLOW_THREADS
    for (; at < stop; at++) {
        const uint8_t *p = start + at;
        Batch b;
        if (end - p <= MAGIC_AT) {
            at = stop;
            break;
        }
        /* Eight zeros rule out the five lengths that lie within them. */
        if (!be64(p + 8) && at + 4 < stop) {
            at += 4;
            continue;
        }
        if (p[MAGIC_AT] > 2 || (int32_t)be32(p + 8) <= 0 || !read_header(p, end, &b)) continue;
        if (b.size < header_size(b.magic) || b.size > room - at || !plausible(p, end, &b)) continue;
        if (2 * b.size > credit + CREDIT_PER_BYTE * at) continue;
        if (b.size > end - p || crc_matches(p, &b)) break;
        credit -= b.size;
    }
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&data);
    return Py_BuildValue("nL", at, credit + CREDIT_PER_BYTE * at);
}

PyMethodDef walk_methods[] = {
    {"scan", py_scan, METH_VARARGS, NULL},
    {"find_batch", py_find_batch, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
