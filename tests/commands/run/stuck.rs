//! Stuck bits and bursts.
