//! What Sparkwarden knows of Spark and its pods. Pure: no client and no clock.

pub mod end;
mod exit_code;
pub mod harmless;
pub mod identity;
mod launcher;
pub mod pod;
pub mod properties;
pub mod role;
pub mod size;
pub mod sizing;
mod waiting;
mod wire;
