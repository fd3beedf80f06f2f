//! What the command lines of `syrinx` and `syrinx-analysis` share.

use clap::{Command, Parser};
use clap_complete::Shell;

/// With the commit.
pub const VERSION: &str = env!("SYRINX_VERSION");

/// Parses the arguments. Each subcommand's help ends with those lines of `examples` that use it.
pub fn parse<Cli: Parser>(examples: &str) -> Cli {
    let mut command = Cli::command().mut_subcommands(|subcommand| {
        let uses = |line: &&str| line.split_whitespace().nth(1) == Some(subcommand.get_name());
        let lines: String = examples.lines().filter(uses).map(|line| format!("\n  {}", line.trim())).collect();
        if lines.is_empty() { subcommand } else { subcommand.after_help(format!("Examples:{lines}")) }
    });
    Cli::from_arg_matches_mut(&mut command.get_matches_mut()).unwrap_or_else(|error| error.format(&mut command).exit())
}

pub fn completions(shell: Shell, name: &'static str, program: Command) -> String {
    // The generator would offer hidden subcommands too.
    let shown = program.get_subcommands().filter(|it| !it.is_hide_set()).cloned();
    let mut program = Command::new(name).version(VERSION).args(program.get_arguments().cloned()).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut program, name, &mut script);
    // In some places the generator for Bash takes a hyphen in the program's name for the start of a subcommand.
    String::from_utf8_lossy(&script).replace(&name.replace('-', "__subcmd__"), &name.replace('-', "__"))
}
