//! Tests of collecting.
