//! Where in a run a fault falls.

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Moment {
    /// Seconds on the run's clock.
    Time(f64),
    /// Of `injectAt`, from 1.
    Hit(u64),
}

impl Moment {
    /// Orders the moments of one section, which are all of one kind.
    pub fn position(self) -> f64 {
        match self {
            Self::Time(seconds) => seconds,
            Self::Hit(hit) => hit as f64,
        }
    }

    pub fn hit(self) -> Option<u64> {
        if let Self::Hit(hit) = self { Some(hit) } else { None }
    }
}
