//! The figures of an undisturbed run.

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Measurement {
    /// Its length with the machine's load taken out, as far as the engine can tell.
    pub seconds: f64,
    pub cpu_seconds: f64,
    /// With scripts and the engine's overhead.
    pub wall_seconds: f64,
    pub peak_memory_bytes: u64,
    pub written_bytes: u64,
    /// The most threads alive at once, over all its processes.
    pub threads: u32,
    /// How often it passed `injectAt`, or how many of a sweep's instructions it executed.
    pub hits: Option<u64>,
    /// In a sweep: the seconds from the first of those to its end.
    pub seconds_from_first_hit: Option<f64>,
    /// If it marks windows: the part of its length that lies in them.
    pub seconds_in_window: Option<f64>,
    /// Its CPU time there, which is not stored.
    pub cpu_seconds_in_window: Option<f64>,
}

impl Measurement {
    /// The seconds over which timed faults may fall.
    pub fn time(&self) -> f64 {
        self.seconds_in_window.unwrap_or(self.seconds)
    }

    pub fn describe_time(&self) -> String {
        match self.seconds_in_window {
            Some(seconds) => format!("an undisturbed run spends only {seconds:.3} s in the windows that it marks"),
            None => format!("an undisturbed run ends after {:.3} s", self.seconds),
        }
    }
}
