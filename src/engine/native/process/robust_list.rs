//! The robust mutexes that a thread holds, which the kernel reads and releases as it ends.

use crate::{
    sys::call,
    tracer::{Memory, Tid},
};

/// Whether the list that this thread has registered names a mutex in `memory`. True if that cannot be told.
pub fn holds_robust_mutex(tid: Tid, memory: &Memory) -> bool {
    let mut answers = [(1, vec![0; 8]), (2, vec![0; 8])];
    let result = call::make(libc::SYS_get_robust_list, [tid.0 as u64, 0, 0, 0, 0, 0], &mut answers);
    let head = answers[0].1.first_chunk().map_or(0, |word| u64::from_ne_bytes(*word));
    let is_empty = |[first, _, pending]: [u64; 3]| first == head && pending == 0;
    result != 0 || (head != 0 && !memory.words(head).is_ok_and(is_empty))
}
