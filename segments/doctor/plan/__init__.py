"""From findings to a repair plan. Nothing is written here; `segments.repair` carries a plan out."""
