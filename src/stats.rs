//! Rates and their intervals.
