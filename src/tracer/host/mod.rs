//! Which of the mechanisms that carolfi rests on work on this host.
//!
//! A sandbox may accept a request and do nothing. So each mechanism is made to act on a small process, once, and
//! counts only if its effect is seen.

mod figures;
mod mechanism;
mod stops;
mod subject;
mod tried;

pub use self::{
    mechanism::Mechanism,
    tried::{Lack, offers, require},
};
