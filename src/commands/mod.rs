//! One module for each subcommand.

pub mod artifacts;
pub mod completions;
pub mod corpus;
pub mod doctor;
pub mod experiments;
pub mod forget;
pub mod init;
pub mod libtorch;
pub mod logs;
pub mod one;
pub mod plan;
pub mod run;
pub mod status;
pub mod stop;
pub mod worker;
