//! Judging only some lines.
