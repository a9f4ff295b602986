/* What a CRC cannot vouch for: order, the indexes, and the records inside. See twin/check.py. */
#include "scan.h"

enum { NEIGHBOURS = 2 };

PyObject *position_list(long long *positions, size_t count) {
    PyObject *list = positions ? PyList_New((Py_ssize_t)count) : PyErr_NoMemory();
    for (size_t i = 0; list && i < count; i++) {
        PyObject *position = PyLong_FromLongLong(positions[i]);
        if (!position || PyList_SetItem(list, (Py_ssize_t)i, position) < 0) Py_CLEAR(list);
    }
    free(positions);
    return list;
}

typedef struct {
    long long last_at, before_last_at, last_offset, last_epoch, max_timestamp, owed, resumed, gaps, gap_at, gap_from,
        offset_slot, offset_fault_at, time_slot, time_fault_at;
} Audit;

/* The log position or offset from which the next entry needs a look; never, once they are used up or one was wrong. */
static inline int64_t next_position(const Py_buffer *entries, const Audit *a) {
    if (a->offset_fault_at >= 0 || a->offset_slot < 0 || a->offset_slot >= entries->len / OFFSET_ENTRY) return INT64_MAX;
    return (int32_t)be32((const uint8_t *)entries->buf + a->offset_slot * OFFSET_ENTRY + 4);
}

static inline bool next_time_offset(const Py_buffer *entries, const Audit *a, int64_t base, int64_t *offset) {
    if (a->time_fault_at >= 0 || a->time_slot < 0 || a->time_slot >= entries->len / TIME_ENTRY) return false;
    *offset = wrap_add(base, (int32_t)be32((const uint8_t *)entries->buf + a->time_slot * TIME_ENTRY + 8));
    return true;
}

static inline int64_t audit_offsets(const Py_buffer *entries, Audit *a, int64_t base, int64_t at) {
    int64_t position;
    while ((position = next_position(entries, a)) <= at && position != INT64_MAX) {
        const uint8_t *entry = (const uint8_t *)entries->buf + a->offset_slot * OFFSET_ENTRY;
        bool sound = position < at ? a->resumed
                                   : a->last_at < 0 || (wrap_add(base, (int32_t)be32(entry)) > a->last_offset &&
                                                        (!a->offset_slot || a->resumed ||
                                                         wrap_add(base, (int32_t)be32(entry - OFFSET_ENTRY)) <= a->last_offset));
        if (sound) a->offset_slot++;
        else a->offset_fault_at = at;
    }
    return position;
}

static inline int64_t audit_times(const Py_buffer *entries, Audit *a, int64_t base, int64_t at, const Batch *b) {
    for (int64_t offset; next_time_offset(entries, a, base, &offset);) {
        if (offset > b->last_offset) return offset;
        int64_t timestamp = (int64_t)be64((const uint8_t *)entries->buf + a->time_slot * TIME_ENTRY);
        bool excused = offset == base || (a->resumed && offset < b->base_offset);
        if (timestamp == a->max_timestamp || excused) a->time_slot++;
        else a->time_fault_at = at;
    }
    return INT64_MAX;
}

