//! Sweeps with the native engine, on programs whose answers are known.
