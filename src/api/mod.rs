pub mod duration;
pub mod quantity;
