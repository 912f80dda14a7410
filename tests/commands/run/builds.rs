//! What real builds have: views, debug containers, OpenMP regions and runtimes.
