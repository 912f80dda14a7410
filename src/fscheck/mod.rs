//! fscheck
