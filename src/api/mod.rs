pub mod duration;
pub mod policy;
pub mod quantity;