PyObject *py_audit(PyObject *self, PyObject *args) {
    Py_buffer data, offsets, times;
    long long position, base;
    int verify;
    Audit a;
    if (!PyArg_ParseTuple(args, "y*pLLy*y*(LLLLLLLLLLLLLL)", &data, &verify, &position, &base, &offsets, &times,
                          &a.last_at, &a.before_last_at, &a.last_offset, &a.last_epoch, &a.max_timestamp, &a.owed,
                          &a.resumed, &a.gaps, &a.gap_at, &a.gap_from, &a.offset_slot, &a.offset_fault_at, &a.time_slot,
                          &a.time_fault_at))
        return NULL;
    Scan scan = scan_begin(&data, verify);
    const Sums *s = &scan.sums;
    long long *marks = malloc(((size_t)data.len / SMALLEST_BATCH + 1) * (NEIGHBOURS + 1) * sizeof *marks);
    size_t count = 0;
    Py_BEGIN_ALLOW_THREADS
    int64_t position_due = INT64_MIN, offset_due = INT64_MIN;
    for (Batch b; marks && scan_one(&scan, &b);) {
        int64_t at = wrap_add(position, s->last - scan.start);
        if (a.last_at >= 0) {
            if (a.resumed || b.base_offset <= a.last_offset || b.leader_epoch != a.last_epoch) {
                if (a.before_last_at >= 0) marks[count++] = a.before_last_at;
                marks[count++] = a.last_at, a.owed = NEIGHBOURS;
            }
            bool wrapper = b.magic < 2 && b.attributes & CODEC_MASK;
            if (b.base_offset > a.last_offset && b.base_offset - 1 > a.last_offset && !a.resumed && !wrapper) {
                if (!a.gaps) a.gap_at = at, a.gap_from = a.last_offset + 1;
                a.gaps = wrap_add(a.gaps, 1);
            }
        }
        if (a.owed > 0) marks[count++] = at, a.owed--;
        if (s->max_timestamp > a.max_timestamp) a.max_timestamp = s->max_timestamp;
        if (at >= position_due) position_due = audit_offsets(&offsets, &a, base, at);
        if (b.last_offset >= offset_due) offset_due = audit_times(&times, &a, base, at, &b);
        const uint8_t *audited = s->last;
        if (a.owed <= 0 && at >= 0 && position_due - at > b.size)
            scan_alike(&scan, position_due - at - b.size, offset_due);
        if (s->max_timestamp > a.max_timestamp) a.max_timestamp = s->max_timestamp;
        a.before_last_at = s->last == audited ? a.last_at : wrap_add(position, s->before_last - scan.start);
        a.last_at = wrap_add(position, s->last - scan.start), a.resumed = 0;
        a.last_offset = s->last_offset, a.last_epoch = b.leader_epoch;
    }
    Py_END_ALLOW_THREADS
    PyObject *summary = scan_result(&scan);
    PyBuffer_Release(&data), PyBuffer_Release(&offsets), PyBuffer_Release(&times);
    return Py_BuildValue("NN(LLLLLLLLLLLLLL)", summary, position_list(marks, count), a.last_at, a.before_last_at,
                         a.last_offset, a.last_epoch, a.max_timestamp, a.owed, a.resumed, a.gaps, a.gap_at, a.gap_from,
                         a.offset_slot, a.offset_fault_at, a.time_slot, a.time_fault_at);
}

PyObject *py_rising_entries(PyObject *self, PyObject *args) {
    Py_buffer entries;
    int timed;
    if (!PyArg_ParseTuple(args, "y*p", &entries, &timed)) return NULL;
    const uint8_t *p = entries.buf;
    Py_ssize_t size = timed ? TIME_ENTRY : OFFSET_ENTRY, slot = 0;
    Py_BEGIN_ALLOW_THREADS
    for (int64_t last_key = -1, last_value = -1; slot < entries.len / size; slot++, p += size) {
        int64_t key = timed ? (int64_t)be64(p) : (int32_t)be32(p), value = (int32_t)be32(p + size - 4);
        if (key <= last_key || value < 0 || value < last_value + !timed) break;
        last_key = key, last_value = value;
    }
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&entries);
    return PyLong_FromSsize_t(slot);
}

static bool plainly_whole(const uint8_t *p, const Batch *b) {
    if (b->magic < 2 || b->attributes & (CODEC_MASK | CONTROL)) return false;
    return end_of_records(p, p + HEADER_SIZE, p + b->size) == p + b->size;
}

PyObject *py_bodies_match(PyObject *self, PyObject *args) {
    Py_buffer headers, bodies, mark;
    if (!PyArg_ParseTuple(args, "y*y*y*", &headers, &bodies, &mark)) return NULL;
    const uint8_t *header = headers.buf, *at = bodies.buf, *end = at + bodies.len;
    bool match = true;
    Py_BEGIN_ALLOW_THREADS
    for (Py_ssize_t left = headers.len / HEADER_SIZE; match && left--; header += HEADER_SIZE) {
        match = (at = end_of_records(header, at, end)) != NULL;
        if (match && left && (match = end - at >= mark.len && !memcmp(at, mark.buf, mark.len))) at += mark.len;
    }
    Py_END_ALLOW_THREADS
    match = match && at == end;
    PyBuffer_Release(&headers), PyBuffer_Release(&bodies), PyBuffer_Release(&mark);
    return PyBool_FromLong(match);
}

PyObject *py_doubtful_batches(PyObject *self, PyObject *args) {
    Py_buffer data;
    if (!PyArg_ParseTuple(args, "y*", &data)) return NULL;
    const uint8_t *start = data.buf, *end = start + data.len, *p = start;
    long long *positions = malloc(((size_t)data.len / SMALLEST_BATCH + 1) * sizeof *positions);
    size_t count = 0;
    Py_BEGIN_ALLOW_THREADS
    for (Batch b; positions && read_batch(p, end, &b); p += b.size)
        if (!plainly_whole(p, &b)) positions[count++] = p - start;
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&data);
    return position_list(positions, count);
}
