//! Wrappers, MPI and other process trees.
