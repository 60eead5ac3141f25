//! Runs in seeded states of silence, for properties of the countdown and of extensions.

use std::time::Duration;

use serde_json::json;

use super::{World, duration, tool_start};
use crate::protocol::{RunId, Timestamp};

impl World {
    /// A live run with any limits, at any point of a silence, and whether its heartbeats go on.
    pub fn in_any_state(seed: u64) -> (Self, RunId, bool) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut limit = || format!("{}s", random.u32(40..900));
        let timeouts = json!({
            "stall": limit(), "tool": limit(), "run": limit(), "heartbeat": limit(), "warning": "20m",
        });
        let mut world = Self::new(&[]);
        let id = world.active(json!({"timeouts": timeouts}));
        if random.bool() {
            world.send(&id, tool_start("a", "Bash"));
        }
        world.pass_beating(&id, &format!("{}ms", random.u32(1..600_000)));
        let is_beating = random.bool();
        if !is_beating {
            world.pass_until(world.now + Duration::from_millis(random.u64(15_000..300_000)));
        }
        (world, id, is_beating)
    }

    /// Lets time pass, with heartbeats if the agent `is_beating`.
    pub fn pass_as_before(&mut self, id: &RunId, is_beating: bool, end: Timestamp) {
        while self.now < end {
            if is_beating {
                self.heartbeat(id);
            }
            self.pass_until(end.min(self.now + duration("10s")));
        }
    }
}
