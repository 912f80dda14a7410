//! What the commands make of sweeps, successes and the faults in instructions.
