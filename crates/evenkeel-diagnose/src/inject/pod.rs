//! Puts the sidecar into a pod template.

use evenkeel_core::install::container;
use evenkeel_core::install::container::{BODY_LIMIT, KubeletProbes, PREFIXED_READY_PATH, USER};
use evenkeel_sidecar::{Alias, Config, HOLD_PATH, SELF_LINK};
use serde_json::{Value, json};

use super::draft::{Draft, Refusals, map, maps, push, refusal, remove, set};
use super::mount::Mount;
use super::options::{Options, PORTS};
use super::routing::port_name;
use super::site::{Application, POD, SIDECAR, Site};
use crate::hosting::account_of;
use crate::object::items;

pub(super) const HEALTH_PORT_NAME: &str = "evenkeel-health";

const CONTROL: &str = "evenkeel-control";
const CERTIFICATE: &str = "evenkeel-certificate";
const TOKEN: &str = "evenkeel-token";
pub(super) const VOLUMES: [&str; 3] = [CONTROL, CERTIFICATE, TOKEN];

const CONTROL_FOLDER: &str = "/run/evenkeel/control";
const CERTIFICATE_FOLDER: &str = "/run/evenkeel/certificate";
const TOKEN_FOLDER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// The drain's deadline, and time for its last calls. The application keeps its own grace after.
const DRAIN_SECONDS: u64 = 30;

