//! What a site picks, before the fault model acts on it.

use crate::fault::Fault;

pub struct Pick<V> {
    pub value: V,
    pub before: Vec<u8>,
    /// The bits that the model may touch.
    pub allowed: Vec<u32>,
    pub fault: Fault,
}
