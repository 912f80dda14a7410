//! All that is particular to a processor architecture.
