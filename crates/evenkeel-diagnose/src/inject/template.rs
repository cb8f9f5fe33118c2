//! Puts a sidecar into a pod template.

use evenkeel_core::install::container;
use evenkeel_core::install::container::{
    BODY_LIMIT, KubeletProbes, MEMORY_LIMIT, PREFIXED_READY_PATH, TLS_CIPHERS, TLS_MIN_VERSION,
    USER,
};
use evenkeel_sidecar::{Alias, Config, SELF_LINK};
use serde_json::{Value, json};

use super::arguments::{cipher_suites, insists_on_tls13};
use super::client_auth;
use super::draft::{Draft, Refusal, map, maps, push, refusal, remove, set};
use super::hook::{Hook, hold_at_least};
use super::mount::Mount;
use super::options::Options;
use super::ports::used_by;
use super::routing::port_name;
use super::sidecar::Sidecar;
use super::site::{Application, POD, Site};
use crate::hosting::{Workload, account_of};
use crate::object::items;

const CONTROL: &str = "control";
const CERTIFICATE: &str = "certificate";
const CLIENT: &str = "client";
const HOOK: &str = "hook";
const TOKEN: &str = "token";

const CONTROL_FOLDER: &str = "/run/evenkeel/control";
const CERTIFICATE_FOLDER: &str = "/run/evenkeel/certificate";
const TOKEN_FOLDER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// The drain's deadline, and time for its last calls. The application keeps its own grace after.
pub(super) const DRAIN_SECONDS: u64 = 30;

const LIMITS: [(&str, &str); 2] = [("cpu", "500m"), ("memory", "256Mi")];

const GRACE: &str = "terminationGracePeriodSeconds";

/// Kubernetes counts this as safe, and the `restricted` standard allows it.
const LOW_PORTS: &str = "net.ipv4.ip_unprivileged_port_start";

/// The ports and names that `sidecar` needs, and a pod has already.
pub(super) fn clashes(site: &Site<'_>, sidecar: &Sidecar) -> Vec<Refusal> {
    let Sidecar { ordinal, ports, .. } = sidecar;
    let mut ours =
        Vec::from([CONTROL, CERTIFICATE, CLIENT, HOOK, TOKEN].map(|it| ordinal.volume(it)));
    ours.extend([ordinal.name(), ordinal.health_port_name()]);
    let mut refusals = Vec::new();
    for application in &site.applications {
        let (workload, mut causes) = (&application.workload, Vec::new());
        for (port, flag) in [(ports.webhook, "--port"), (ports.health, "--health-port")] {
            if used_by(site, workload).contains(&port) {
                causes
                    .push(format!("it uses the port {port}: give the sidecar another with {flag}"));
            } else if port < 1024 && workload.has_host_network() {
                causes
                    .push(format!("on a node's network the port {port} needs root: change {flag}"));
            }
        }
        let pod = workload.pod();
        let containers = items(&pod["containers"]).iter().chain(items(&pod["initContainers"]));
        let other_ports = workload.ports().filter(|port| port["containerPort"] != application.port);
        let named = containers.chain(items(&pod["volumes"])).chain(other_ports);
        for name in named
            .filter_map(|each| each["name"].as_str())
            .filter(|name| ours.iter().any(|it| it == name))
        {
            causes.push(format!("the sidecar needs the name {name}: rename what has it"));
        }
        refusals.extend(causes.into_iter().map(|cause| refusal(workload.object, POD, cause)));
    }
    refusals
}

