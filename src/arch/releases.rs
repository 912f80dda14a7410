//! What a process checks by itself as it enters a function that may release a buffer.

/// Looks the released bytes up among the keys of a table, and makes a system call if one is among them.
///
/// The table is made of words: a version, a count, and so many keys in ascending order, of which the last is
/// `u64::MAX`. The version is odd while the rest is changed. A check that overlaps with a change makes the call.
#[derive(Clone, Copy)]
pub struct ReleaseCheck {
    pub released: Released,
    /// Its address.
    pub table: u64,
    /// The call's number and its first arguments. The address and the length of the bytes follow them.
    pub report: (i64, [u64; 2]),
}

/// The bytes whose former use ends as the function is entered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Released {
    /// The byte below the new frame's canonical frame address, which an earlier frame at that place had too.
    TopOfFrame,
    /// The block that the first argument points to. The function at this address gives its size.
    Block { usable_size: u64 },
    /// The same in musl's allocator, whose table of size classes is at this address.
    BlockOfMusl { size_classes: u64 },
    /// The byte that the first argument points to.
    FirstByte,
}
