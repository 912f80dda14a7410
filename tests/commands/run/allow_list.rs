//! What a checkpoint survives.
