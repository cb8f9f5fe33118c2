//! Prints objects as a Helm template. What the user wrote stays text.

use serde_json::Value;

use crate::error::Error;
use crate::manifests::object::document;

/// Stands for the release's namespace until the objects are printed.
pub(super) const NAMESPACE: &str = "evenkeel-release-namespace";

/// Holds only where Helm itself installs. Whoever applies the output of `helm template` would run
/// the hooks at the wrong time.
pub(super) const HAS_CLUSTER: &str = r#"lookup "v1" "Namespace" "" "kube-system""#;

/// How the keys start that stand for slots. They sort last, so only a slot for items starts an item.
const SLOT: &str = "zz-evenkeel-slot-";

/// The members of a map that Helm fills in. Each has a pipeline in Helm's template language.
enum Slot {
    Scalar {
        key: &'static str,
        pipeline: String,
    },
    /// It is left out if it is empty.
    Nested {
        key: &'static str,
        pipeline: String,
    },
    /// All the items of another list.
    Items {
        pipeline: String,
    },
    /// All the members of another map.
    Members {
        pipeline: String,
    },
}

/// The slots that have been put into objects.
#[derive(Default)]
pub(super) struct Slots(Vec<Slot>);

impl Slots {
    /// Has Helm set `key` in `map` to a number or a quoted string.
    pub fn scalar(&mut self, map: &mut Value, key: &'static str, pipeline: &str) {
        take(map, key);
        self.add(map, Slot::Scalar { key, pipeline: pipeline.into() });
    }

    /// Has Helm set `key` in `map` to a map or a list.
    pub fn nested(&mut self, map: &mut Value, key: &'static str, pipeline: &str) {
        take(map, key);
        self.add(map, Slot::Nested { key, pipeline: pipeline.into() });
    }

    /// Has Helm add to the labels or annotations in `map`. Those that are there stay, since a
    /// selector or a hook may rely on them.
    pub fn members(&mut self, map: &mut Value, pipeline: &str) {
        let keys = map.as_object().into_iter().flat_map(|members| members.keys());
        let kept = keys.filter(|key| !key.starts_with(SLOT));
        let kept = String::from_iter(kept.map(|key| format!(" {}", Value::from(key.as_str()))));
        self.add(map, Slot::Members { pipeline: format!("omit {pipeline}{kept}") });
    }

    /// Has Helm add items at the end of `list`.
    pub fn items(&mut self, list: &mut Vec<Value>, pipeline: &str) {
        let mut item = Value::Null;
        self.add(&mut item, Slot::Items { pipeline: pipeline.into() });
        list.push(item);
    }

    /// `objects` as the text of a template.
    pub fn print(&self, objects: &[Value]) -> Result<String, Error> {
        let mut text = String::new();
        for object in objects {
            for line in document(object)?.split_terminator('\n') {
                let indent = line.len() - line.trim_start().len();
                match self.on(line) {
                    Some(slot) => text += &slot.print(indent),
                    None => text += &with_namespace(&line.replace("{{", "{{`{{`}}")),
                }
                text.push('\n');
            }
        }
        Ok(text)
    }

    fn add(&mut self, map: &mut Value, slot: Slot) {
        if map.is_object() || map.is_null() {
            map[format!("{SLOT}{}", self.0.len())] = 0.into();
            self.0.push(slot);
        }
    }

    fn on(&self, line: &str) -> Option<&Slot> {
        let index =
            line.trim_start().trim_start_matches("- ").strip_prefix(SLOT)?.strip_suffix(": 0")?;
        self.0.get(index.parse::<usize>().ok()?)
    }
}

impl Slot {
    fn print(&self, indent: usize) -> String {
        let yaml = |indent: usize| format!("{{{{- toYaml . | nindent {indent} }}}}");
        let with = |pipeline: &str| format!("{{{{- with {pipeline} }}}}");
        let end = "{{- end }}".to_owned();
        let lines = match self {
            Self::Scalar { key, pipeline } => vec![format!("{key}: {{{{ {pipeline} }}}}")],
            Self::Nested { key, pipeline } => {
                vec![with(pipeline), format!("{key}: {}", yaml(indent + 2)), end]
            }
            Self::Items { pipeline } | Self::Members { pipeline } => {
                vec![with(pipeline), yaml(indent), end]
            }
        };
        Vec::from_iter(lines.iter().map(|line| " ".repeat(indent) + line)).join("\n")
    }
}

/// Holds where the cluster has the CRD with this `name`.
pub(super) fn crd_exists(name: &Value) -> String {
    format!(r#"lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" {name}"#)
}

/// Takes `key` out of a map.
pub(super) fn take(map: &mut Value, key: &str) -> Option<Value> {
    map.as_object_mut()?.remove(key)
}

/// By itself it needs quotes, since a namespace can be called `123` or `no`.
fn with_namespace(line: &str) -> String {
    let line = match line.strip_suffix(NAMESPACE) {
        Some(start) if start.ends_with(": ") || start.ends_with("- ") => {
            format!("{start}{{{{ .Release.Namespace | quote }}}}")
        }
        _ => line.to_owned(),
    };
    line.replace(NAMESPACE, "{{ .Release.Namespace }}")
}
