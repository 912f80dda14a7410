//! The GDB engine on instructions, several faults and sweeps.
