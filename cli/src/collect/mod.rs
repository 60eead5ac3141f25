//! Hands in a run's artifacts and its diff.
