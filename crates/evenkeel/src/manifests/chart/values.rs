//! The chart's values: their defaults, and the places that they fill.

use serde_json::{Value, json};

use super::template::{Slots, take};
use crate::error::{Error, require};
use crate::manifests::chart_value::ChartValue;
use crate::manifests::object::unprintable;
use crate::release::role;

/// The fields of the pod's spec that are values of the same name, and whether each is a list.
const POD_FIELDS: [(&str, bool); 5] = [
    ("affinity", false),
    ("imagePullSecrets", true),
    ("nodeSelector", false),
    ("tolerations", true),
    ("topologySpreadConstraints", true),
];

/// What Helm checks the values against, so that a misspelt one is refused and not ignored.
pub(super) fn schema(deployment: &mut Value, own: &[ChartValue]) -> Result<String, Error> {
    let mut schema: Value =
        serde_json::from_str(include_str!("values.schema.json")).map_err(unprintable)?;
    // The API server would refuse the Deployment, and Helm would leave the webhooks with no pod.
    let name = deployment["metadata"]["name"].clone();
    let container = container(&mut deployment["spec"]["template"]["spec"], &name)?;
    let variables = container["env"].as_array().into_iter().flatten();
    let mut taken = Vec::from_iter(variables.map(|variable| variable["name"].clone()));
    taken.push(role::VARIABLE.into());
    schema["properties"]["extraEnv"]["items"]["properties"]["name"]["not"] = json!({"enum": taken});
    for ChartValue { name, schema: its_own, .. } in own {
        require(schema["properties"][name].is_null(), || {
            format!("every chart has the value {name}: give yours another name")
        })?;
        schema["properties"][name] = its_own.clone();
        schema["required"].as_array_mut().into_iter().for_each(|all| all.push(name.clone().into()));
    }
    Ok(format!("{schema:#}\n"))
}

/// The defaults: what `deployment` has, and those of the author's `own` values.
pub(super) fn defaults(deployment: &mut Value, own: &[ChartValue]) -> Result<Value, Error> {
    let mut values = json!({
        "replicaCount": deployment["spec"]["replicas"],
        "commonLabels": {},
        "commonAnnotations": {},
        "podLabels": {},
        "podAnnotations": {},
        "extraEnv": [],
    });
    own.iter().for_each(|value| values[&value.name] = value.default.clone());
    let name = deployment["metadata"]["name"].clone();
    let pod = &mut deployment["spec"]["template"]["spec"];
    for (field, is_list) in POD_FIELDS {
        let empty = if is_list { json!([]) } else { json!({}) };
        values[field] = pod.get(field).cloned().unwrap_or(empty);
    }
    values["priorityClassName"] = pod["priorityClassName"].as_str().unwrap_or_default().into();
    let container = container(pod, &name)?;
    let (repository, tag) = split_image(container["image"].as_str().unwrap_or_default());
    let pull_policy = container["imagePullPolicy"].as_str().unwrap_or_default();
    values["image"] = json!({"repository": repository, "tag": tag, "pullPolicy": pull_policy});
    values["resources"] = container.get("resources").cloned().unwrap_or(json!({}));
    Ok(values)
}

/// Has the values fill in the labels and annotations of `object`.
pub(super) fn fill_metadata(slots: &mut Slots, object: &mut Value) {
    let metadata = &mut object["metadata"];
    if metadata["labels"].is_object() || metadata["labels"].is_null() {
        metadata["labels"]["app.kubernetes.io/managed-by"] = "Helm".into();
    }
    slots.members(&mut metadata["labels"], &map("commonLabels"));
    slots.members(&mut metadata["annotations"], &map("commonAnnotations"));
}

/// Has the values fill in the pod template of a `workload`, whose container is called `name`.
pub(super) fn fill_pod(
    slots: &mut Slots,
    workload: &mut Value,
    name: &str,
    own: &[ChartValue],
) -> Result<(), Error> {
    let is_job = workload["kind"] == "Job";
    let template = &mut workload["spec"]["template"];
    let metadata = &mut template["metadata"];
    let labels = format!("(merge dict {} {})", map("podLabels"), map("commonLabels"));
    slots.members(&mut metadata["labels"], &labels);
    slots.members(&mut metadata["annotations"], &map("podAnnotations"));
    let pod = &mut template["spec"];
    for (field, _) in POD_FIELDS {
        // What keeps the replicas apart could leave a Job no node to run on.
        match field {
            "affinity" if is_job => {
                slots.nested(pod, field, &format!(r#"pick {} "nodeAffinity""#, map(field)))
            }
            "topologySpreadConstraints" if is_job => drop(take(pod, field)),
            _ => slots.nested(pod, field, &format!(".Values.{field}")),
        }
    }
    slots.nested(pod, "priorityClassName", ".Values.priorityClassName");
    let container = container(pod, &name.into())?;
    let image = r#"print .Values.image.repository ":" .Values.image.tag | quote"#;
    slots.scalar(container, "image", image);
    slots.nested(container, "imagePullPolicy", ".Values.image.pullPolicy");
    slots.nested(container, "resources", ".Values.resources");
    if let Some(variables) = container["env"].as_array_mut() {
        fill_variables(slots, variables, own);
    }
    Ok(())
}

fn fill_variables(slots: &mut Slots, variables: &mut Vec<Value>, own: &[ChartValue]) {
    for variable in &mut *variables {
        let sets_it =
            |it: &&ChartValue| it.variable.as_ref().is_some_and(|it| variable["name"] == *it);
        if let Some(ChartValue { name, default, .. }) = own.iter().find(sets_it) {
            // Helm would print a large number with an exponent, and the kubelet would expand `$(NAME)`.
            let as_text = if default.is_string() { "toString" } else { "toJson" };
            let pipeline = format!(r#"{as_text} .Values.{name} | replace "$" "$$" | quote"#);
            slots.scalar(variable, "value", &pipeline);
        }
    }
    slots.items(variables, ".Values.extraEnv");
}

/// The operator's container in the spec of its `pod`.
pub(super) fn container<'a>(pod: &'a mut Value, name: &Value) -> Result<&'a mut Value, Error> {
    let mut containers = pod["containers"].as_array_mut().into_iter().flatten();
    containers.find(|container| container["name"] == *name).ok_or_else(|| {
        Error::Declaration(format!("a chart needs the container {name}: keep it in edit_pod"))
    })
}

/// A value that is a map, also when the user has left it blank.
fn map(value: &str) -> String {
    format!("(default dict .Values.{value})")
}

/// A digest stays with the tag, so that a new tag never runs the old image.
fn split_image(image: &str) -> (&str, &str) {
    let name = image.rfind('/').unwrap_or(0);
    match image[name..].find(':') {
        Some(colon) => (&image[..name + colon], &image[name + colon + 1..]),
        None => (image, "latest"),
    }
}

#[test]
fn an_image_is_split_at_its_tag_and_not_at_its_registrys_port() {
    assert_eq!(split_image("host:5000/a/b:1.10"), ("host:5000/a/b", "1.10"));
    assert_eq!(split_image("host:5000/b"), ("host:5000/b", "latest"));
    assert_eq!(split_image("b:1@sha256:00"), ("b", "1@sha256:00"));
}
