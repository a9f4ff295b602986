#include "kernel.h"

PyMethodDef produce_methods[] = {{NULL, NULL, 0, NULL}};
