//! An ELF file, and all in it but its debugging information entries.

pub mod cfi;
pub mod debug_files;
pub mod file;
pub mod mapping_symbols;
pub mod sections;
pub mod symbols;
pub mod tls;
