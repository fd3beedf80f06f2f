//! Talking to the cluster through the user's own `kubectl`, which knows every way of signing in.

use std::io::{self, Write};
use std::process::{Command, Stdio};

use anyhow::{Result, bail};
use serde_json::Value;
use syrinx_sweep::Problem;

use super::objects::list;

pub struct Kubectl {
    /// The context and the namespace.
    flags: Vec<String>,
}

impl Kubectl {
    /// Settles both now, so that switching contexts in another terminal does not redirect a sweep that is followed.
    pub fn new(context: Option<&str>, namespace: Option<&str>) -> Result<Self> {
        let flags = |context: Option<&str>, namespace: Option<&str>| {
            let named = [("context", context), ("namespace", namespace)].into_iter();
            named.filter_map(|(flag, value)| Some(format!("--{flag}={}", value?))).collect()
        };
        let given = Self { flags: flags(context, namespace) };
        let config = match given.run(&["config", "view", "--minify", "--output=json"], None) {
            Ok(config) => serde_json::from_str(&config)?,
            Err(error) if error.is::<Problem>() => return Err(error),
            // Inside a pod, kubectl works with no context at all.
            Err(_) if context.is_none() && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() => Value::Null,
            Err(error) => {
                let help = "`kubectl config get-contexts` lists the clusters, and `--context` chooses one";
                return Err(Problem::new(format!("no cluster is chosen: {error}"), help).into());
            }
        };
        let current = &config["contexts"][0];
        Ok(Self { flags: flags(current["name"].as_str(), namespace.or(current["context"]["namespace"].as_str())) })
    }

    /// The start of a command for the user to type.
    pub fn typed(&self) -> String {
        let quote = |flag: &String| {
            let (name, value) = flag.split_once('=').unwrap_or_default();
            format!(" {name} {}", shlex::try_quote(value).unwrap_or_default())
        };
        format!("kubectl{}", self.flags.iter().map(quote).collect::<String>())
    }

    pub(super) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("kubectl");
        command.args(&self.flags).args(arguments).stdin(Stdio::null()).stdout(Stdio::piped());
        command
    }

    /// What it printed; or as the error, its own complaint.
    pub(super) fn run(&self, arguments: &[&str], input: Option<&Value>) -> Result<String> {
        tracing::debug!("kubectl {}", arguments.join(" "));
        let mut child = match self.command(arguments).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let help = "install it; `--dry-run` prints the objects without it";
                return Err(Problem::new("`--on kubernetes` needs `kubectl`, which is not on the PATH", help).into());
            }
            child => child?,
        };
        let (stdin, input) = (child.stdin.take(), input.map(Value::to_string).unwrap_or_default());
        // If it ends without reading, its complaint says why.
        std::thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(input.as_bytes())));
        let output = child.wait_with_output()?;
        if !output.status.success() {
            let complaint = String::from_utf8_lossy(&output.stderr);
            // Before its verdict, it logs each failed request.
            let is_log = |line: &&str| line.starts_with('E') && line.contains(".go:");
            bail!("kubectl: {}", complaint.lines().filter(|it| !is_log(it)).collect::<Vec<_>>().join("\n").trim());
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Those that exist.
    pub(super) fn get(&self, what: &[&str]) -> Result<Vec<Value>> {
        let flags = ["--ignore-not-found", "--output=json", "--request-timeout=60s"];
        let printed = self.run(&[&["get"], what, &flags].concat(), None)?;
        let mut found: Value =
            if printed.trim().is_empty() { list(Vec::new()) } else { serde_json::from_str(&printed)? };
        Ok(found["items"].as_array_mut().map(std::mem::take).unwrap_or_else(|| vec![found]))
    }

    /// On the server's side, since otherwise each object is kept whole in an annotation, which holds only 256 KiB.
    pub(super) fn apply(&self, objects: Vec<Value>, flags: &[&str]) -> Result<()> {
        let apply = ["apply", "--server-side", "--force-conflicts", "--field-manager=syrinx", "--filename=-"];
        self.run(&[&apply, flags].concat(), Some(&list(objects))).map(drop)
    }

    /// Each is `kind/name`. With `wait`, it returns when their pods have ended.
    pub(super) fn delete(&self, names: &[String], wait: bool) -> Result<()> {
        if !names.is_empty() {
            let mut arguments = vec!["delete", "--ignore-not-found", "--cascade=foreground"];
            arguments.push(if wait { "--timeout=10m" } else { "--wait=false" });
            arguments.extend(names.iter().map(String::as_str));
            self.run(&arguments, None)?;
        }
        Ok(())
    }
}

pub(super) fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub(super) fn is_being_deleted(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// The condition of this type, such as `Complete`, if it holds.
pub(super) fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    object["status"]["conditions"].as_array()?.iter().find(|it| it["type"] == kind && it["status"] == "True")
}
