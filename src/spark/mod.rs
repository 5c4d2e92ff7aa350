pub mod properties;
pub mod size;
pub mod sizing;
