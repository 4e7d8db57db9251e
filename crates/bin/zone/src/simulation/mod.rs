//! Whole groups in one process, under a seeded schedule and a stepped clock.

mod faults;
mod files;
mod updates;
mod world;