pub(super) fn add_sidecar(
    options: &Options,
    site: &Site<'_>,
    application: &Application<'_>,
    mount: Option<&Mount>,
    shared: &Config,
    draft: &mut Draft<'_>,
) {
    let (object, old) = (application.object(), application.workload.pod());
    let scheme = if options.plain_http { "http" } else { "https" };
    let aliases = mount.iter().flat_map(|mount| &mount.aliases);
    let config = Config {
        // This always parses.
        upstream: format!("{scheme}://127.0.0.1:{}", application.port).parse().unwrap_or_default(),
        control_dir: Some(CONTROL_FOLDER.into()),
        cert_dir: mount.map(|_| CERTIFICATE_FOLDER.into()),
        aliases: aliases.map(|(name, file)| Alias { name: name.clone(), file }).collect(),
        ..shared.clone()
    };
    let args = [vec!["sidecar".to_owned()], config.to_flags()].concat();
    let in_memory = || json!({"emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}});
    let mut volumes = vec![(CONTROL, CONTROL_FOLDER, in_memory())];
    if mount.is_some() {
        volumes.push((CERTIFICATE, CERTIFICATE_FOLDER, in_memory()));
    }
    if may_lack_token(site, old) {
        volumes.push((TOKEN, TOKEN_FOLDER, token()));
    }

    let mut pod = old.clone();
    let mut sidecar = container(options, old, &args);
    for (name, folder, mut volume) in volumes {
        push(&mut sidecar, "volumeMounts", json!({"name": name, "mountPath": folder}));
        volume["name"] = name.into();
        push(&mut pod, "volumes", volume);
    }
    // Last, so that the sidecars that it may need for its network start before it and outlast it.
    push(&mut pod, "initContainers", sidecar);
    let grace = old["terminationGracePeriodSeconds"].as_u64().unwrap_or(30);
    let grace = grace.saturating_add(DRAIN_SECONDS);
    pod["terminationGracePeriodSeconds"] = grace.into();
    let container = &mut pod["containers"][application.index];
    map(container, "lifecycle")["preStop"] =
        json!({"httpGet": {"path": HOLD_PATH, "port": options.ports.health}});
    move_port_name(options, application, port_name(site), container);
    let mut changes = vec![
        format!(
            "added the sidecar, on ports {} and {}",
            options.ports.webhook, options.ports.health
        ),
        match application.container()["lifecycle"]["preStop"].is_null() {
            true => "added a preStop hook that holds the application until the drain is over",
            false => "its preStop hook now waits for the drain, and not for a fixed time",
        }
        .into(),
        format!("its grace period is now {grace} s"),
    ];
    if let Some(mount) = mount {
        take_over(mount, application, &mut pod);
        changes.push(format!(
            "the volume {} gives way to a certificate that only the sidecar accepts, so serve no \
             other port with it",
            mount.volume
        ));
        changes
            .extend(mount.aliases.iter().map(|(name, file)| format!("finds {file} as {name} too")));
    }
    for what in changes {
        set(draft.change(object, what), "/spec/template", "spec", pod.clone());
    }
}

/// For a second run: only the image can change, since what the first run replaced is gone.
pub(super) fn refresh(
    options: &Options,
    site: &Site<'_>,
    draft: &mut Draft<'_>,
) -> Result<(), Refusals> {
    for application in &site.applications {
        let object = application.object();
        let place = format!("{POD}/initContainers/{}", application.sidecar().unwrap_or(usize::MAX));
        let args = Vec::from_iter(items(&object.at(&place)["args"]).iter().flat_map(Value::as_str));
        let follows = args.iter().any(|arg| arg.starts_with("--follow="));
        let is_known = |target| {
            args.contains(&Config::target_flag(target).as_str())
                || args.contains(&format!("--crd-guard={}", target.name).as_str())
        };
        let port_of = |probe: &str| &object.at(&place)[probe]["httpGet"]["port"];
        // A flag that is left out asks for nothing.
        let differs = (options.keep_issuer && !follows)
            || (options.plain_http && args.iter().any(|arg| arg.starts_with("--upstream=https")))
            || (options.ports.webhook != PORTS.webhook
                && *port_of("readinessProbe") != options.ports.webhook)
            || (options.ports.health != PORTS.health
                && *port_of("livenessProbe") != options.ports.health);
        if differs || !site.targets().iter().all(is_known) {
            let cause = "its Service was injected for other webhooks, workloads or flags: run \
                         inject on the original manifests";
            return Err(refusal(object, &place, cause).into());
        }
        if object.at(&place)["image"] != options.image {
            let value = draft.change(object, "changed the sidecar's image");
            set(value, &place, "image", options.image.clone());
        }
    }
    Ok(())
}

fn container(options: &Options, pod: &Value, args: &[String]) -> Value {
    let Options { image, ports, .. } = options;
    let probes = KubeletProbes {
        webhook_port: ports.webhook.into(),
        ready_path: PREFIXED_READY_PATH,
        health_port: ports.health.into(),
    };
    let mut container = container::hardened(SIDECAR, image, *ports, probes, "10m");
    container::restrict(&mut container["securityContext"]);
    container["restartPolicy"] = "Always".into();
    container["args"] = args.into();
    container["ports"] = json!([{"name": HEALTH_PORT_NAME, "containerPort": ports.health}]);
    // The application starts once this passes, and by then its certificate is written.
    let live = &container["livenessProbe"]["httpGet"];
    container["startupProbe"] =
        json!({"httpGet": live, "periodSeconds": 1, "failureThreshold": 60});
    let drain = [&format!("{CONTROL_FOLDER}/{SELF_LINK}"), "sidecar-drain", CONTROL_FOLDER];
    container["lifecycle"] = json!({"preStop": {"exec": {"command": drain}}});
    // A quota on limits refuses a pod in which one container has none.
    for (resource, limit) in [("cpu", "500m"), ("memory", "256Mi")] {
        let is_limited = |other: &Value| !other["resources"]["limits"][resource].is_null();
        if items(&pod["containers"]).iter().all(is_limited) {
            container["resources"]["limits"][resource] = limit.into();
        }
    }
    if container["resources"]["limits"]["memory"].is_string() {
        // Enough for two objects of the largest size, and it halves what bodies can take.
        push(&mut container, "env", json!({"name": BODY_LIMIT, "value": (8 << 20).to_string()}));
    }
    if !options.openshift && pod["securityContext"]["runAsUser"].as_u64().unwrap_or(0) == 0 {
        container["securityContext"]["runAsUser"] = USER.into();
    }
    container
}

/// The sidecar's port is declared on the application's container, because before Kubernetes 1.33 a
/// Service does not find a name among a sidecar's ports.
fn move_port_name(
    options: &Options,
    application: &Application<'_>,
    name: &str,
    container: &mut Value,
) {
    if application.port_name == Some(name) {
        maps(container, "/ports")
            .filter(|port| port["name"] == name)
            .for_each(|port| remove(port, "", "name"));
        for user in ["livenessProbe", "readinessProbe", "startupProbe", "lifecycle/postStart"] {
            for by in ["httpGet", "tcpSocket"] {
                let action = format!("/{user}/{by}");
                if container.pointer(&action).is_some_and(|action| action["port"] == name) {
                    set(container, &action, "port", application.port);
                }
            }
        }
    }
    push(container, "ports", json!({"name": name, "containerPort": options.ports.webhook}));
}

/// Other containers keep the old volume, if they use it.
fn take_over(mount: &Mount, application: &Application<'_>, pod: &mut Value) {
    let is_old = |each: &Value| each["name"] == *mount.volume;
    maps(&mut pod["containers"][application.index], "/volumeMounts")
        .filter(|each| is_old(each))
        .for_each(|each| each["name"] = CERTIFICATE.into());
    let mut containers = items(&pod["containers"]).iter().chain(items(&pod["initContainers"]));
    let is_used = containers.any(|container| items(&container["volumeMounts"]).iter().any(is_old));
    if let Some(volumes) = pod["volumes"].as_array_mut().filter(|_| !is_used) {
        volumes.retain(|volume| !is_old(volume));
    }
}

fn may_lack_token(site: &Site<'_>, pod: &Value) -> bool {
    const KEY: &str = "automountServiceAccountToken";
    let mut accounts = site.inventory.all("ServiceAccount", site.namespace());
    let account = accounts.find(|account| account.name() == account_of(pod));
    // An account that is not in the input may say anything.
    let by_account = account.map_or(account_of(pod) == "default", |it| it.value[KEY] != false);
    !pod[KEY].as_bool().unwrap_or(by_account)
}

/// What Kubernetes mounts by itself, for the sidecar alone.
fn token() -> Value {
    let namespace = json!({"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}});
    json!({"projected": {"sources": [
        {"serviceAccountToken": {"path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [namespace]}},
    ]}})
}
