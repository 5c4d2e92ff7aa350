//! The controller. `plan` decides what to do about one run; `shell` feeds it and carries that out.

mod ledger;
pub mod plan;
pub mod shell;
#[cfg(test)]
mod tests;
pub mod view;
