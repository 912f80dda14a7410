//! What a file that is debugged tells of its architecture, which need not be that of this machine.
