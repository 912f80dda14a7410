//! Namespaces for a child process.
