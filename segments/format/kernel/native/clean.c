#include "kernel.h"

PyMethodDef clean_methods[] = {{NULL, NULL, 0, NULL}};
