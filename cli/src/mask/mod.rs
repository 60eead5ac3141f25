//! Keeps secrets out of what the supervisor reports.