/// `at` is the application's place among the site's.
pub(super) fn add_sidecar(
    options: &Options,
    site: &Site<'_>,
    application: &Application<'_>,
    sidecar: &Sidecar,
    at: usize,
    draft: &mut Draft<'_>,
) {
    let (mount, client_auth) = (sidecar.mounts.get(at), sidecar.client_auth[at].as_ref());
    let (object, Sidecar { ordinal, ports, .. }) = (application.object(), sidecar);
    let mut pod = draft.current(object, POD).clone();
    // One that cannot be chained has been refused.
    let hook = Hook::of(&pod["containers"][application.index]).unwrap_or(Hook::Absent);
    let hook_folder = format!("/{}", ordinal.volume(HOOK));
    let mut config = config(options, application, sidecar, mount, &hook, &hook_folder);
    config.client_dir = client_auth.map(|_| client_auth::FOLDER.into());

    let in_memory = || json!({"emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}});
    let mut container = container(options, application, sidecar, &config);
    for (is_needed, purpose, folder, mut volume) in [
        (true, CONTROL, CONTROL_FOLDER, in_memory()),
        (mount.is_some(), CERTIFICATE, CERTIFICATE_FOLDER, in_memory()),
        (client_auth.is_some(), CLIENT, client_auth::FOLDER, in_memory()),
        (config.hook_dir.is_some(), HOOK, &hook_folder, json!({"emptyDir": {}})),
        (may_lack_token(site, &pod), TOKEN, TOKEN_FOLDER, token()),
    ] {
        if is_needed {
            volume["name"] = ordinal.volume(purpose).into();
            push(
                &mut container,
                "volumeMounts",
                json!({"name": volume["name"], "mountPath": folder}),
            );
            push(&mut pod, "volumes", volume);
        }
    }
    if let Some(client_auth) = client_auth {
        client_auth.equip(&mut container);
        client_auth.redirect(&mut pod["containers"][application.index], &ordinal.volume(CLIENT));
    }
    // Last, so that the sidecars that it may need for its network start before it and outlast it.
    push(&mut pod, "initContainers", container);

    let container = &mut pod["containers"][application.index];
    map(container, "lifecycle")["preStop"] = hook.after_drain(ports.health, &hook_folder);
    let hook_change = Hook::of(application.container()).unwrap_or(Hook::Absent).change();
    if config.hook_dir.is_some() {
        let mount =
            json!({"name": ordinal.volume(HOOK), "mountPath": hook_folder, "readOnly": true});
        push(container, "volumeMounts", mount);
    }
    move_port_name(application, &port_name(site, sidecar), ports.webhook, container);
    let added = format!("added the sidecar, on ports {} and {}", ports.webhook, ports.health);
    let mut changes = vec![added, hook_change.into()];
    changes.extend(client_auth.map(|it| it.change()));
    if client_auth.is_some_and(|it| it.takes_any_name()) {
        draft.warn(format!(
            "{}: any certificate from the callers' CA is accepted: if the application took only some \
             names, give them with --client-name",
            object.reference()
        ));
    }
    if ports.webhook < 1024 {
        allow_low_port(ports.webhook, &mut pod);
        changes.push(format!("its {LOW_PORTS} lets the sidecar listen on {}", ports.webhook));
    }
    if let Some(mount) = mount {
        take_over(mount, &ordinal.volume(CERTIFICATE), application, &mut pod);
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

/// Keeps the pod's other containers up through the drain, since the application may need them.
pub(super) fn hold_the_rest(workload: &Workload<'_>, health_port: u16, draft: &mut Draft<'_>) {
    for (at, container) in items(&workload.pod()["containers"]).iter().enumerate() {
        let pointer = format!("{POD}/containers/{at}");
        let seconds = match Hook::of(draft.current(workload.object, &pointer)) {
            Ok(Hook::Absent) if container.is_object() => 0,
            Ok(Hook::Sleep(seconds)) => seconds,
            _ => continue,
        };
        let what = format!("its container {} stays up until the drain is over", container["name"]);
        if let Some(container) = draft.change(workload.object, what).pointer_mut(&pointer) {
            map(container, "lifecycle")["preStop"] = hold_at_least(seconds, health_port);
        }
    }
}

/// Makes the grace period `seconds` longer than it is in the input.
pub(super) fn lengthen_grace(workload: &Workload<'_>, seconds: u64, draft: &mut Draft<'_>) {
    let grace = workload.grace().saturating_add(seconds);
    set(
        draft.change(workload.object, format!("its grace period is now {grace} s")),
        POD,
        GRACE,
        grace,
    );
}

fn config(
    options: &Options,
    application: &Application<'_>,
    sidecar: &Sidecar,
    mount: Option<&Mount>,
    hook: &Hook,
    hook_folder: &str,
) -> Config {
    let is_plain = options.plain_http && !sidecar.config.follows_application();
    let scheme = if is_plain { "http" } else { "https" };
    let aliases = mount.iter().flat_map(|mount| &mount.aliases);
    Config {
        // This always parses.
        upstream: format!("{scheme}://127.0.0.1:{}", application.port).parse().unwrap_or_default(),
        control_dir: Some(CONTROL_FOLDER.into()),
        cert_dir: mount.map(|_| CERTIFICATE_FOLDER.into()),
        aliases: aliases.map(|(name, file)| Alias { name: name.clone(), file }).collect(),
        hook_dir: matches!(hook, Hook::Command(_)).then(|| hook_folder.into()),
        after_hold: match hook {
            Hook::Request { url, .. } => Some(url.clone()),
            _ => None,
        },
        ..sidecar.config.clone()
    }
}

fn container(
    options: &Options,
    application: &Application<'_>,
    sidecar: &Sidecar,
    config: &Config,
) -> Value {
    let (pod, Sidecar { ordinal, ports, .. }) = (application.workload.pod(), sidecar);
    let probes = KubeletProbes {
        webhook_port: ports.webhook.into(),
        ready_path: PREFIXED_READY_PATH,
        health_port: ports.health.into(),
    };
    let mut container = container::hardened(&ordinal.name(), &options.image, *ports, probes, "10m");
    container::restrict(&mut container["securityContext"]);
    container["restartPolicy"] = "Always".into();
    // The kubelet would take `$(NAME)` in a hook's path for a variable.
    let flags = config.to_flags().into_iter().map(|flag| flag.replace('$', "$$"));
    container["args"] = ["sidecar".to_owned()].into_iter().chain(flags).collect();
    container["ports"] =
        json!([{"name": ordinal.health_port_name(), "containerPort": ports.health}]);
    // The application starts once this link is there, and by then its certificate is written. It is
    // no GET, since a mesh may send that through a proxy that starts only after the sidecar has.
    let program = format!("{CONTROL_FOLDER}/{SELF_LINK}");
    container["startupProbe"] = json!({
        "exec": {"command": [&program, "--version"]},
        "periodSeconds": 1,
        "timeoutSeconds": 5,
        "failureThreshold": 60,
    });
    let drain = [&program, "sidecar-drain", CONTROL_FOLDER];
    container["lifecycle"] = json!({"preStop": {"exec": {"command": drain}}});
    if insists_on_tls13(application.container()) {
        push(&mut container, "env", json!({"name": TLS_MIN_VERSION, "value": "1.3"}));
    }
    if let Some(suites) = cipher_suites(application.container()) {
        push(&mut container, "env", json!({"name": TLS_CIPHERS, "value": suites}));
    }
    set_resources(pod, &mut container);
    // The image has a user of its own, and OpenShift refuses any that it did not assign. But the
    // pod's user overrules the image's.
    if pod["securityContext"]["runAsUser"] == 0 {
        container["securityContext"]["runAsUser"] = USER.into();
    }
    container
}

fn set_resources(pod: &Value, sidecar: &mut Value) {
    let containers = items(&pod["containers"]);
    let is_guaranteed = containers.iter().chain(items(&pod["initContainers"])).all(|other| {
        LIMITS.iter().all(|(resource, _)| {
            let limit = &other["resources"]["limits"][resource];
            let request = &other["resources"]["requests"][resource];
            !limit.is_null() && (request.is_null() || request == limit)
        })
    });
    for (resource, limit) in LIMITS {
        // A quota on limits refuses a pod in which one container has none.
        if containers.iter().all(|other| !other["resources"]["limits"][resource].is_null()) {
            sidecar["resources"]["limits"][resource] = limit.into();
        }
        // One request below its limit would cost the pod its class, and have it evicted sooner.
        if is_guaranteed {
            sidecar["resources"]["requests"][resource] = limit.into();
        }
    }
    if sidecar["resources"]["limits"]["memory"].is_string() {
        // Enough for two objects of the largest size, and it halves what bodies can take.
        push(sidecar, "env", json!({"name": BODY_LIMIT, "value": (8 << 20).to_string()}));
    }
    // By reference, since a LimitRange or an autoscaler may set it. With none it is the node's memory.
    let limit = json!({"resourceFieldRef": {"resource": "limits.memory", "divisor": "1"}});
    push(sidecar, "env", json!({"name": MEMORY_LIMIT, "valueFrom": limit}));
}

/// The sidecar's port is declared on the application's container, because before Kubernetes 1.33 a
/// Service does not find a name among a sidecar's ports.
fn move_port_name(application: &Application<'_>, name: &str, port: u16, container: &mut Value) {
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
    push(container, "ports", json!({"name": name, "containerPort": port}));
}

fn allow_low_port(port: u16, pod: &mut Value) {
    let context = map(pod, "securityContext");
    let start = maps(context, "/sysctls").find(|sysctl| sysctl["name"] == LOW_PORTS);
    match start {
        Some(start) => {
            let old = start["value"].as_str().and_then(|old| old.parse().ok()).unwrap_or(port);
            start["value"] = port.min(old).to_string().into();
        }
        // Not `port`: some runtimes start from 0, and the application may count on that.
        None => push(context, "sysctls", json!({"name": LOW_PORTS, "value": "0"})),
    }
}

/// Other containers keep the old volume, if they use it.
fn take_over(mount: &Mount, volume: &str, application: &Application<'_>, pod: &mut Value) {
    let is_old = |each: &Value| each["name"] == *mount.volume;
    for each in
        maps(&mut pod["containers"][application.index], "/volumeMounts").filter(|each| is_old(each))
    {
        each["name"] = volume.into();
        if mount.is_subfolder {
            remove(each, "", "subPath");
        }
    }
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
