//! Optimised programs, read at many places by carolfi and by GDB.

use crate::support::dwarf::differential::{C, CPP, FORTRAN, RUST, compare};

#[test]
fn gcc_c_reads_as_in_gdb() {
    assert!(compare("gcc -g -O2", C, 40).in_registers > 40);
}

#[test]
fn clang_cpp_reads_as_in_gdb() {
    assert!(compare("clang++ -g -O2", CPP, 30).in_registers > 10);
}

#[test]
fn fortran_reads_as_in_gdb() {
    assert!(compare("gfortran -g -O2", FORTRAN, 30).in_registers > 10);
}

#[test]
fn rust_reads_as_in_gdb() {
    assert!(compare("rustc -g -O", RUST, 20).in_registers > 5);
}
