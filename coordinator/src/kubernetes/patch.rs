//! The user's additions to the pods, for whatever a cluster asks that has no flag.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};
use syrinx_sweep::Problem;

use super::Role;

/// Each is a part of a pod template, with `metadata` and `spec`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Patches {
    all: Map<String, Value>,
    coordinator: Map<String, Value>,
    cpu: Map<String, Value>,
    gpu: Map<String, Value>,
}

impl Patches {
    pub fn read(path: &Path) -> Result<Self, Problem> {
        let problem = |error: &dyn std::fmt::Display| {
            let help = r#"write JSON such as {"all": {"spec": {"imagePullSecrets": [{"name": "registry"}]}}}"#;
            Problem::new(format!("cannot read {}: {error}", path.display()), help)
        };
        let text = std::fs::read_to_string(path).map_err(|it| problem(&it))?;
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|it| problem(&it))
    }

    pub(super) fn apply(&self, role: Role, template: &mut Value) {
        merge(template, &self.all.clone().into());
        match role {
            Role::Coordinator => merge(template, &self.coordinator.clone().into()),
            Role::Cpu => merge(template, &self.cpu.clone().into()),
            Role::Gpu => merge(template, &self.gpu.clone().into()),
            Role::Fetch => {}
        }
    }
}

/// Objects merge, and null removes a key. A list gains the new items, except that those of one `name` merge.
fn merge(base: &mut Value, patch: &Value) {
    match (base, patch) {
        (Value::Object(base), Value::Object(patch)) => {
            for (key, value) in patch {
                if value.is_null() {
                    _ = base.shift_remove(key)
                } else {
                    merge(base.entry(key).or_insert(Value::Null), value)
                }
            }
        }
        (Value::Array(base), Value::Array(patch)) => {
            for item in patch {
                match base.iter_mut().find(|it| item["name"].is_string() && it["name"] == item["name"]) {
                    Some(namesake) => merge(namesake, item),
                    None => base.push(item.clone()),
                }
            }
        }
        (base, patch) => *base = patch.clone(),
    }
}
