//! How a child process ended, in words.

/// `None` if neither its exit status nor a signal is known.
pub fn how_it_ended(code: Option<i32>, signal: Option<i32>) -> Option<String> {
    Some(match (code, signal) {
        (Some(code), _) => format!("exited with status {code}"),
        (None, Some(9)) => "was killed by signal 9, perhaps for lack of memory".to_owned(),
        (None, signal) => format!("was killed by signal {}", signal?),
    })
}
