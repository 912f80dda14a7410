//! Faults in instructions, and several faults in a run.
