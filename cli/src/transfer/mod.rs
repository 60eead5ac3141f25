//! Moves one file to or from the coordinator.
