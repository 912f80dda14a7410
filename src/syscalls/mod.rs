//! What each system call reads, changes and leaves in the kernel.
