//! One stream of randomness for each run, whatever the jobs, shards or resumes.

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use sha2::{Digest, Sha256};

/// A generator whose output never changes between versions.
pub type Rng = ChaCha8Rng;

#[derive(Debug, Clone, Copy)]
pub struct Stream([u8; 32]);

impl Stream {
    pub fn new(seed: u64, section: &str, iteration: u64) -> Self {
        let key = Sha256::new().chain_update(seed.to_le_bytes()).chain_update(iteration.to_le_bytes());
        Self(key.chain_update(section).finalize().into())
    }

    /// The run's attempt number `index`, from 0: where in the window it stops, as a fraction below 1, and the
    /// generator for the choices made there. Attempts do not depend on each other.
    pub fn draw(&self, index: u32) -> (f64, Rng) {
        let mut rng = Rng::from_seed(self.0);
        rng.set_stream(index.into());
        (rng.random(), rng)
    }
}

pub fn seeded(seed: u64) -> Rng {
    Rng::seed_from_u64(seed)
}

/// For [`seeded`]. Many JSON readers hold numbers as doubles, so it has 53 bits.
pub fn next_seed(rng: &mut Rng) -> u64 {
    rng.random::<u64>() >> (u64::BITS - f64::MANTISSA_DIGITS)
}

/// A second generator that goes on as this one will.
pub fn duplicate(rng: &Rng) -> Rng {
    Rng::deserialize_state(&rng.serialize_state())
}

/// For a user who gave none: short enough to type, and for any JSON reader or shell to hold.
pub fn random() -> u64 {
    rand::random::<u32>().into()
}
