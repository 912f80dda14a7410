//! Reads runs from logs folders and summary logs.
